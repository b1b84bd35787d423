"""Sessions, threads and devices: the only layer that imports onnxruntime."""
