"""The training loop, and each family's runs in it."""
