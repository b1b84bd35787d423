"""A user's ONNX model: reading it, finding its weights and adapting it to rows."""
