# Plays the predicted best action against the one whose lead over it could be largest.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: optimistic
beta: null # a number (above 0)
