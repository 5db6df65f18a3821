# An arm that might beat all others meets the arm with the best chance of beating it.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: rucb
alpha: 0.51
