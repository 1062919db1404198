"""The training loop, and what it needs: losses, optimizers, metrics and checkpoints."""
