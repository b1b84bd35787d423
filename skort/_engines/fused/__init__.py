"""The engine that runs a whole loop as generated code, in one node of a session.

`plan.make_plan` lists the stages from a step's graph to kernels, `calls` gives each
kernel its arguments, and `kernels` writes their code.
"""
