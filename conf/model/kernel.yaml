# A Gaussian kernel, by random features.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: kernel
head: auto # auto, pairwise, utility, embedding or reward
loss: auto # auto, square or logistic
l2: null # a number (above 0)
optimizer: newton # newton, online, lbfgs, adam, adamw, sgd or {_target_: ...}
features: 64
bandwidth: 1.0
entropy: 1.0
