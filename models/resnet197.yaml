# ResNet197 as its paper trained it: from scratch, for 1,000 epochs.
# The preset `resnet197` is the same but starts from ImageNet weights.
format: 2
network: {family: resnet, block: bottleneck, depths: [3, 12, 47, 3]}
pretrained: false
image_size: 224
epochs: 1000
batch_size: 64
optimizer: adam
learning_rate: 0.001
loss: cross_entropy
balance: oversample
data: {validation_fraction: 0.0667, test_fraction: 0.0667}
