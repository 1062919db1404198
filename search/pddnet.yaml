# The PDD-Net paper's protocol at full scale, with a search over only what it leaves open: the
# dense block, the focal exponent and the augmentation. docs/papers.md has the commands.
budget: 1500epochs
epochs: 100
aspect_ratio: 1
genes:
  family: pddnet
  convolutions1: 2
  convolutions2: 2
  convolutions3: 3
  convolutions4: 3
  convolutions5: 3
  width: 1
  frozen_stages: 0
  image_size: 224
  batch_size: 32
  optimizer: sgd
  learning_rate: 0.001
  weight_decay: 0.0005
  loss: focal
  teacher_weight: 0
  balance: weights
