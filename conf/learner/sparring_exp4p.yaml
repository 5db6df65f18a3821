# Two players of EXP4.P (Beygelzimer et al., 2011) spar over a finite class of policies.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: sparring_exp4p
delta: 0.1
rate_scale: 4.0
