"""The model folder: export, predict, evaluate and ONNX."""
