"""The settings of `tabular()`, tuned on the tables of benchmarks/tables.py."""

from __future__ import annotations

from typing import Any

_COMMON: dict[str, Any] = {
    "learning_rate": "cosine",
    # A plateau at a high rate must not cut the schedule short.
    "n_iter_no_change": float("inf"),
    "beta_2": 0.95,
    # A pure L1 penalty switches off the columns and units that don't help.
    "l1_ratio": 1.0,
    "dtype": "float32",
}

REGRESSOR = _COMMON | {
    "hidden_layer_sizes": (128, 32),
    "max_iter": 100,
    "learning_rate_init": 0.03,
    "alpha": 0.012,
    "weight_decay": 0.25,
    "scale_target": True,
    # With endless patience this only picks the epoch to keep.
    "early_stopping": True,
}

# No early stopping: it goes by accuracy, too coarse a guide to good probabilities,
# and its split can take away all the rows of a rare class.
CLASSIFIER = _COMMON | {
    "hidden_layer_sizes": (256,),
    "max_iter": 100,
    "learning_rate_init": 0.01,
    "alpha": 0.07,
    "dropout": 0.4,
}
