"""The torch networks of each family, their pretrained weights and their cost."""
