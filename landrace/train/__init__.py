"""What a worker does: tasks, the training loop, losses, augmentation and timing."""
