# A table of every logged value, in the run's folder.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: csv
