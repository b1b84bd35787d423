"""Formulas for the wrappers, and for the steps that skl2onnx lacks or gets wrong.

A converter takes a step, its estimator and its input, and returns symbolic tensors.
skl2onnx converts every other step, in `foreign`.
"""
