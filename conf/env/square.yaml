# The reward is 10 <x, theta>^2.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: square
candidates: 5
dim: 5
seed: 0
