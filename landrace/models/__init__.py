"""ResNet, PDD-Net, timm's baselines, and their ImageNet weights."""
