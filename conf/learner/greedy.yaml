# Plays uniformly until its first fit, and then the oracle's best action on both sides.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: greedy
