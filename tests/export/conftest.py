import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(scope="module")
def one_thread():
    """On tables this small, scikit-learn's threads only wait for each other."""
    with threadpool_limits(1):
        yield
