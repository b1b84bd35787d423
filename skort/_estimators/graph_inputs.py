"""Validating an `X` that is no table: a dict of arrays, or an array of any rank."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import scipy.sparse as sp
from sklearn.utils import check_array

from skort._estimators.inputs import readable, refuse_times
from skort._models.imported.arrays import UNNAMED, Arrays
from skort._models.imported.graph_network import GraphNetwork


def is_table(estimator: Any, X: Any, network: GraphNetwork | None) -> bool:
    """Return whether `X` has the columns of a fit, or is to set them."""
    if _is_dict(X):
        return False
    if estimator.inputs is not None or sp.issparse(X):
        return True
    shape = _shape(X)
    if len(shape) != 2 or network is None:
        return len(shape) <= 2
    if len(network.declared_inputs) > 1:  # it was given a dict, or `inputs`
        return not isinstance(network.feeds[0].columns, range)
    ((_, declared),) = network.declared_inputs.values()
    is_sequence = declared and len(declared) == 2 and not isinstance(declared[1], int)
    return (
        not is_sequence
        or shape[1] == network.n_features
        or hasattr(estimator, "feature_names_in_")
    )


def refuse_texts(X: Any) -> None:
    """Name the remedy for texts, or for records, that are given in place of rows."""
    if isinstance(X, list | tuple) or getattr(X, "ndim", None) == 1:
        first = next(iter(X), None)
        if isinstance(first, str | Mapping):
            raise ValueError(
                "X must be a table, an array or a dict of arrays, but it is a sequence "
                f"of {type(first).__name__}. Put a tokenizer that returns such a dict "
                "before the estimator, in a pipeline."
            )


def check_arrays(estimator: Any, X: Any) -> Arrays:
    """Return finite arrays of numbers, in their own types, with the same rows."""
    if estimator.inputs is not None:
        raise ValueError("inputs= picks columns. For a dict X, leave it None.")
    arrays = {}
    for name, values in (X if _is_dict(X) else {UNNAMED: X}).items():
        label = f"X[{name!r}]" if _is_dict(X) else "X"
        refuse_times(values := readable(values, label), label)
        try:
            array = check_array(
                values,
                ensure_2d=False,
                allow_nd=True,
                input_name=label,
                dtype="numeric",
            )
            if array.dtype.kind not in "biuf" or not array.size:
                raise ValueError(f"Got {array.dtype}, of shape {array.shape}.")
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"{label} must be a dense array of finite numbers, with sequences "
                f"padded to one length. {error}"
            ) from None
        arrays[name] = array
    if len(set(map(len, arrays.values()))) != 1:
        lengths = {name: len(array) for name, array in arrays.items()}
        raise ValueError(f"X must hold arrays with one number of rows. Got {lengths}.")
    return Arrays(arrays)


def _is_dict(X: Any) -> bool:
    return isinstance(X, Mapping) and not sp.issparse(X)  # a DOK matrix is a dict


def _shape(X: Any) -> tuple[int, ...]:
    """Return the shape, of nested lists by their first entries."""
    if isinstance(X, list | tuple):
        return (len(X), *(_shape(X[0]) if X else ()))
    return tuple(getattr(X, "shape", ()))
