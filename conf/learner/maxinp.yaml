# Of the actions that might be the best, play the two whose difference is least known.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: maxinp
width: 1.0
ridge: 1.0
