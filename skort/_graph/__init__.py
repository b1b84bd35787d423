"""Building and editing ONNX graphs, held as expressions of symbolic tensors."""
