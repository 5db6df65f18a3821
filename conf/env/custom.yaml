# Your own subclass of dbtorch.envs.Environment.
name: custom
_target_: null # required: a dotted path. Its arguments go beside it
