# Logits A_0 + sum_k c_k A_k, for random skew-symmetric A_k. Not transitive.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: cyclic8
arms: 8
context_dim: 4
seed: 0
