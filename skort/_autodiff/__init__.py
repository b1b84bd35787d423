"""Reverse-mode differentiation: from a graph to the graph of its gradients."""
