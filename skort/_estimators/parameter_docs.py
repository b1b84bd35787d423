"""The descriptions of the parameters and attributes that estimators share."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable
from typing import TypeVar

_C = TypeVar("_C", bound=type)

#: For each name, its type on the first line and then its description.
Descriptions = dict[str, str]


def public_estimator(
    parameters: Descriptions, attributes: Descriptions
) -> Callable[[_C], _C]:
    """Fill in a class's `{parameters}` and `{attributes}`, and give it its name."""

    def decorate(cls: _C) -> _C:
        cls.__module__ = "skort"  # pickles hold it
        entries = [
            _entry(
                p.name,
                parameters[p.name],
                "" if p.default is p.empty else f", default={p.default!r}",
            )
            for p in inspect.signature(cls).parameters.values()
        ]
        fitted = [_entry(name, text) for name, text in attributes.items()]
        cls.__doc__ = (
            inspect.cleandoc(cls.__doc__ or "")
            .replace("{parameters}", "\n\n".join(entries))
            .replace("{attributes}", "\n\n".join(fitted))
        )
        return cls

    return decorate


def _entry(name: str, text: str, default: str = "") -> str:
    kind, description = inspect.cleandoc(text).split("\n", 1)
    return f"{name} : {kind}{default}\n{textwrap.indent(description, '    ')}"


COMMON: Descriptions = {
    "max_iter": """int
        The largest number of epochs, or for 'lbfgs' of iterations.""",
    "shuffle": """bool
        Whether to shuffle the rows before each epoch.""",
    "random_state": """int, RandomState instance or None
        Seeds all that is random in a fit. Pass an int for repeatable results.""",
    "verbose": """bool or int
        Whether to print progress.""",
    "warm_start": """bool
        Whether `fit` starts from the weights of the previous fit.""",
    "early_stopping": """bool
        Whether to stop on the score of a validation set, in place of the training
        loss. The set is `X_val` if `fit` is given one, or else is split off.""",
    "validation_fraction": """float
        The share of rows that `early_stopping` splits off.""",
    "n_iter_no_change": """int
        How many epochs may pass without an improvement of `tol`.""",
    "init": """estimator or None
        A fitted model of the same architecture, from scikit-learn or skort, whose
        weights every `fit` starts from. It is never changed. In a parameter grid,
        wrap it in :class:`~sklearn.frozen.FrozenEstimator`.""",
    "dtype": """{'float32', 'float64'} or None
        The type to train and predict in. With None the first fit takes it from `X`,
        and `predict` uses the wider of the model's type and its input's.""",
    "n_threads": """int or None
        The number of threads. None picks it from the size of the work, within the
        limits of joblib, threadpoolctl, ``OMP_NUM_THREADS`` and CPU quotas.""",
    "device": """str
        'cpu', 'cuda' or 'cuda:N'. CUDA needs ``onnxruntime-gpu`` and is untested.""",
    "engine": """{'auto', 'fused', 'standard'}
        What runs the steps: skort's fused kernels, or onnxruntime's own operators.
        'auto' takes the kernels wherever they can run the step and are not slower.""",
    "gradients": """{'auto', 'builtin', 'onnxruntime-training'}
        Who derives the backward pass. 'auto' uses skort's rules, and the builder of
        ``onnxruntime-training``, if installed, for a graph that they cannot do.""",
    "class_weight": """dict, 'balanced' or None
        Weights by class label, which multiply `sample_weight`. 'balanced' makes them
        inversely proportional to the classes' frequencies.""",
}

