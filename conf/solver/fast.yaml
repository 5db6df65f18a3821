# Newton for arms, Frank-Wolfe for candidates, and closed forms for the ball and the box.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: fast
