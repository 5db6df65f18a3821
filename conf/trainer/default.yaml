# How an oracle is fitted. Null leaves a choice to the model or Lightning.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: default
passes: 200
batch_size: null # a whole number (at least 1)
learning_rate: null # a number (above 0)
held_out: 0.125
patience: null # a whole number (at least 1)
precision: 32-true # 32-true, 64-true, bf16-mixed or 16-mixed
callbacks: []
weight_decay: null # a number (at least 0)
scheduler: null # cosine or {_target_: ...}
max_epochs: null # a whole number (at least 1)
max_steps: null # a whole number (at least 1)
gradient_clip_val: null # a number (at least 0)
accumulate_grad_batches: null # a whole number (at least 1)
accelerator: null # auto, cpu, gpu or cuda
devices: null # a whole number (at most 1024) or a list
num_nodes: null # a whole number (at least 1)
strategy: null # auto, ddp, ddp_spawn, ddp_fork or ddp_notebook
