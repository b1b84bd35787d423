"""The engine that runs a whole loop in one node of skort's operator library.

`plan.make_plan` lists the stages from a step's graph to the library's instructions.
"""
