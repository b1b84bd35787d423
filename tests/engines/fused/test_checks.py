"""The engine refuses what would take it outside its memory."""

import numpy as np
import pytest
import scipy.sparse as sp

import skort
from skort._engines.fused import executable
from skort._engines.fused.encode import EncodedPlan
from skort._engines.fused.executable import FusedExecutable
from skort._engines.fused.plan import make_plan
from skort._engines.program import Batches
from skort._runtime.session import Session
from skort._steps.data import Form


def linear_case():
    """Return a case with the kernels that only sparse linear models use."""
    X = sp.random_array((9, 20), density=0.3, format="csr", random_state=0)
    model = skort.ORTSGDRegressor(penalty="elasticnet", average=True, max_iter=1)
    model.fit(X, y := np.arange(9.0))
    program = model._step(model._model(X.dtype)[0]).program(Form(sparse=True))
    state = [np.ones(x.shape) for x in program.state]
    batches = Batches([X, y[:, None]], np.arange(9), 9, 1)
    return program, (batches, [0.1] * len(program.scalars), (), state)


def test_no_other_session_knows_the_operator():
    # A plan holds addresses to call, so a user's model must never reach it.
    model = executable.node_model(EncodedPlan(make_plan(linear_case()[0])))
    with pytest.raises(ValueError, match="has no operator skort:RunPlan"):
        Session(model)


@pytest.mark.parametrize("row", [-1, 9, 2**62])
def test_a_row_number_out_of_range(row):
    program, (batches, *others) = linear_case()
    batches.order[4] = row
    with pytest.raises(ValueError, match="row number is out of range"):
        FusedExecutable(make_plan(program)).run(batches, *others, 1)


@pytest.mark.parametrize(
    "part, value",
    [("indices", -1), ("indices", 1000), ("indptr", -5), ("indptr", 2**30)],
)
@pytest.mark.parametrize("cls", [skort.ORTSGDRegressor, skort.ORTMLPRegressor])
def test_a_malformed_sparse_matrix(cls, part, value):
    X = sp.random_array((30, 1000), density=0.005, format="csr", random_state=0)
    model = cls(max_iter=1, engine="fused").fit(X, y := np.arange(30.0))
    getattr(X, part)[7] = value
    for call in (lambda: model.predict(X), lambda: model.fit(X, y)):
        with pytest.raises(ValueError, match=r"^The sparse matrix is malformed"):
            call()
