"""Speed and memory, measured beside scikit-learn. Run `python -m benchmarks -h`."""
