# 40 fixed arms, with the utility 1 for one and 0.9 for the rest.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: worst40
seed: 0
