"""Fits, as functions from settings, a state and data to a new state."""
