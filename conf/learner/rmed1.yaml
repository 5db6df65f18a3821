# Each arm that may still be the best meets, in turn, the arm most likely to beat it.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: rmed1
slack: 0.3
