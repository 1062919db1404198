"""Settings that need no imports, so that a bare GPU host can load the fixtures."""

# A whole search of small networks, which takes seconds.
TINY = {
    "pretrained": False,
    "epochs": 4,
    "threads": 1,
    "image_size": 32,
    "batch_size": [8, 16],
    "resnet_width": [0.125, 0.25],
    "width": [0.125],
    "block": "basic",
    **{f"depth{stage}": [1, 2] for stage in range(1, 5)},
}
