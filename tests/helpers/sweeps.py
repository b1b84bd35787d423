"""Long sweeps, of which `make test` runs a part and `make test-all` the rest."""

import pytest


def sweep(cases, step):
    """Return parameters for `parametrize`. All but one in `step` are exhaustive."""
    return [
        pytest.param(
            *(case if isinstance(case, tuple) else [case]),
            marks=[pytest.mark.exhaustive] if k % step else [],
        )
        for k, case in enumerate(cases)
    ]
