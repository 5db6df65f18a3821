# TensorBoard's files, in the run's folder.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: tensorboard
