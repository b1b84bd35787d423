"""The tabular model: raw columns, their encoding, and an ensemble of small networks."""
