# Ours, with no theorem: short epochs, all the data, and a much larger gamma.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: practical
gamma_scale: 1.0
delta: 0.05
growth: 0.2
min_epoch: 32
fit_on: all # last_epoch or all
window: null # a whole number (at least 1)
error: estimated # bound, parameters or estimated
ridge: 0.0
