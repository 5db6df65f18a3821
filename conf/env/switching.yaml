# Evenly spaced utilities in [0, 2] that move round the arms every `period` rounds.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: switching
arms: 5
period: 2500
seed: 0
