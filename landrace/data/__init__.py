"""Read datasets, find their copies, split them, cache them and augment them."""
