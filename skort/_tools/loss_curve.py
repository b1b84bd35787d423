"""Plotting a fit's history."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_LOSS_NAME = "Training loss"


class LossCurveDisplay:
    """A plot of the training loss, and of the validation loss or score, by epoch.

    Make one with :meth:`from_estimator`. The score is not in the units of the loss, so
    it has an axis of its own, on the right. Plotting needs matplotlib.

    Parameters
    ----------
    loss_curve : array-like of shape (n_epochs,)
        The training loss of each epoch.

    validation_scores : array-like of shape (n_scores,), default=None
        The validation score of each of the last `n_scores` epochs.

    score_name : str, default='Validation score'
        The label of the validation curve and of its axis.

    name : str, default=None
        The model's name in the legend, as plain text, to tell apart models that
        share axes.

    validation_loss_curve : array-like of shape (n_losses,), default=None
        The validation loss of each of the last `n_losses` epochs.

    Attributes
    ----------
    figure_ : matplotlib Figure
        The figure that holds the plot.

    ax_ : matplotlib Axes
        The axes of the training loss.

    line_ : matplotlib Line2D
        The training loss.

    validation_loss_line_ : matplotlib Line2D or None
        The validation loss, on `ax_`, if there is one.

    validation_ax_ : matplotlib Axes or None
        The twin of `ax_` that holds the validation score, if there is one.

    validation_line_ : matplotlib Line2D or None
        The validation score, if there is one.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skort import LossCurveDisplay, ORTMLPClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = ORTMLPClassifier(early_stopping=True, random_state=0).fit(X, y)
    >>> display = LossCurveDisplay.from_estimator(model)
    >>> display.ax_.set_yscale("log")
    >>> display.validation_ax_.get_ylabel()
    'Validation accuracy'
    """

    __module__ = "skort"

    def __init__(
        self,
        *,
        loss_curve: ArrayLike,
        validation_scores: ArrayLike | None = None,
        score_name: str = "Validation score",
        name: str | None = None,
        validation_loss_curve: ArrayLike | None = None,
    ) -> None:
        self.validation_loss_curve = validation_loss_curve
        self.loss_curve = loss_curve
        self.validation_scores = validation_scores
        self.score_name = score_name
        self.name = name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        ax: Axes | None = None,
        name: str | None = None,
        **line_kw: Any,
    ) -> Self:
        """Plot a fitted estimator's `loss_curve_` and `validation_scores_`.

        The validation score is drawn if the latest epochs used `early_stopping`. A
        tabular estimator has no scores: its `validation_loss_curve_` is drawn.

        Parameters
        ----------
        estimator : estimator
            A fitted skort estimator, or one of scikit-learn's MLPs. It may end a
            ``Pipeline``, be a search's best estimator, or be wrapped in a
            ``TransformedTargetRegressor`` or a ``FrozenEstimator``.

        ax : matplotlib Axes, default=None
            Where to draw. By default in a new figure.

        name : str, default=None
            The model's name in the legend.

        **line_kw : dict
            Passed to matplotlib's ``plot``, for both curves.

        Returns
        -------
        display : LossCurveDisplay
            The curves and their artists.
        """
        model = _innermost(estimator)
        r2 = "D²" if getattr(model, "_quantiles", ()) else "R²"
        display = cls(
            loss_curve=_loss_curve(model),
            validation_scores=_latest_scores(model),
            score_name=f"Validation {'accuracy' if is_classifier(model) else r2}",
            name=name,
        )
        if not hasattr(model, "validation_scores_"):
            display.validation_loss_curve = getattr(
                model, "validation_loss_curve_", None
            )
        return display.plot(ax, **line_kw)

    def plot(
        self, ax: Axes | None = None, *, name: str | None = None, **line_kw: Any
    ) -> Self:
        """Draw the curves.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default in a new figure.

        name : str, default=None
            The model's name in the legend. By default the display's own.

        **line_kw : dict
            Passed to matplotlib's ``plot``, for both curves.

        Returns
        -------
        self : LossCurveDisplay
            With the artists as attributes.
        """
        try:
            from matplotlib import pyplot
        except ImportError as error:
            raise ImportError(
                "LossCurveDisplay needs matplotlib: pip install matplotlib"
            ) from error
        losses, scores = self._curves("validation_scores")
        _, validation_losses = self._curves("validation_loss_curve")
        epochs = np.arange(1, len(losses) + 1)
        name = self.name if name is None else name
        suffix = "" if name is None else f" ({name})"

        if ax is None:
            _, ax = pyplot.subplots(layout="constrained")
        self.ax_, self.figure_ = ax, ax.figure
        self.line_ = _draw(ax, epochs, losses, line_kw, label=_LOSS_NAME + suffix)
        ax.set(xlabel="Epoch", ylabel=_LOSS_NAME)
        self.validation_loss_line_: Line2D | None = None
        if len(validation_losses):
            ax.set_ylabel("Loss")
            self.validation_loss_line_ = _draw(
                ax,
                epochs[-len(validation_losses) :],
                validation_losses,
                line_kw,
                label="Validation loss" + suffix,
                color=self.line_.get_color(),
                linestyle=":",
            )
        if ax.get_xscale() == "linear":
            ax.locator_params(axis="x", integer=True, min_n_ticks=1)

        twin = _twin_of(ax)
        self.validation_ax_: Axes | None = None
        self.validation_line_: Line2D | None = None
        if len(scores):
            self.validation_ax_ = twin = twin or ax.twinx()
            self.validation_line_ = _draw(
                twin,
                epochs[-len(scores) :],
                scores,
                line_kw,
                label=self.score_name + suffix,
                color=self.line_.get_color(),
                linestyle="--",
            )
            twin.set_ylabel(_plain(self.score_name))
        _set_legend(ax, twin)
        return self

    def _curves(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the training losses, and the validation curve of this name."""
        given = getattr(self, name)
        losses = np.asarray(self.loss_curve, dtype=float)
        scores = np.asarray([] if given is None else given, dtype=float)
        if losses.ndim != 1 or scores.ndim != 1 or len(scores) > len(losses):
            raise ValueError(
                f"loss_curve and {name} must be vectors, with at most one "
                f"value for each loss. Their shapes are {losses.shape} and "
                f"{scores.shape}."
            )
        return losses, scores


