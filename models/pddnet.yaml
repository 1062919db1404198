# PDD-Net as its paper trained it, and the same as the preset `pddnet`.
format: 2
network:
  family: pddnet
  convolutions: [2, 2, 3, 3, 3]
  dense_layers: 5     # 0 for no dense block
  growth: 32
  pyramid: true       # false for no pyramid
  activation: fts     # or relu
image_size: 224
epochs: 100
batch_size: 32
optimizer: sgd
learning_rate: 0.001
weight_decay: 0.0005
loss: focal           # or cross_entropy
focal_exponent: 2
balance: weights
