"""Exporting a pipeline or an ensemble to ONNX, step by step, and checking the result.

Wrappers, and the steps that skl2onnx gets wrong on real tables, are written here as
symbolic tensors. skl2onnx converts every other step, one at a time.
"""
