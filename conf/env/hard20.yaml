# 20 fixed arms, whose utilities fall from 1 in steps of 0.05.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: hard20
seed: 0
