"""The engine that runs a step as the body of an ONNX Loop, on any device."""
