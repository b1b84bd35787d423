import io

import numpy as np
import pytest
from matplotlib import pyplot
from new_process import run_script
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skort
from skort import LossCurveDisplay

X, y = make_classification(80, 5, random_state=0)


@pytest.fixture(autouse=True)
def close_figures():
    pyplot.close("all")  # an example in the manual may have left one
    yield
    pyplot.close("all")


def mlp(**params):
    return skort.ORTMLPRegressor(**{"max_iter": 4, "random_state": 0} | params)


def legend(display):
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


def assert_curve(line, values, first_epoch=1):
    assert len(values) > 0
    assert_array_equal(line.get_ydata(), values)
    assert_array_equal(line.get_xdata(), first_epoch + np.arange(len(values)))


@pytest.mark.parametrize(
    ("model", "score"),
    [
        (skort.ORTMLPRegressor(), "Validation R²"),
        (skort.ORTMLPClassifier(), "Validation accuracy"),
        (skort.ORTSGDRegressor(), "Validation R²"),
        (skort.ORTSGDClassifier(), "Validation accuracy"),
        (MLPRegressor(), "Validation R²"),
    ],
    ids=str,
)
def test_draws_both_curves(model, score):
    model = clone(model).set_params(early_stopping=True, max_iter=4, random_state=0)
    display = LossCurveDisplay.from_estimator(model.fit(X, y))
    assert_curve(display.line_, model.loss_curve_)
    assert_curve(display.validation_line_, model.validation_scores_)
    assert display.figure_.axes == [display.ax_, display.validation_ax_]
    assert display.line_.axes is display.ax_
    assert display.validation_line_.axes is display.validation_ax_
    assert display.ax_.get_xlabel() == "Epoch"
    assert display.validation_ax_.get_ylabel() == score
    assert legend(display) == ["Training loss", score]


@pytest.mark.parametrize("cls", [skort.ORTMLPClassifier, skort.ORTSGDRegressor])
def test_without_early_stopping_there_is_one_curve(cls):
    model = cls(max_iter=4).fit(X, y)
    display = LossCurveDisplay.from_estimator(model)
    assert_curve(display.line_, model.loss_curve_)
    assert display.validation_line_ is display.validation_ax_ is None
    assert display.figure_.axes == [display.ax_]


@pytest.mark.parametrize("cls", [skort.ORTGraphRegressor, skort.ORTGraphClassifier])
def test_draws_graph_estimators(cls):
    graph = mlp().fit(X, y).to_onnx()
    model = cls(graph, early_stopping=True, max_iter=4, random_state=0).fit(X, y)
    display = LossCurveDisplay.from_estimator(model)
    assert_curve(display.line_, model.loss_curve_)
    assert_curve(display.validation_line_, model.validation_scores_)


