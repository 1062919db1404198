"""The audit's speed, and how well it finds copies."""
