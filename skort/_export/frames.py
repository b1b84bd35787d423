"""Reading and changing the data that scikit-learn passes from step to step.

It is an array, a sparse matrix, a frame or a series, of any library.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import zip_longest
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from scipy import sparse

from skort._models.tabular.columns import RawColumn, is_missing, is_time, read_column
from skort._sklearn_private import _safe_indexing


def on_a_copy(method: Callable[[Any], Any], X: Any) -> Any:
    """Return `method(X)`. A step with `copy=False` would overwrite `X` itself."""
    return method(copy.deepcopy(X))


def dense(X: Any) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else np.asarray(X)


def column_names(X: Any) -> list[Any] | None:
    """Return the names of a frame's columns, and None for anything else."""
    frame = _wrapped(X)
    return frame.columns if isinstance(frame, nw.DataFrame) else None


def read_times(entries: Any, time_zone: str | None = None) -> RawColumn | None:
    """Return a vector or a narwhals series of dates or durations, and else None."""
    if isinstance(entries.dtype, nw.Date | nw.Datetime | nw.Duration | nw.Time):
        return read_column("", entries, time_zone)
    if not isinstance(entries, np.ndarray) and entries.dtype.is_numeric():
        return None
    values = as_vector(entries)
    if values.dtype.kind in "OmM":
        first = next((x for x in values if not is_missing(x)), None)
        if is_time(first) and not (x := read_column("", values, time_zone)).texts:
            return x
    return None


def read_columns(X: Any, time_zones: Sequence[str | None] = ()) -> Sequence[np.ndarray]:
    """Return each column as a vector. Those of a frame keep their own types.

    Dates and durations become seconds.
    """
    columns: Any
    if is_pandas_dataframe(X):
        columns = _pandas_columns(X)
    elif isinstance(frame := _wrapped(X), nw.DataFrame):
        columns = frame.iter_columns()
    elif _is_numeric((columns := _matrix(X).T).dtype):
        return columns
    zoned = zip_longest(columns, time_zones)
    return [t.values if (t := read_times(x, z)) else as_vector(x) for x, z in zoned]


def _pandas_columns(X: Any) -> Iterable[Any]:
    """Return numbers as vectors, since making series is slow, and others as series."""
    types = X.dtypes.tolist()
    if all(_is_numeric(dtype) and dtype == types[0] for dtype in types):
        return X.to_numpy().T
    return [
        x.to_numpy() if _is_numeric(x.dtype) else nw.from_native(x, series_only=True)
        for _, x in X.items()
    ]


def _is_numeric(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _wrapped(X: Any) -> Any:
    """Return a frame or a series in narwhals, which is slow to pass others through."""
    if isinstance(X, np.ndarray):
        return X
    return nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)


def take_rows(X: Any, rows: np.ndarray) -> Any:
    if isinstance(X, np.ndarray) or is_pandas_dataframe(X):
        return X.take(rows, axis=0)
    return _safe_indexing(X, rows)


def as_vector(entries: Any) -> np.ndarray:
    if isinstance(entries, np.ndarray):
        return entries
    # numpy's own strings would each take the room of the longest.
    is_text = entries.dtype in (nw.String, nw.Categorical, nw.Enum, nw.Binary)
    if is_text and not entries.implementation.is_pandas_like():
        return np.array(entries.to_list(), object)
    return entries.to_native().__array__()  # `asarray` is slow to find this


def _matrix(X: Any) -> np.ndarray:
    values = dense(X)
    return values.reshape(len(values), -1)


def with_columns(X: Any, columns: Mapping[int, np.ndarray]) -> Any:
    """Return a copy of `X` with other values in the columns at these positions."""
    wrapped = _wrapped(X)
    if isinstance(wrapped, nw.Series):
        frame = with_columns(wrapped.to_frame().to_native(), columns)
        return nw.from_native(frame, eager_only=True)[:, 0].to_native()
    if not isinstance(wrapped, nw.DataFrame):
        matrix = _matrix(X).astype(roomy_type(X.dtype))
        for k, vector in columns.items():
            matrix[:, k] = vector
        return type(X)(matrix) if sparse.issparse(X) else matrix.reshape(X.shape)
    old = read_columns(X)
    new = {k: vector.astype(roomy_type(old[k].dtype)) for k, vector in columns.items()}
    if wrapped.implementation.is_pandas_like():
        library = nw.get_native_namespace(wrapped)
        for k, vector in new.items():
            if vector.dtype == object:  # pandas would infer a type, and make None NaN
                new[k] = library.Series(vector, X.index, object)
        # Setting the columns one by one would leave a frame that is slow to copy.
        vectors = {k: new[k] if k in new else X.iloc[:, k] for k in range(len(old))}
        return library.DataFrame(vectors, X.index).set_axis(X.columns, axis=1)
    series = [
        nw.new_series(
            wrapped.columns[k],
            _listed(vector) if vector.dtype == object else vector,
            nw.String() if all(x is None for x in vector) else None,
            backend=wrapped.implementation,
        )
        for k, vector in new.items()
    ]
    return wrapped.with_columns(series).to_native()


def _listed(vector: np.ndarray) -> list[Any]:
    """Return the entries for a polars series, which can't mix decimals and floats."""
    return [float(x) if isinstance(x, Decimal) else x for x in vector]


def roomy_type(dtype: np.dtype) -> Any:
    """Integers and bools become floats, which is how an export is fed them."""
    return np.float64 if dtype.kind in "biu" else dtype if dtype.kind == "f" else object
