# Draws both sides uniformly at random, and learns nothing.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: uniform
