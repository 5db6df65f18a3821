# Double-Monster on K arms, and Double-Monster-Inf where actions have features.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: double_monster
