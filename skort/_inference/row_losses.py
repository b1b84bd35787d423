"""Evaluating a loss on given predictions."""

from __future__ import annotations

import numpy as np

from skort._engines.sizing import in_pieces
from skort._engines.tables import CHUNK_BYTES, cast
from skort._formulas.losses import Loss
from skort._graph.caches import cached
from skort._graph.serialize import to_model
from skort._graph.tensor import ROWS, placeholder
from skort._runtime.session import Session


@cached
def _compiled(loss: Loss, dtype: np.dtype, n_outputs: int) -> Session:
    y, raw = (placeholder(name, dtype, (ROWS, n_outputs)) for name in ("y", "raw"))
    parameter = placeholder("parameter", np.float64, ())
    return Session(
        to_model([y, raw, parameter], {"loss": loss.rows(y, raw, parameter)})
    )


def row_losses(
    loss: Loss, parameter: float, y: np.ndarray, raw: np.ndarray
) -> np.ndarray:
    """Return each row's reported loss. `y` is like `raw`, or has class numbers."""
    session = _compiled(loss, raw.dtype, raw.shape[1])

    def run(piece: slice) -> list[np.ndarray]:
        target = y[piece]
        if target.ndim == 1:
            target = target[:, None] == np.arange(raw.shape[1])
        feeds = {
            "y": cast(target, raw.dtype, "y"),
            "raw": raw[piece],
            "parameter": np.array(parameter, np.float64),
        }
        return session.run(feeds)

    return in_pieces(run, len(raw), max(1, CHUNK_BYTES // raw[0].nbytes))[0]
