import re

import pytest
from node_cases import runnable, shipped_cases
from sweeps import sweep

from skort._autodiff.table import RULES

# A refusal names the node, or the input on which no output depends smoothly.
REFUSAL = re.compile(r"node '.+'|has no differentiable path|Dropout in training mode")


@pytest.fixture(scope="module")
def cases():
    return shipped_cases()


@pytest.mark.parametrize("stride", sweep([5, 1], 2))
def test_node_cases_get_the_right_gradient_or_a_refusal(cases, stride):
    right, refused, failures = [], [], []
    for case in runnable(cases[::stride]):
        derived = None
        try:
            derived = case.derive()
            case.check(*derived)
            right.append(case.name)
        except Exception as error:
            is_clear = type(error) in (ValueError, UserWarning)
            if derived is None and is_clear and REFUSAL.search(str(error)):
                refused.append(case.name)
            else:
                failures.append(f"{case.name}: {error!r}")
    print(f"{len(right)} cases get a gradient, and {len(refused)} are refused.")
    assert not failures, "\n".join(failures)
    assert len(right) >= 0.85 * (len(right) + len(refused)) > 0


@pytest.mark.parametrize("factor", [0.0, 1.02, float("nan")])
@pytest.mark.parametrize(
    ("op_type", "name"), [("Mul", "test_mul_bcast"), ("Gather", "test_gather_0")]
)
def test_a_wrong_rule_is_noticed(cases, monkeypatch, op_type, name, factor):
    def wrong(g, *args, **attrs):
        return rule(g * factor, *args, **attrs)

    rule = RULES[op_type]
    (case,) = runnable(case for case in cases if case.name == name)
    case.check(*case.derive())
    monkeypatch.setitem(RULES, op_type, wrong)
    with pytest.raises(AssertionError, match="The gradient of"):
        case.check(*case.derive())
