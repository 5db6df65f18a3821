# Greedy, but each side is uniformly random with probability `epsilon`.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: epsilon_greedy
epsilon: 0.1
