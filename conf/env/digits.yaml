# scikit-learn's digits, drawn with replacement. The true label wins, and the rest tie.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: digits
seed: 0
