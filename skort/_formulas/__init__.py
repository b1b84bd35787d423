"""Losses, penalties, update rules and schedules: formulas that emit a few nodes."""
