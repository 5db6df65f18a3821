# The best of a list of hypotheses: a .npy file's, or the environment's.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: finite_class
head: auto # auto, pairwise, utility, embedding or reward
loss: auto # auto, square or logistic
hypotheses: null
