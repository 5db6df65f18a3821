# Weights & Biases. A key that isn't set is left to wandb's own variables.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: wandb
project: null # a name
entity: null # a name
group: null # a name
tags: []
