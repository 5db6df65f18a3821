# Inst-1 on the box [-1, 1]^dim.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: box5
dim: 5
context_dim: 8
seed: 0