def _innermost(model: Any) -> Any:
    """Return the fitted estimator that `model` is or wraps."""
    if isinstance(model, type) or not hasattr(model, "__sklearn_tags__"):
        raise TypeError(f"LossCurveDisplay takes a fitted estimator, not {model!r}.")
    check_is_fitted(model)
    if isinstance(model, FrozenEstimator):
        return _innermost(model.estimator)
    if isinstance(model, Pipeline):
        return _innermost(model[-1])
    if isinstance(model, TransformedTargetRegressor):
        return _innermost(model.regressor_)
    if not hasattr(model, "cv_results_"):
        return model
    if not hasattr(model, "best_estimator_"):
        raise ValueError(
            f"This {type(model).__name__} kept no model to plot. It needs refit=True."
        )
    return _innermost(model.best_estimator_)


def _loss_curve(model: Any) -> np.ndarray:
    name = type(model).__name__
    if curve := getattr(model, "loss_curve_", None):
        return np.array(curve)
    if getattr(model, "solver", None) == "lbfgs" and hasattr(model, "loss_"):
        raise ValueError(
            f"This {name} has no loss curve, because solver='lbfgs' records only its "
            "final loss, loss_. Fit it with 'adam' or 'sgd'."
        )
    raise ValueError(
        f"This {name} has no loss curve. skort's estimators record one, as "
        "loss_curve_, for the epochs that they train themselves."
    )


def _latest_scores(model: Any) -> np.ndarray | None:
    """Return the validation scores, unless the model has since trained without them."""
    scores = getattr(model, "validation_scores_", None)
    if not scores:
        return None
    # Of the models that keep old scores, only a network can take up scoring later on.
    resumed = getattr(model, "best_loss_", np.inf) is None
    return (
        np.array(scores) if resumed or len(scores) == len(model.loss_curve_) else None
    )


def _draw(
    ax: Axes, x: np.ndarray, y: np.ndarray, line_kw: dict[str, Any], **defaults: Any
) -> Line2D:
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.lines import Line2D

    defaults["label"] = _plain(defaults["label"])
    if len(x) == 1:  # a line of one point is invisible
        defaults["marker"] = "o"
    return ax.plot(x, y, **defaults | normalize_kwargs(line_kw, Line2D))[0]


def _plain(text: str) -> str:
    """Keep matplotlib from reading what lies between dollar signs as a formula."""
    from matplotlib import rcParams

    return text.replace("$", r"\$") if rcParams["text.parse_math"] else text


def _twin_of(ax: Axes) -> Axes | None:
    """Return the axes of an earlier model's scores, so that all share one scale."""
    for other in ax.get_shared_x_axes().get_siblings(ax):
        if other is not ax and other.get_position().bounds == ax.get_position().bounds:
            return other
    return None


def _set_legend(ax: Axes, twin: Axes | None) -> None:
    handles, _ = ax.get_legend_handles_labels()
    if twin is None:
        ax.legend(handles=handles)
        return
    # Losses end low and scores end high, which leaves the middle free.
    handles += twin.get_legend_handles_labels()[0]
    ax.legend(handles=handles, loc="center right")
