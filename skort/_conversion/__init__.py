"""Models on their way between scikit-learn, skort and ONNX."""
