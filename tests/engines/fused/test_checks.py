"""The library refuses what would take it outside its memory."""

import re

import numpy as np
import pytest
import scipy.sparse as sp
from random_programs import random_case

import skort
from skort._engines.fused import executable as module

from skort._engines.fused.executable import FusedExecutable
from skort._engines.fused.plan import make_plan
from skort._engines.program import Batches
from skort._training.data import Form


def linear_case():
    """Return a case with the instructions that only sparse linear models use."""
    X = sp.random_array((9, 20), density=0.3, format="csr", random_state=0)
    model = skort.ORTSGDRegressor(penalty="elasticnet", average=True, max_iter=1)
    model.fit(X, y := np.arange(9.0))
    program = model._step(model._model(X.dtype)[0]).program(Form(sparse=True))
    state = [np.ones(x.shape) for x in program.state]
    batches = Batches([X, y[:, None]], np.arange(9), 9, 1)
    return program, (batches, [0.1] * len(program.scalars), (), state)


@pytest.mark.parametrize("seed", range(12))
def test_a_damaged_plan_is_refused_or_runs_within_bounds(seed, monkeypatch):
    program, arguments = random_case(seed) if seed > 1 else linear_case()
    plan, rng = make_plan(program), np.random.default_rng(seed)
    encoding = Encoding(plan)
    intact, outcomes = encoding.words, []
    monkeypatch.setattr(module, "Encoding", lambda plan: encoding)
    for _ in range(120):
        encoding.words = words = intact.copy()
        for i in rng.integers(len(words), size=rng.integers(1, 3)):
            near = [
                words[i] ^ 1,
                words[i] // 2,
                rng.choice(words),
                rng.integers(-3, 40),
            ]
            words[i] = int(rng.choice([*near, *near, 2**31 - 1, 2**63 - 1, -(2**63)]))
        if rng.random() < 0.05:
            del words[rng.integers(1, len(words)) :]
        try:
            FusedExecutable(plan).run(*arguments, int(rng.integers(1, 3)))
            outcomes.append("ran")
        except (ValueError, MemoryError) as error:
            outcomes.append(str(error))
    assert "ran" in outcomes
    assert any(re.search("Invalid plan: [a-z]", outcome) for outcome in outcomes)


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
