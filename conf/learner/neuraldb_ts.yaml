# NeuralDB, where the second action has the highest sampled score.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: neuraldb_ts
nu: 1.0
ridge: 1.0
l2: 0.1
width: 50
period: 20
steps: 50
learning_rate: 0.01
