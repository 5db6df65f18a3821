# Double-Monster-Inf everywhere: K fixed arms are the basis vectors of R^K.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: double_monster_inf
