# A Hugging Face text encoder, by its name or folder, under a new head.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: pretrained
head: auto # auto, pairwise, utility, embedding or reward
loss: auto # auto, square or logistic
l2: null # a number (above 0)
optimizer: adamw # adam, adamw, lbfgs, sgd or {_target_: ...}
smoothness: 2.0
source: sentence-transformers/all-MiniLM-L6-v2
frozen: false # true or false
length: 128
encoder_learning_rate: 5.0e-05
