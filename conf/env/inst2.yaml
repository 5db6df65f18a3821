# The paper's Inst-2: the unit ball, and phi = the monomials of c up to degree 2.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: inst2
context_dim: 3
seed: 0
