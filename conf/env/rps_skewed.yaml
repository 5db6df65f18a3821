# Rock, paper, scissors, with an equilibrium that isn't uniform.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: rps_skewed
seed: 0
