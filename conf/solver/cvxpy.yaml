# The reference. Where its answer fails the certificate, the fast solver stands in.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: cvxpy
objective: certificate # certificate or feasibility
points: 32
