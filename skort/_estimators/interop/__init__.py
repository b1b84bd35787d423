"""To and from scikit-learn's models, and the hooks that skl2onnx calls."""