NETWORK: Descriptions = {
    **COMMON,
    "solver": """{'adam', 'sgd', 'lbfgs'} or object
        The optimizer. An object is a custom update rule, with ``init(weight)`` and
        ``update(grad, state, weight, learning_rate, step)``.""",
    "alpha": """float
        The strength of the penalty, which skips biases. It is divided by the number
        of rows in a batch, or by their total weight.""",
    "l1_ratio": """float
        The share of L1 in the penalty; the rest is L2.""",
    "weight_decay": """float
        Each step also multiplies the penalised weights by
        ``1 - learning rate * weight_decay``, as in AdamW.""",
    "max_grad_norm": """float or None
        Each step's gradient, penalty included, is scaled down to this joint norm.""",
    "batch_size": """int or 'auto'
        Rows in a step. 'auto' is ``min(200, n_samples)``.""",
    "learning_rate": """{'constant', 'invscaling', 'adaptive', 'cosine'}
        The schedule. After each epoch 'invscaling' sets the rate to
        ``learning_rate_init / (t_ + 1) ** power_t``, and 'adaptive' divides it by 5
        when progress stalls; 'adam' ignores both. 'cosine' falls towards zero, step
        by step, over `max_iter` epochs.""",
    "learning_rate_init": """float
        The rate that the schedule starts from.""",
    "power_t": """float
        The exponent of 'invscaling'.""",
    "tol": """float
        The least change of the loss or validation score that counts as progress. For
        'lbfgs', the size of gradient at which it stops.""",
    "momentum": """float
        The momentum of 'sgd'.""",
    "nesterovs_momentum": """bool
        Whether 'sgd' uses Nesterov's momentum.""",
    "beta_1": """float
        The decay of Adam's first moment.""",
    "beta_2": """float
        The decay of Adam's second moment.""",
    "epsilon": """float
        What Adam adds to its denominator.""",
    "max_fun": """int
        The largest number of loss evaluations for 'lbfgs'.""",
}
NETWORK_REGRESSOR: Descriptions = {
    **NETWORK,
    "loss": """str or callable
        'squared_error' (half the squared residual), 'absolute_error', 'huber',
        'quantile', 'absolute_squared_error', with a log link 'poisson', 'gamma' or
        'tweedie', or a function ``(y_true, raw_prediction)`` written with
        :mod:`skort.ops`.""",
    "tweedie_power": """float
        The power of 'tweedie', between 1 (Poisson) and 2 (gamma).""",
    "huber_delta": """float
        The residual at which 'huber' turns from squared to linear.""",
    "quantile": """float or list of float
        The quantile that the loss 'quantile' predicts. A list gives a column for each,
        and the columns never cross.""",
    "absolute_ratio": """float
        The share of 'absolute_error' in 'absolute_squared_error'.""",
    "scale_target": """bool
        Whether to train on standardised targets. Predictions are in the original
        units; losses and `huber_delta` are in standard deviations.""",
}
NETWORK_CLASSIFIER: Descriptions = {
    **NETWORK,
    "loss": """'log_loss' or callable
        A function ``(y_true, raw_prediction)``, written with :mod:`skort.ops`, gets 0/1
        indicators and logits: one column for two classes, else one for each.""",
}
PERCEPTRON: Descriptions = {
    "hidden_layer_sizes": """array-like of int
        The number of units in each hidden layer.""",
    "activation": """str
        'identity', 'logistic', 'tanh', 'relu', 'gelu' (the tanh form), 'silu' or
        'leaky_relu' (slope 0.01).""",
    "dropout": """float
        The chance that a hidden unit is left out of a row's training step.""",
}

LINEAR: Descriptions = {
    **COMMON,
    "penalty": """{'l2', 'l1', 'elasticnet'} or None
        The penalty. With an L1 term, coefficients can become exactly zero.""",
    "alpha": """float
        The strength of the penalty. It also sets the 'optimal' learning rate.""",
    "l1_ratio": """float or None
        The share of L1 in 'elasticnet'.""",
    "fit_intercept": """bool
        Whether to train the intercept.""",
    "tol": """float or None
        The least change of the objective or validation score that counts as
        progress. With None, all `max_iter` epochs run.""",
    "epsilon": """float
        The threshold of 'huber' and of the epsilon-insensitive losses.""",
    "learning_rate": """str
        The rate at row `t`: 'constant' is `eta0`; 'optimal' is
        ``1 / (alpha * (t + t0))``; 'invscaling' is ``eta0 / t ** power_t``;
        'adaptive' starts at `eta0` and divides by 5 when progress stalls; 'pa1' and
        'pa2' take passive-aggressive steps, of one row each.""",
    "eta0": """float
        The initial rate, or the aggressiveness of 'pa1' and 'pa2'.""",
    "power_t": """float
        The exponent of 'invscaling'.""",
    "average": """bool or int
        Whether the model is the mean of the iterates. An int starts the mean at that
        row.""",
    "batch_size": """int or 'auto'
        Rows whose steps are summed. 'auto' is 1, which is scikit-learn's algorithm. A
        GPU needs larger batches, and they may need a lower rate.""",
}

