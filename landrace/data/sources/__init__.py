"""Work out which images DATA lists, with their labels, splits and groups."""
