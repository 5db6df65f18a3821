# The best action under perturbed utilities meets its toughest optimistic challenger.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: colstim
width: 1.1
threshold: 1.0
ridge: 1.0
