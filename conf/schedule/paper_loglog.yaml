# The paper's variant for a known horizon, with O(log log T) fits.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: paper_loglog
gamma_scale: 1.0
delta: 0.05
growth: null # a number (at least 0)
min_epoch: 2
fit_on: last_epoch # last_epoch or all
window: null # a whole number (at least 1)
error: bound # bound, parameters or estimated
ridge: null # a number (at least 0)
