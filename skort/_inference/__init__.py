"""Predicting, in calls of bounded size."""
