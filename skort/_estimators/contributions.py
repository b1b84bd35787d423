"""What each column of a table adds to a tabular model's predictions."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from skort._engines.sizing import in_pieces
from skort._engines.tables import CHUNK_BYTES
from skort._estimators.tasks import Regression
from skort._formulas import links
from skort._inference.attribution import completed, integrated_gradients
from skort._models.tabular.encoder import Rows
from skort._steps.data import Samples

if TYPE_CHECKING:
    from skort._estimators.tabular import BaseTabular

#: A fit explains one training row in this many, but no fewer or more than these.
_STRIDE, _MIN_ROWS, _MAX_ROWS = 16, 256, 4096
#: Each output takes a pass of its own, so with many the rows may fall to this.
_FEWEST_ROWS = 32


class Summary(NamedTuple):
    #: The mean contributions, (columns, outputs).
    means: np.ndarray
    importances: np.ndarray


def contributions(model: BaseTabular, table: Rows, rows: np.ndarray) -> np.ndarray:
    """Return (rows, columns + 1, outputs), from the mean encoded row to each row."""
    encoder, n_columns = model._encoder, model.n_features_in_
    member, sources = model._member(), encoder.sources
    members = [list(weights.values()) for weights in model.weights_]

    def run(piece: slice) -> list[np.ndarray]:
        X = encoder(table, rows[piece])
        found = integrated_gradients(member, members, X, sources, n_columns)
        if model.out_activation_ == "softmax":
            found -= found.mean(axis=2, keepdims=True)
        elif model.out_activation_ == "identity":
            found *= vars(model)["target_scale_"]
        totals = _explained(model, np.concatenate([np.zeros_like(X[:1]), X]))
        # Clipping, the pooling of probabilities and the quadrature leave a gap.
        found = completed(found, totals[1:] - totals[0])
        return [np.hstack([found, np.broadcast_to(totals[0], found[:, :1].shape)])]

    return in_pieces(run, len(rows), CHUNK_BYTES // (4 * encoder.width) + 1)[0]


def _explained(model: BaseTabular, X: np.ndarray) -> np.ndarray:
    """Return what the contributions of these encoded rows add up to."""
    task = model._task
    if isinstance(task, Regression) and task.out_activation == "identity":
        return model._predict_matrix(X, task.link, task.statistics)
    raw = model._predict_matrix(X, links.identity)
    if isinstance(task, Regression):
        return raw + np.log(task.statistics[0])
    is_softmax = task.out_activation == "softmax"
    return raw - raw.mean(axis=1, keepdims=True) if is_softmax else raw


def summarise(model: BaseTabular, data: Samples) -> Summary:
    """Average the contributions over a sample of the training rows."""
    n_rows = len(data.y)
    size = np.clip(n_rows // _STRIDE, _MIN_ROWS, _MAX_ROWS)
    size = max(2 * size // max(model.n_outputs_, 2), _FEWEST_ROWS)
    generator = np.random.default_rng(0)
    if data.weight is None or n_rows <= size:
        rows = generator.choice(n_rows, min(size, n_rows), replace=False)
        weight = None if data.weight is None else data.weight[rows]
    else:
        chances, weight = data.weight / data.weight.sum(), None
        rows = generator.choice(n_rows, size, p=chances)
    found = contributions(model, data.X._replace(parts=None), rows)[:, :-1]
    means = np.average(found, 0, weight)
    sizes = np.average(np.abs(found - means), 0, weight)
    if model.out_activation_ == "identity":  # each target counts the same
        sizes /= vars(model)["target_scale_"]
    return Summary(means, sizes.sum(axis=1) / (sizes.sum() or 1))
