# New candidates each round, uniform on the unit sphere. phi is three times Inst-1's.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: candidates
candidates: 20
dim: 5
context_dim: 8
unavailable: 0.0
seed: 0
