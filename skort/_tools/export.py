"""Exporting a whole model to ONNX, checked against its own predictions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from scipy import sparse
from sklearn.base import is_classifier, is_regressor

from skort._export.frames import column_names


def to_onnx(model: Any, X: Any, *, flat_inputs: bool = False) -> onnx.ModelProto:
    """Export a fitted model with its preprocessing, and check the result.

    The export is run in onnxruntime on every row of `X`, and on awkward rows made from
    the fitted steps: with missing and extreme values, unusual text, and values at
    thresholds and bin edges. It is returned only if it answers as the model does: with
    the same labels, and with numbers that differ by at most 1e-4 of their spread. On a
    row that the model refuses, its run fails at a node that names the column.

    Parameters
    ----------
    model : estimator
        A fitted regressor or classifier: a skort estimator, or any nesting of
        ``Pipeline``, searches, ``TransformedTargetRegressor``, ensembles, and
        scikit-learn's wrappers for calibration, thresholds and several targets. They
        may also hold scikit-learn's own transformers and models. It is not changed.

    X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
        Rows such as the model will be given; a few are enough. They set the types of
        the inputs. For a model that starts with a text vectorizer, a list of texts.

    flat_inputs : bool, default=False
        Give each column's own input the shape (n,) in place of (n, 1), as MLflow's
        ONNX flavour needs to serve a frame. An array of numbers still feeds a matrix.

    Returns
    -------
    exported : onnx.ModelProto
        An array of numbers feeds one dense input, ``X``. Of a frame, or of an array of
        objects, each column that the model uses feeds an input of shape (n, 1). The
        metadata entry ``inputs`` is a JSON list that gives each input's ``name``, its
        ``columns`` in `X`, its ``dtype`` and the string to feed for ``missing`` text.
        It has the ``levels`` and the ``range`` of a column, where a step knows them.
        The entry ``classes`` has a classifier's labels.

        A tabular estimator's dates are fed as seconds since 1970, and have a ``unit``.
        They go by the clock of their ``time_zone``, if they have one.

        A regressor's output is ``variable``, of shape (n, n_targets). A classifier's
        are ``label`` and, if it has them, ``probabilities`` or else ``scores``.

    Raises
    ------
    ValueError
        If a step can't be converted, or its export answers differently. The message
        names the step and the remedy.

    Examples
    --------
    >>> import skort
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = make_pipeline(StandardScaler(), skort.ORTSGDRegressor()).fit(X, y)
    >>> exported = skort.to_onnx(model, X)
    >>> [output.name for output in exported.graph.output]
    ['variable']
    """
    if isinstance(model, type) or not hasattr(model, "__sklearn_tags__"):
        raise TypeError(f"skort.to_onnx takes a fitted estimator, not {model!r}.")
    if not (is_regressor(model) or is_classifier(model)):
        raise TypeError(
            "skort.to_onnx takes a regressor or a classifier, or a Pipeline that ends "
            f"in one. This {type(model).__name__} is neither."
        )
    if not hasattr(model, "predict"):
        raise ValueError(
            f"This {type(model).__name__} has no predict method to export. A search "
            "needs refit=True."
        )
    # The converters import most of scikit-learn, which `import skort` should not.
    from skort._export.checked import export

    return export(model, _as_table(X), flat_inputs=flat_inputs)


def _as_table(X: Any) -> Any:
    if sparse.issparse(X):
        return X.tocsr()
    if isinstance(X, Mapping) or getattr(X, "ndim", 0) > 2:
        raise ValueError(
            "skort.to_onnx takes a table X. Export a graph estimator that takes a dict "
            "or images with its own to_onnx()."
        )
    if column_names(X) is not None:
        return X
    # numpy would pad a list's texts to one length, and make text of its numbers too.
    array = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    if array.ndim == 0:
        raise TypeError(f"X must be an array or a frame, not {type(X).__name__}.")
    if array.dtype.kind in "OU" and any(isinstance(x, str) for x in array.flat):
        return array.astype(object)
    return np.asarray(X)
