"""The kernels, as Python functions that write their own machine code.

A kernel runs once, when it is compiled. Its plain Python values are then fixed in the
code, and a `for` over them is unrolled. Its `Term`s, and the `with` blocks of `Code`,
stand for what happens at run time. So does a `for` over `Width.vectors`, whose body is
written once for a row's whole vectors, and perhaps again for its last.
"""
