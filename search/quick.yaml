# A first look in five minutes on a laptop.
budget: 5m
genes:
  image_size: {max: 128}
  block: basic
  optimizer: [adamw, sgd]