def test_finds_the_model_inside_wrappers():
    pipeline = make_pipeline(StandardScaler(), TransformedTargetRegressor(mlp()))
    grid = {"transformedtargetregressor__regressor__max_iter": [1, 6]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(X, y)
    best = search.best_estimator_[-1].regressor_
    for model in (search, FrozenEstimator(search), search.best_estimator_):
        assert_curve(LossCurveDisplay.from_estimator(model).line_, best.loss_curve_)


def test_scores_line_up_with_the_epochs_that_had_them():
    model = mlp(warm_start=True).fit(X, y)
    model.set_params(early_stopping=True, max_iter=3).fit(X, y)
    display = LossCurveDisplay.from_estimator(model)
    assert_curve(display.validation_line_, model.validation_scores_, first_epoch=5)


@pytest.mark.parametrize("cls", [skort.ORTMLPRegressor, skort.ORTSGDRegressor])
def test_scores_of_an_earlier_stage_are_left_out(cls):
    model = cls(early_stopping=True, max_iter=3).fit(X, y)
    model.set_params(early_stopping=False).partial_fit(X, y)
    display = LossCurveDisplay.from_estimator(model)
    assert_curve(display.line_, model.loss_curve_)
    assert display.validation_line_ is None


def test_models_share_axes():
    figure, (other, ax) = pyplot.subplots(1, 2, sharex=True)
    model = mlp(early_stopping=True).fit(X, y)
    first = LossCurveDisplay.from_estimator(model, ax=ax, name="a")
    figure.canvas.draw()
    second = LossCurveDisplay.from_estimator(model, ax=ax, name="b")
    assert (second.ax_, second.figure_) == (ax, figure)
    assert first.validation_ax_ is second.validation_ax_ is not other
    assert first.line_.get_color() != second.line_.get_color()
    assert second.validation_line_.get_color() == second.line_.get_color()
    assert legend(second) == [
        *("Training loss (a)", "Training loss (b)"),
        *("Validation R² (a)", "Validation R² (b)"),
    ]


def test_plot_again_with_a_style_after_the_model_trained_on():
    model = mlp(early_stopping=True, warm_start=True).fit(X, y)
    display = LossCurveDisplay.from_estimator(model)
    figure = display.figure_
    model.fit(X, y)
    assert display.plot(name="old", c="red", ls=":") is display
    assert display.figure_ is not figure
    assert_curve(display.line_, model.loss_curve_[:4])
    for line in (display.line_, display.validation_line_):
        assert (line.get_color(), line.get_linestyle()) == ("red", ":")
    assert legend(display)[0] == "Training loss (old)"


def test_a_single_epoch_is_visible():
    display = LossCurveDisplay(loss_curve=[0.5]).plot()
    assert display.line_.get_marker() == "o"
    assert all(tick == int(tick) for tick in display.ax_.get_xticks())


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (mlp, NotFittedError, "ORTMLPRegressor instance is not fitted"),
        (lambda: make_pipeline(StandardScaler(), mlp()), NotFittedError, "not fitted"),
        (lambda: GridSearchCV(mlp(), {}), NotFittedError, "not fitted"),
        (lambda: mlp(solver="lbfgs").fit(X, y), ValueError, "solver='lbfgs'"),
        (
            lambda: GridSearchCV(mlp(), {}, cv=2, refit=False).fit(X, y),
            ValueError,
            "refit=True",
        ),
        (lambda: Ridge().fit(X, y), ValueError, "Ridge has no loss curve"),
        (
            lambda: skort.from_sklearn(SGDRegressor().fit(X, y)),
            ValueError,
            "epochs that they train themselves",
        ),
        (lambda: skort.ORTMLPRegressor, TypeError, "takes a fitted estimator"),
        (lambda: [0.5, 0.4], TypeError, "takes a fitted estimator"),
    ],
)
def test_refuses_what_has_no_curve(make, error, message):
    model = make()
    with pytest.raises(error, match=message):
        LossCurveDisplay.from_estimator(model)
    assert not pyplot.get_fignums()


@pytest.mark.parametrize(("losses", "scores"), [([[1, 2]], None), ([1], [0.1, 0.2])])
def test_refuses_curves_of_the_wrong_shape(losses, scores):
    with pytest.raises(ValueError, match="must be vectors"):
        LossCurveDisplay(loss_curve=losses, validation_scores=scores).plot()


def test_matplotlib_is_needed_only_to_plot():
    code = (
        "import sys; sys.modules['matplotlib'] = None; import skort\n"
        "skort.LossCurveDisplay(loss_curve=[1.0]).plot()"
    )
    with pytest.raises(ImportError, match=r"^LossCurveDisplay needs matplotlib"):
        run_script(code)


@pytest.mark.parametrize("parse_math", [True, False])
@pytest.mark.parametrize("text", ["price_$_vs_cost_$", "$5 to $9", r"a\$b"])
def test_names_are_drawn_as_they_are(text, parse_math):
    with pyplot.rc_context({"svg.fonttype": "none", "text.parse_math": parse_math}):
        display = LossCurveDisplay(
            loss_curve=[2, 1], validation_scores=[0, 1], name=text, score_name=text
        ).plot()
        display.figure_.savefig(picture := io.StringIO(), format="svg")
    for drawn in (text, f"Training loss ({text})", f"{text} ({text})"):
        assert f">{drawn}</text>" in picture.getvalue()
