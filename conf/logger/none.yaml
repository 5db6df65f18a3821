# No log, beyond the run's own files.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: none
