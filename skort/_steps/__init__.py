"""The graphs of training steps, and running them over a data set."""
