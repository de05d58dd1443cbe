"""Losses. The first input is what a network computes, and `y` is the target."""

from ...equations.errors import ArgumentError, choose
from ...equations.spec import Spec
from ..options import real_number
from ..tasks import REGRESSION_LOSSES, TASKS, total_loss
from .writing import entry


def task_loss(title: str, task_name: str, reduction: str, loss: str = "", **more: float) -> Spec:
    """What `mlp` puts after its last pre-activation `z`, with another `loss` if one is given."""
    task = TASKS[task_name]
    loss = loss or task.loss or REGRESSION_LOSSES["squared"].format(r="{p} - {y}")
    loss = loss.format(p="p" if task.output else "z", y="y")
    output = f"p = {task.output}(z)" if task.output else ""
    return entry(
        title,
        f"{output}\nE = {total_loss(loss, choose('reduction', reduction, ('sum', 'mean')), [])}",
        {"z": "K", "y": "K"},
        {},
        output="p" if task.output else None,
        loss="E",
        assume=tuple(text.format(y="y") for text in task.assume),
        constants=more,
        labels={"y": task.labels} if task.labels else {},
        predict=task.predict,
    )


def squared_error(reduction: str = "sum") -> Spec:
    return task_loss("Squared error", "regression", reduction)


def huber(delta: float = 1.0, reduction: str = "sum") -> Spec:
    real_number("delta", delta, positive=True)
    loss = "sum(where(abs(z - y) <= c, (z - y)**2 / 2, c * (abs(z - y) - c / 2)))"
    return task_loss("Huber loss", "regression", reduction, loss, c=delta)


def cross_entropy(reduction: str = "sum") -> Spec:
    return task_loss("Softmax cross-entropy", "multiclass", reduction)


def binary_cross_entropy(reduction: str = "sum") -> Spec:
    return task_loss("Binary cross-entropy", "multilabel", reduction)


def focal(gamma: float = 2.0, reduction: str = "sum") -> Spec:
    loss = "-sum(y * (1 - p)**gamma * log(p))"
    return task_loss("Focal loss over classes", "multiclass", reduction, loss, gamma=gamma)


def binary_focal(gamma: float = 2.0, alpha: float = 0.25, reduction: str = "sum") -> Spec:
    if alpha > 1:
        raise ArgumentError(f"alpha is the weight of positives, from 0 to 1; got {alpha}.")
    loss = (
        "-sum(alpha * y * (1 - p)**gamma * log(p) + (1 - alpha) * (1 - y) * p**gamma * log(1 - p))"
    )
    return task_loss("Binary focal loss", "multilabel", reduction, loss, gamma=gamma, alpha=alpha)


def kl_divergence(reduction: str = "sum") -> Spec:
    loss = "sum(where(y > 0, y * log(y), 0)) - sum(y * log(p))"
    return task_loss("Kullback-Leibler divergence", "multiclass", reduction, loss)


def gaussian_nll() -> Spec:
    equations = "E = 1/2 * sum(log(2 * pi * v) + (y - mu)**2 / v)"
    inputs = dict.fromkeys(("mu", "v", "y"), "K")
    title = "Gaussian negative log-likelihood"
    return entry(title, equations, inputs, {}, loss="E", assume=("v > 0",))


def info_nce(temperature: float = 0.1, normalise: bool = True) -> Spec:
    """Each pair is compared with all others, so the whole batch of pairs is one sample here."""
    unit = """
        U = Q / norm(Q, axis=-1, keepdims=True)
        V = K / norm(K, axis=-1, keepdims=True)
        S = U @ V.T / tau
    """
    equations = f"""
        {unit if normalise else "S = Q @ K.T / tau"}
        P = softmax(S)
        E = -mean(log(P[i, i]), i)
    """
    constants = {"tau": real_number("temperature", temperature, positive=True)}
    inputs = {"Q": "B D", "K": "B D"}
    return entry("InfoNCE loss", equations, inputs, {}, loss="E", constants=constants)


def vae() -> Spec:
    """`s` is the logarithm of the variance, and `eps` standard normal noise."""
    equations = """
        mu = W_m @ x + b_m
        s = W_s @ x + b_s
        z = mu + exp(s / 2) * eps
        a = W @ z + b
        p = sigmoid(a)
        R = -sum(x * log(p) + (1 - x) * log(1 - p))
        K = 1/2 * sum(mu**2 + exp(s) - s - 1)
        E = R + K
    """
    params = {"W_m": "H D", "b_m": "H", "W_s": "H D", "b_s": "H", "W": "D H", "b": "D"}
    title = "Variational autoencoder's bound"
    return entry(title, equations, {"x": "D", "eps": "H"}, params, output="p", loss="E")


ENTRIES = (
    squared_error,
    huber,
    cross_entropy,
    binary_cross_entropy,
    focal,
    binary_focal,
    kl_divergence,
    gaussian_nll,
    info_nce,
    vae,
)
