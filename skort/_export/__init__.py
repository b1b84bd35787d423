"""Exporting a pipeline or an ensemble to ONNX, step by step, and checking the result.

`rules` picks one of `converters` for each step. `checked` then runs the export against
the model, on the user's rows and on the awkward ones that `probes` makes.

What holds for all converters is outside them: `guards` refuses what a step refuses,
`rounding` keeps thresholds right, and `sparse` keeps counts sparse.
"""
