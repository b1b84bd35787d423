"""Composing a step and a loop, and feeding them batches."""
