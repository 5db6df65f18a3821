# The paper's Inst-1: the unit ball, and phi = Z c / |Z c| for c uniform on a cube.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: inst1
dim: 5
context_dim: 8
seed: 0
