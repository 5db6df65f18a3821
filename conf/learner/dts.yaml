# One posterior draw picks a Copeland winner, and a second picks its challenger.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: dts
alpha: 0.51
