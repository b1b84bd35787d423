"""Forward graphs: dense layers from skl2onnx, and users' own models."""
