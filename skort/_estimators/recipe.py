"""The settings of `tabular()`, tuned on the tuning tables of benchmarks/tables.py."""

from __future__ import annotations

from typing import Any

_COMMON: dict[str, Any] = {
    "learning_rate": "cosine",
    "beta_2": 0.95,
    # A pure L1 penalty weakens the columns and units that don't help.
    "l1_ratio": 1.0,
    "dtype": "float32",
}

REGRESSOR: dict[str, Any] = _COMMON | {
    "hidden_layer_sizes": (128, 32),
    "max_iter": 128,
    "learning_rate_init": 0.02,
    "alpha": 0.015,
    "weight_decay": 0.3,
    "scale_target": True,
    "early_stopping": True,
    # Half the schedule, so that a plateau at a high rate does not cut it short.
    "n_iter_no_change": 64,
    "tol": 0.0,
}

# No early stopping: it goes by accuracy, too coarse a guide to good probabilities,
# and its split can take away all the rows of a rare class.
CLASSIFIER: dict[str, Any] = _COMMON | {
    "hidden_layer_sizes": (256,),
    "max_iter": 100,
    "learning_rate_init": 0.01,
    "alpha": 0.07,
    "dropout": 0.4,
    "n_iter_no_change": float("inf"),
}
