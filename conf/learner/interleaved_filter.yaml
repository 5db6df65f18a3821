# An incumbent meets every other arm in turn, until it has beaten them all or is replaced.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: interleaved_filter
width: 0.5
delta: null # a number (above 0, below 1)
