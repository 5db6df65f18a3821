# Your own subclass of dbtorch.learners.Learner.
name: custom
_target_: null # required: a dotted path. Its arguments go beside it
