# Each side plays the best action, or the equilibrium, of a posterior draw.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: thompson
width: 0.75
draws: null # a whole number (at least 1)
