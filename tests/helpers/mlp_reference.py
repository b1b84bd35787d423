"""An MLP's training in plain numpy, with derivatives worked out on paper."""

import numpy as np
from scipy.special import expit

_C = np.sqrt(2 / np.pi)


def _gelu(z):
    t = np.tanh(_C * (z + 0.044715 * z**3))
    slope = (1 + t) / 2 + z / 2 * (1 - t**2) * _C * (1 + 3 * 0.044715 * z**2)
    return z / 2 * (1 + t), slope


#: Each gives its value and its derivative.
ACTIVATIONS = {
    "tanh": lambda z: (np.tanh(z), 1 - np.tanh(z) ** 2),
    "gelu": _gelu,
    "silu": lambda z: (z * expit(z), expit(z) * (1 + z * (1 - expit(z)))),
    "leaky_relu": lambda z: (np.where(z > 0, z, 0.01 * z), np.where(z > 0, 1, 0.01)),
}


def loss_and_slope(model, r):
    """Return the loss of the residuals `prediction - y`, and its derivative."""
    d, q, a = model.huber_delta, model.quantile, model.absolute_ratio
    return {
        "squared_error": (r**2 / 2, r),
        "absolute_error": (abs(r), np.sign(r)),
        "huber": (
            np.where(abs(r) <= d, r**2 / 2, d * (abs(r) - d / 2)),
            np.where(abs(r) <= d, r, d * np.sign(r)),
        ),
        "quantile": (np.where(r < 0, -q * r, (1 - q) * r), np.where(r < 0, -q, 1 - q)),
        "absolute_squared_error": (
            a * abs(r) + (1 - a) * r**2 / 2,
            a * np.sign(r) + (1 - a) * r,
        ),
    }[model.loss]


class Reference:
    """Trains as the regressor `model` should, from the given weights, unshuffled."""

    def __init__(self, model, coefs, intercepts):
        self.model = model
        self.coefs_ = [np.array(coef, float) for coef in coefs]
        self.intercepts_ = [np.array(bias, float) for bias in intercepts]
        self.loss_curve_ = []
        self.step = 0
        self.first = [0.0] * (2 * len(coefs))
        self.second = [0.0] * (2 * len(coefs))

    def forward(self, X, masks=None):
        layers, slopes = [X], []
        for i, (coef, bias) in enumerate(zip(self.coefs_[:-1], self.intercepts_)):
            value, slope = ACTIVATIONS[self.model.activation](layers[-1] @ coef + bias)
            mask = 1 if masks is None else masks[i] / (1 - self.model.dropout)
            layers.append(value * mask)
            slopes.append(slope * mask)
        return layers[-1] @ self.coefs_[-1] + self.intercepts_[-1], layers, slopes

    def objective(self, X, y, weight, masks=None):
        """Return its value, and its gradients for `coefs_ + intercepts_`."""
        prediction, layers, slopes = self.forward(X, masks)
        loss, delta = loss_and_slope(self.model, prediction - y)
        value, delta = weight @ loss.mean(axis=1), delta * weight[:, None]
        l1 = self.model.alpha * self.model.l1_ratio
        l2 = self.model.alpha - l1
        coef_grads, bias_grads = [], []
        for i, coef in reversed(list(enumerate(self.coefs_))):
            value += l2 * (coef**2).sum() / 2 + l1 * abs(coef).sum()
            coef_grads.insert(0, layers[i].T @ delta + l2 * coef + l1 * np.sign(coef))
            bias_grads.insert(0, delta.sum(axis=0))
            if i:
                delta = delta @ coef.T * slopes[i - 1]
        return value / weight.sum(), [g / weight.sum() for g in coef_grads + bias_grads]

    def update(self, grads, rate):
        m = self.model
        self.step += 1
        norm = np.sqrt(sum((grad**2).sum() for grad in grads))
        if m.max_grad_norm is not None and norm > m.max_grad_norm:
            grads = [grad * m.max_grad_norm / norm for grad in grads]
        for coef in self.coefs_:
            coef *= 1 - rate * m.weight_decay
        for i, (weight, g) in enumerate(zip(self.coefs_ + self.intercepts_, grads)):
            if m.solver == "adam":
                self.first[i] = m.beta_1 * self.first[i] + (1 - m.beta_1) * g
                self.second[i] = m.beta_2 * self.second[i] + (1 - m.beta_2) * g**2
                scale = np.sqrt(1 - m.beta_2**self.step) / (1 - m.beta_1**self.step)
                root = np.sqrt(self.second[i]) + m.epsilon
                weight -= rate * scale * self.first[i] / root
            else:  # Nesterov's momentum
                self.first[i] = m.momentum * self.first[i] - rate * g
                weight += m.momentum * self.first[i] - rate * g

    def fit(self, X, y, weight):
        m = self.model
        starts = range(0, len(X), m.batch_size)
        for _ in range(m.max_iter):
            total = 0.0
            for start in starts:
                rows = slice(start, start + m.batch_size)
                value, grads = self.objective(X[rows], y[rows], weight[rows])
                total += value * len(X[rows])
                rate = m.learning_rate_init
                if m.learning_rate == "cosine":
                    progress = self.step / (m.max_iter * len(starts))
                    rate *= (1 + np.cos(np.pi * progress)) / 2
                self.update(grads, rate)
            self.loss_curve_.append(total / len(X))
        return self
