"""Feed-forward networks and textbook backpropagation in plain NumPy. Rows are samples."""

import itertools
import math

import numpy as np

erf = np.vectorize(math.erf)


def sigmoid(u):
    return 1 / (1 + np.exp(-u))


def softplus(u):
    return np.log(1 + np.exp(u))


def softmax(u):
    shifted = np.exp(u - u.max(axis=1, keepdims=True))
    return shifted / shifted.sum(axis=1, keepdims=True)


def normal_cdf(u):
    return (1 + erf(u / math.sqrt(2))) / 2


# Each activation and its derivative.
ACTIVATIONS = {
    "identity": (lambda u: u, np.ones_like),
    "relu": (lambda u: np.maximum(u, 0), lambda u: 1.0 * (u > 0)),
    "sigmoid": (sigmoid, lambda u: sigmoid(u) * sigmoid(-u)),
    "tanh": (np.tanh, lambda u: np.cosh(u) ** -2),
    "softplus": (softplus, sigmoid),
    "silu": (lambda u: u * sigmoid(u), lambda u: sigmoid(u) * (1 + u * sigmoid(-u))),
    "mish": (
        lambda u: u * np.tanh(softplus(u)),
        lambda u: np.tanh(softplus(u)) + u * sigmoid(u) * np.cosh(softplus(u)) ** -2,
    ),
    "gelu": (
        lambda u: u * normal_cdf(u),
        lambda u: normal_cdf(u) + u * np.exp(-(u**2) / 2) / math.sqrt(2 * math.pi),
    ),
    "leaky_relu": (lambda u: np.where(u >= 0, u, u / 100), lambda u: np.where(u >= 0, 1, 0.01)),
    "elu": (lambda u: np.where(u > 0, u, np.expm1(u)), lambda u: np.where(u > 0, 1, np.exp(u))),
    "sine": (lambda u: np.sin(30 * u), lambda u: 30 * np.cos(30 * u)),
    "u / (1 + abs(u))": (lambda u: u / (1 + abs(u)), lambda u: (1 + abs(u)) ** -2),
    "u^2+1": (lambda u: u**2 + 1, lambda u: 2 * u),
}

# Each loss of a residual and its derivative.
LOSSES = {
    "squared": (lambda r: r**2, lambda r: 2 * r),
    "half_squared": (lambda r: r**2 / 2, lambda r: r),
    "absolute": (np.abs, np.sign),
    "huber": (lambda r: np.where(abs(r) <= 1, r**2 / 2, abs(r) - 0.5), lambda r: r.clip(-1, 1)),
}


def polynomial_features(x, degree):
    choices = (
        itertools.combinations_with_replacement(range(x.shape[1]), k) for k in range(1, degree + 1)
    )
    return np.stack([x[:, list(c)].prod(axis=1) for c in itertools.chain(*choices)], axis=1)


def fourier_features(x, count):
    angles = x[:, :, None] * np.pi * 2.0 ** np.arange(count)
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=2).reshape(len(x), -1)


def one_hot(labels, classes):
    return np.eye(classes)[labels]


def rank_targets(labels, ranks):
    return 1.0 * (labels[:, None] > np.arange(ranks - 1))


def soft_rank_targets(labels, ranks):
    return softmax(-1.0 * abs(labels[:, None] - np.arange(ranks)))


def head(task, z, y, output_activation, loss):
    """The output, the summed loss, and its gradient by the last pre-activation `z`."""
    if task in ("regression", "implicit"):
        (f, slope), (cost, cost_slope) = ACTIVATIONS[output_activation], LOSSES[loss]
        return f(z), cost(f(z) - y).sum(), cost_slope(f(z) - y) * slope(z)
    if task == "multiclass":
        return softmax(z), -(y * np.log(softmax(z))).sum(), softmax(z) - y
    return sigmoid(z), (y * softplus(-z) + (1 - y) * softplus(z)).sum(), sigmoid(z) - y


def prediction(task, output):
    if task == "multiclass":
        return output.argmax(axis=1)
    if task == "ordinal":
        return (output > 0.5).sum(axis=1)
    if task == "binary":
        return output[:, 0] > 0.5
    return output > 0.5 if task == "multilabel" else output


def backpropagate(
    layers,
    x,
    y,
    task="regression",
    activation="relu",
    output_activation="identity",
    loss="squared",
    reduction="sum",
    l2=0.0,
):
    """The output, the loss and its gradients, for `layers` given as pairs (W, b).

    A last W with one row is shared by all outputs, as CORAL's is.
    """
    names = [activation] * (len(layers) - 1) if isinstance(activation, str) else activation
    inputs, sums = [x], []
    for (W, b), name in zip(layers[:-1], names, strict=True):
        sums.append(inputs[-1] @ W.T + b)
        inputs.append(ACTIVATIONS[name][0](sums[-1]))
    W, b = layers[-1]
    output, total, delta = head(task, inputs[-1] @ W.T + b, y, output_activation, loss)
    count = len(x) if reduction == "mean" else 1
    gradients = []
    for place in reversed(range(len(layers))):
        W = layers[place][0]
        by_bias = delta.sum(axis=0)
        if len(W) == 1:
            delta = delta.sum(axis=1, keepdims=True)
        gradients.insert(0, ((delta.T @ inputs[place] + l2 * W) / count, by_bias / count))
        total += l2 / 2 * (W**2).sum()
        if place:
            delta = delta @ W * ACTIVATIONS[names[place - 1]][1](sums[place - 1])
    return output, total / count, gradients


def named(layers, notation="standard", ordinal=False, bias=True):
    """Pairs (W, b) under the names of a notation."""
    params = {}
    for place, (W, b) in enumerate(layers, 1):
        if ordinal and place == len(layers):
            params |= {"w": W[0], "b": b}
        elif notation == "theta":
            params[f"Theta{place}"] = np.column_stack([b, W]) if bias else W
        else:
            number = place + (notation == "units")
            params |= {f"W{number}": W} | ({f"b{number}": b} if bias else {})
    return params
