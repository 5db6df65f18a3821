# Five fixed arms, with a close race for the best.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: five_arms
seed: 0
