# Affine utilities, one of `hypotheses` random maps that the learner is given in advance.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: finite_class
hypotheses: 64
arms: 5
context_dim: 3
seed: 0
