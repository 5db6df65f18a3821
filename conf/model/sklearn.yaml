# Any scikit-learn regressor.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: sklearn
head: auto # auto, pairwise, utility, embedding or reward
estimator:
  _target_: null # required: a dotted path. Its arguments go beside it
copies: 4
sweeps: 2
