"""scikit-learn's own tests of its MLPs, with skort's in their place."""

from sklearn_suite import borrow_tests

from skort import ORTMLPClassifier, ORTMLPRegressor

globals().update(
    borrow_tests(
        "sklearn.neural_network.tests.test_mlp",
        {"MLPClassifier": ORTMLPClassifier, "MLPRegressor": ORTMLPRegressor},
        expected_failures={
            "test_gradient": "calls the private _loss_grad_lbfgs",
            "test_learning_rate_warmstart": "reads the private _optimizer",
            "test_adaptive_learning_rate": "reads the private _optimizer",
        },
    )
)
