# The ResNet197 paper's search at full scale: depths, batch size, loss, optimizer and learning
# rate, from scratch at 224 px. docs/papers.md has the commands and what we chose.
budget: 6000epochs
epochs: 100
aspect_ratio: 1
pretrained: false
with_papers: false
score: accuracy
genes:
  family: resnet
  block: bottleneck
  image_size: 224
  batch_size: [16, 32, 64, 128]
  weight_decay: 0
  augmentation: 0.5
  teacher_weight: 0
  balance: oversample
data:
  # 100 images of each class's 1,500.
  validation_fraction: 0.0667
  test_fraction: 0.0667
