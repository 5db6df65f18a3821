# Rock, paper, scissors.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: rps
seed: 0
