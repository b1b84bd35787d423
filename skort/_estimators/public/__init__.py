"""The public estimators: their parameters and their documentation.

Each family has a module, so that a program loads only those that it uses.
"""
