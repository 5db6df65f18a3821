# Your matrix of preferences, row against column.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: matrix
path: null # required
kind: auto # auto, probabilities, counts, skew or payoffs
arms: null # a list
