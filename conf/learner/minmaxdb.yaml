# Both actions come from a smoothed equilibrium of an online oracle's predicted matrix.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: minmaxdb
gamma: null # a number (above 0)
gamma_scale: 30.0
ridge: 0.25
