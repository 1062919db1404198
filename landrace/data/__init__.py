"""Read datasets, find their copies, split them and cache them."""