FITTED: Descriptions = {
    "n_features_in_": """int
        The number of features seen in `fit`.""",
    "feature_names_in_": """ndarray of shape (n_features,)
        Their names, if `X` had string column names.""",
    "engine_": """str
        The engine of the last training call: 'fused' or 'standard'.""",
    "n_iter_": """int
        The epochs, or for 'lbfgs' the iterations, of the last call.""",
    "loss_curve_": """list of float
        The training objective of each epoch.""",
    "validation_scores_": """list of float or None
        With `early_stopping`, the validation score after each epoch.""",
}
NETWORK_FITTED: Descriptions = {
    **FITTED,
    "validation_loss_curve_": """list of float or None
        With `early_stopping`, the validation loss after each epoch, unpenalised.""",
    "loss_": """float
        The latest training objective.""",
    "best_loss_": """float or None
        The lowest training objective, or None with `early_stopping`.""",
    "best_validation_score_": """float or None
        With `early_stopping`, the score of the weights that were kept.""",
    "t_": """int
        The number of rows trained on.""",
    "n_outputs_": """int
        The number of raw outputs.""",
    "out_activation_": """str
        The link from raw outputs to predictions.""",
}
CLASSES: Descriptions = {
    "classes_": """ndarray of shape (n_classes,)
        The class labels.""",
}
TARGET_STATISTICS: Descriptions = {
    "target_mean_": """ndarray of shape (n_outputs,)
        With `scale_target`, what is added to the scaled outputs.""",
    "target_scale_": """ndarray of shape (n_outputs,)
        With `scale_target`, what the outputs are multiplied by.""",
}

