# Saha and Schapire's pseudocode, with epochs that end at 2^m.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: paper
gamma_scale: 1.0
delta: 0.05
growth: 1.0
min_epoch: 2
fit_on: last_epoch # last_epoch or all
window: null # a whole number (at least 1)
error: bound # bound, parameters or estimated
ridge: null # a number (at least 0)
