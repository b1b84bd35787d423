"""The error for an export that is wrong: the step, the cause and the remedy."""

from __future__ import annotations

import reprlib

from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer

from skort._export.compare import Difference
from skort._export.frames import read_columns
from skort._export.landmarks import ENCODERS
from skort._export.probes import MISSING
from skort._export.step import Step
from skort._export.table import Table


def refusal(
    step: Step, difference: Difference, table: Table, kind: str | None
) -> ValueError:
    """Return the error for a difference on `table`: a probe of some `kind`, or `X`."""
    if difference.is_failure:
        rows = f"rows with {kind}" if kind else "X"
        problem = f"fails on {rows}. {difference.description}"
    else:
        row = f"row {difference.rows[0]} of X"
        row = _shown(table, difference.rows[0], kind) if kind else row
        problem = f"answers differently: on {row}, {difference.description}."
    return ValueError(f"The export of {step} {problem} {_remedy(step, kind)}")


def answered_anyway(
    step: Step, table: Table, kind: str, error: Exception
) -> ValueError:
    """Return the error for a probe that the step refuses, and its export doesn't."""
    reason = str(error).partition("\n")[0].rstrip(".")[:200]
    return ValueError(
        f"The export of {step} answers {_shown(table, 0, kind)}, which the model "
        f"refuses ({type(error).__name__}: {reason}). Replace this step, or apply it "
        "outside the model."
    )


def _shown(table: Table, row: int, kind: str) -> str:
    values = read_columns(table.take([row]).sample)
    return f"a row with {kind}, {reprlib.repr([x.item() for x in values])}"


def _remedy(step: Step, kind: str | None) -> str:
    if type(step.estimator) in (*ENCODERS, MissingIndicator, SimpleImputer):
        return (
            "Give each column values of one type and missing values of one kind: "
            "scikit-learn tells None from NaN, and an export can't."
        )
    if type(step.estimator) is KNNImputer:
        return (
            "Some of its neighbours are equally distant, up to rounding. Use "
            "SimpleImputer in its place."
        )
    if hasattr(step.estimator, "kneighbors"):
        return "If neighbours are equally distant, scikit-learn takes any. Replace it."
    if kind == MISSING:
        return "Put a SimpleImputer before it, or replace it."
    is_rounded = any(column.lineage.error for column in step.table.columns)
    if step.trace.is_delicate and (is_rounded or not step.path):
        return (
            "If an earlier step's rounding puts a value across a threshold, put "
            "FunctionTransformer(np.round, kw_args={'decimals': 8}) before the trees "
            "or bins, and fit again. Otherwise replace this step."
        )
    return (
        "Replace this step, or apply it outside the model. If the cause is rounding, "
        "standardise its input, and its target with TransformedTargetRegressor; if it "
        "is a subclass, the export doesn't follow the methods that it overrides."
    )
