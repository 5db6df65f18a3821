# Each arm meets random active arms, and the one that clearly wins least is dropped.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: beat_the_mean
width: 0.25
delta: null # a number (above 0, below 1)
