# Both arms come from one set of weights. The winner's goes up, and the loser's down.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: rex3
gamma: null # a number (above 0, below 1)
