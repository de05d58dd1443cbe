"""What each task puts after the last layer: an output, a loss and a rule for predictions.

In the formulas, `{p}` is the network's output and `{y}` the target.
"""

from dataclasses import dataclass

_BINARY_CROSS_ENTROPY = "-sum({y} * log({p}) + (1 - {y}) * log(1 - {p}))"

# `{r}` is the residual.
REGRESSION_LOSSES = {
    "squared": "sum(({r})**2)",
    "half_squared": "1/2 * sum(({r})**2)",
    "absolute": "sum(abs({r}))",
    "huber": "sum(where(abs({r}) <= 1, ({r})**2 / 2, abs({r}) - 1/2))",
}


@dataclass(frozen=True)
class Task:
    """A task. Without an `output` function and a `loss`, the user chooses them."""

    predict: str
    output: str | None = None
    loss: str | None = None
    labels: str | None = None
    assume: tuple[str, ...] = ()
    activation: str = "relu"


TASKS = {
    "regression": Task("identity"),
    # A binary label is a rank out of two.
    "binary": Task("threshold", "sigmoid", _BINARY_CROSS_ENTROPY, "rank"),
    "multiclass": Task("argmax", "softmax", "-sum({y} * log({p}))", "class", ("sum({y}) == 1",)),
    "multilabel": Task("threshold", "sigmoid", _BINARY_CROSS_ENTROPY, "class"),
    "ordinal": Task("count", "sigmoid", _BINARY_CROSS_ENTROPY, "rank"),
    "implicit": Task("identity", activation="sine"),
}


def total_loss(sample_loss: str, reduction: str, weights: list[str]) -> str:
    """The loss of all samples, with `lambda` times half of the squared `weights`, if any."""
    if reduction == "sum" and not weights:
        return sample_loss
    sign = "-" if sample_loss.startswith("-") else ""
    total = f"{sign}batch_{reduction}({sample_loss.removeprefix('-')})"
    if not weights:
        return total
    squares = " + ".join(f"sum({weight}**2)" for weight in weights)
    divisor = "2" if reduction == "sum" else "(2 * batch_size())"
    return f"{total} + lambda / {divisor} * ({squares})"
