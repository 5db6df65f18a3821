# 20 fixed arms, with the utilities 1, 0.7 and 0.4.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: base20
seed: 0