LAYERS: Descriptions = {
    "coefs_": """list of ndarray
        Each layer's matrix. With `intercepts_` it is the model: assign or edit them,
        and predictions and further training follow.""",
    "intercepts_": """list of ndarray
        Each layer's bias.""",
    "n_layers_": """int
        The number of layers, counting the input.""",
}
TABULAR: Descriptions = {
    "n_estimators": """int
        The number of networks whose predictions are averaged.""",
    "hidden_layer_sizes": PERCEPTRON["hidden_layer_sizes"],
    "max_iter": """int or 'auto'
        The number of epochs. With 'auto', training goes on while the validation loss
        falls: for 15 to 271 epochs on up to 10,000 rows, and for fewer on more.""",
    "refit": """bool
        Whether to train anew on all rows, with those of `X_val`, once the validation
        rows have chosen each member's epochs.""",
    "monotonic_cst": """array-like of int, dict or None
        For each column, 1 if the prediction must not fall as it grows, -1 if it must
        not rise, and otherwise 0. A dict gives these by column name. For two classes it
        is of the second's probability. Categories, or more classes, can't have one.""",
    "learning_rate_init": """float
        The peak of the base rate. A layer's is that over the root of its inputs.""",
    "categorical_features": """'from_dtype', array-like or None
        The columns that are categories, whatever they look like: names, positions or a
        mask. 'from_dtype' takes those of a categorical type. So is any other text that
        is not numbers, dates or durations.""",
    "n_jobs": """int or None
        The number of joblib jobs that the members are shared between. With None they
        train in this process, side by side on `n_threads`.""",
}
TABULAR_REGRESSOR: Descriptions = {
    **NETWORK_REGRESSOR,
    **TABULAR,
    "loss": """str or callable
        'squared_error', 'absolute_error', 'huber', 'quantile', with a log link
        'poisson', 'gamma' or 'tweedie', or a function ``(y_true, raw_prediction)``
        written with :mod:`skort.ops`. It sees the target standardised, or with a log
        link divided by its mean.""",
    "huber_delta": """float or 'auto'
        The residual, in standard deviations of the target, at which 'huber' turns from
        squared to linear. 'auto' is ``max(1, sqrt(n_samples / 10_000))``.""",
}
TABULAR_FITTED: Descriptions = {
    "weights_": """list of dict of str to ndarray
        Each member's weights after its best epoch.""",
    "columns_": """list of dict
        How each column is read, as records that `pandas.DataFrame` takes: its `name`,
        its `kind`, the `format` in which its text is parsed, its `time_zone`, its
        `n_levels`, its `missing_words`, and the `reason` why it is ignored.""",
    **{
        name: FITTED[name]
        for name in ("n_features_in_", "feature_names_in_", "engine_")
    },
    "feature_importances_": """ndarray of shape (n_features,)
        Each column's mean absolute contribution, in a sample of the training rows. They
        add up to 1, unless all are 0.""",
    "n_iter_": """int
        The number of epochs.""",
    "loss_curve_": """list of float
        The members' mean training loss in each epoch, on the scaled target.""",
    "validation_loss_curve_": """list of float or None
        Their mean validation loss after each epoch, with `refit` in the fit that chose
        the epochs. None below 10 rows.""",
    **{name: NETWORK_FITTED[name] for name in ("n_outputs_", "out_activation_")},
}
GRAPH: Descriptions = {
    "model": """onnx.ModelProto, bytes or path
        A fresh fit starts from its initializers, and computes in their type, or in
        float32 if that is narrower. It is never changed.""",
    "trainable": """str, list of str or None
        Names or glob patterns of the initializers to train, or of the PyTorch modules
        that read them; the rest stay frozen. With None, those that
        :func:`skort.list_weights` marks as trainable. A `head` always trains.""",
    "inputs": """dict or None
        If `X` is a table: for each of the model's inputs, its columns as positions,
        names, a slice or a mask. Rows are reshaped and cast to suit the input. Without
        it, `X` is a dict of arrays by input name, or the one input, of any rank.""",
    "output": """str or None
        The output or inner tensor to use. What follows it is cut off. With None, the
        model's only float output.""",
    "pooling": """{'mean', 'first'} or None
        How to reduce an output of shape (batch, positions, features) to a vector.
        'mean' leaves out the positions where an input `attention_mask` is 0, and also
        takes (batch, channels, height, width).""",
    "head": """'linear', tuple of int or None
        New layers named ``head.*`` after the output, with as many outputs as `y` needs:
        a linear one, which follows hidden ReLU layers of these sizes.""",
    "learning_rates": """dict of str to float or None
        The initial rates of the weights that these patterns match, in place of
        `learning_rate_init`. The first pattern that matches counts.""",
    "warmup_steps": """int
        The number of batches over which the rates rise linearly from zero.""",
    "alpha": """float
        The strength of the penalty on the trained tensors of rank 2 or more. It is
        divided by the number of rows in a batch, or by their total weight.""",
}
GRAPH_FITTED: Descriptions = {
    "weights_": """dict of str to ndarray
        The trained initializers, by name. Assign or edit them, and predictions and
        further training follow.""",
    **NETWORK_FITTED,
}
LINEAR_FITTED = FITTED | {
    "t_": """float
        One more than the number of rows seen.""",
}
LINEAR_REGRESSOR = LINEAR | {
    "loss": """str or callable
        'squared_error', 'huber', 'epsilon_insensitive', 'squared_epsilon_insensitive',
        or a function ``(y_true, raw_prediction)`` written with :mod:`skort.ops`."""
}
LINEAR_REGRESSOR_FITTED = {
    "coef_": """ndarray of shape (n_features,)
        The features' weights.""",
    "intercept_": """ndarray of shape (1,)
        The constant term.""",
} | LINEAR_FITTED
LINEAR_CLASSIFIER = LINEAR | {
    "loss": """str or callable
        'hinge', 'log_loss', 'modified_huber', 'squared_hinge', 'perceptron', a loss of
        :class:`ORTSGDRegressor`, or a function ``(y_true, raw_prediction)`` of 0/1
        indicators and scores, written with :mod:`skort.ops`.""",
    "n_jobs": """int or None
        Has no effect: the classes train side by side on `n_threads`.""",
}
LINEAR_CLASSIFIER_FITTED = (
    CLASSES
    | {
        "coef_": """ndarray of shape (1, n_features) or (n_classes, n_features)
        The features' weights: one row for two classes, else a row for each.""",
        "intercept_": """ndarray of shape (1,) or (n_classes,)
        The constant terms.""",
    }
    | LINEAR_FITTED
)
