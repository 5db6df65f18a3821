# Linear in the context's monomials up to degree 2.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: quadratic
head: auto # auto, pairwise, utility, embedding or reward
loss: auto # auto, square or logistic
l2: null # a number (above 0)
optimizer: newton # newton, online, lbfgs, adam, adamw, sgd or {_target_: ...}
