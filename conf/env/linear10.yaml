# Utilities u = W c, with c standard normal. Each arm may be missing from a round.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: linear10
arms: 10
context_dim: 10
unavailable: 0.0
seed: 0
