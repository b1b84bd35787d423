"""scikit-learn's estimator checks, whose data sets come in many widths."""

import numpy as np
from graph_examples import dense
from sklearn.utils.estimator_checks import parametrize_with_checks

from skort import ORTGraphClassifier, ORTGraphRegressor


class AnyWidth:
    """Trains a model of the data's width in place of the given one."""

    def _initialize(self, call):
        self._adopt(dense(self.n_features_in_, call.n_outputs, np.float64), call)


class Regressor(AnyWidth, ORTGraphRegressor):
    pass


class Classifier(AnyWidth, ORTGraphClassifier):
    pass


@parametrize_with_checks(
    [
        kind(dense().SerializeToString(), max_iter=30, learning_rate_init=0.05)
        for kind in (Regressor, Classifier)
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)
