"""landrace's training loop against the stock one."""
