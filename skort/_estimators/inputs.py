"""Validating `X` and `y` without copying `X`."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from narwhals.dependencies import (
    get_polars,
    is_polars_dataframe,
    is_polars_lazyframe,
    is_polars_series,
)
from sklearn.base import is_classifier
from sklearn.utils import check_array, column_or_1d, validation

from skort._estimators.plain import (
    has_finite_entries,
    plain_rows,
    plain_table,
    plain_target,
)
from skort._sklearn_private import _get_feature_names

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_TIMES = datetime.timedelta, np.timedelta64, np.datetime64


def check_X(estimator: Any, X: Any) -> Any:
    """Return a finite array of any numeric type and layout, or a CSR matrix."""
    rows = plain_rows(estimator, X)
    if rows is not None and has_finite_entries(rows):
        return rows
    refuse_times(X := readable(X, "X"), "X")
    X = validate_table(estimator, X, reset=False, **_options(X))
    return _numeric(estimator, X)


def check_X_y(
    estimator: Any, X: Any, y: Any, *, reset: bool, multi_output: bool
) -> tuple[Any, np.ndarray]:
    """Return `X` as `check_X` does, and a dense `y`, flat if it has one column."""
    rows, names = plain_table(X) if reset else (plain_rows(estimator, X), None)
    if rows is None or y is None or not has_finite_entries(rows):
        check = partial(validate_table, estimator, reset=reset)
        return _checked_by(check, estimator, X, y, multi_output)
    if reset:
        estimator.n_features_in_ = rows.shape[1]
        vars(estimator).pop("feature_names_in_", None)
    if names:
        estimator.feature_names_in_ = np.array(names, object)
    if (target := plain_target(y, rows.shape[0])) is not None:
        return rows, target
    check = partial(validation.check_X_y, estimator=estimator)
    return _checked_by(check, estimator, rows, y, multi_output)


def _checked_by(
    check: Callable[..., Any], estimator: Any, X: Any, y: Any, multi_output: bool
) -> tuple[Any, np.ndarray]:
    X, y = readable(X, "X"), readable(y, "y")
    refuse_times(X, "X")
    if not is_classifier(estimator):
        refuse_times(y, "y")
    X, y = check(X, y, multi_output=multi_output, **_options(X))
    if sp.issparse(y):
        y = y.toarray()
    if y.ndim == 2 and y.shape[1] == 1:
        y = column_or_1d(y, warn=True)
    return _numeric(estimator, X), y


def validate_table(estimator: Any, X: Any, *y: Any, **options: Any) -> Any:
    """Call `validate_data`, so that it checks the names of a frame of any library."""
    if is_polars_dataframe(X) and _get_feature_names(X) is None:
        X = _Interchange(X)
    return validation.validate_data(estimator, X, *y, **options)


class _Interchange:
    """scikit-learn 1.8 asks for a frame's names by a protocol that polars 2 lacks."""

    def __init__(self, frame: Any) -> None:
        self.shape, self.__array__ = frame.shape, frame.__array__
        self.column_names = lambda: frame.columns

    def __dataframe__(self) -> _Interchange:
        return self


def readable(values: Any, name: str) -> Any:
    """Return `values`, with the types of polars that numpy lacks converted."""
    if is_polars_lazyframe(values):
        raise TypeError(f"{name} is a polars LazyFrame. Pass {name}.collect().")
    if is_polars_dataframe(values):
        wide = [k for k, dtype in values.schema.items() if _has_128_bits(dtype)]
        if wide:
            return values.with_columns(readable(values[k], name) for k in wide)
    elif is_polars_series(values) and _has_128_bits(values.dtype):
        polars = get_polars()
        narrow = values.cast(polars.Int64, strict=False)
        fits = narrow.null_count() == values.null_count()
        return narrow if fits else values.cast(polars.Float64)
    return values


def _has_128_bits(dtype: Any) -> bool:
    return str(dtype) in ("Int128", "UInt128")


def float_type(dtype: np.dtype) -> np.dtype:
    """Return the native type that a model trained on such values has."""
    return FLOAT32 if dtype.kind == "f" and dtype.itemsize == 4 else FLOAT64


def _options(X: Any) -> dict[str, Any]:
    """Leave arrays of numbers as they are. Lists, and digits as text, are converted."""
    is_text = isinstance(X, np.ndarray) and X.dtype.kind in "SU"
    convert = is_text or isinstance(X, list | tuple)
    return {"accept_sparse": "csr", "dtype": np.float64 if convert else "numeric"}


def _numeric(estimator: Any, X: Any) -> Any:
    if X.dtype.kind in "biuf":
        return X
    return check_array(X, dtype=np.float64, estimator=estimator, input_name="X")


def refuse_times(values: Any, name: str) -> None:
    """numpy would read them as numbers, of an unknown unit, and NaT as -9.2e18."""
    if hasattr(type(values), "column_names"):  # Arrow
        named = zip(values.column_names, values.columns)
        found: Any = [k for k, column in named if _holds_times(column)]
    elif hasattr(values, "columns") and hasattr(values, "dtypes"):
        found = [
            k
            for k, dtype in zip(values.columns, values.dtypes)
            if not _is_number(dtype) and _holds_times(values[k])
        ]
    else:
        found = _holds_times(values)
    if found:
        where = "" if found is True else f", in the columns {found},"
        raise ValueError(
            f"{name}{where} holds dates or durations. Turn them into numbers of a unit "
            "that you choose, such as days since a first date."
        )


def _holds_times(values: Any) -> bool:
    if isinstance(values, list | tuple):  # by its first row
        return any(map(_holds_times, values[:1])) or _has_time_objects(values)
    if not hasattr(values, "__array__") or _is_number(getattr(values, "dtype", None)):
        return False
    array = np.asarray(values)  # which unpacks categories
    kind = array.dtype.kind
    return kind in "mM" or (kind == "O" and _has_time_objects(array.flat))


def _has_time_objects(values: Iterable[Any]) -> bool:
    types = set(map(type, values))
    return any(issubclass(x, _TIMES) or hasattr(x, "strftime") for x in types)


def _is_number(dtype: Any) -> bool:
    """Take a type of numpy, pandas or polars."""
    is_numeric = getattr(dtype, "is_numeric", None)
    return is_numeric() if is_numeric else getattr(dtype, "kind", "O") in "biuf"
