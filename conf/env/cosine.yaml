# The reward is cos(3 <x, theta>).
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: cosine
candidates: 5
dim: 5
seed: 0
