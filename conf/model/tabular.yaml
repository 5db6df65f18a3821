# Separate weights for each distinct context.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: tabular
head: auto # auto, pairwise, utility, embedding or reward
loss: auto # auto, square or logistic
l2: null # a number (above 0)
