"""The options of `mlp`, checked and with their defaults filled in."""

import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ..equations import limits
from ..equations.declarations import plain_name
from ..equations.errors import ArgumentError, LimitError, ModelError, choose, suggestion
from ..equations.text import to_text
from .activations import read_activation
from .notations import NOTATIONS
from .tasks import REGRESSION_LOSSES, TASKS

LAYERS = 1_000
FREQUENCIES = 50  # a higher one turns by over a radian between neighbouring float64 inputs


@dataclass(frozen=True)
class Options:
    """Activations are formulas in `u`, one for each hidden layer."""

    sizes: tuple[int | str, ...]
    task: str
    notation: str
    activation: tuple[str, ...]
    output_activation: str | None
    loss: str | None
    reduction: str
    l2: float
    bias: bool
    polynomial: int | None
    fourier: int | None
    soft_ranks: bool


OPTION_NAMES = tuple(option.name for option in fields(Options))


def refuse_unknown(kind: str, given: Iterable[str], known: Iterable[str]) -> None:
    """Refuses the first of `given` that is not `known`."""
    names = list(known)
    for name in given:
        if name not in names:
            offer = f" Expected one of {', '.join(names)}." if names else " There are none."
            raise ArgumentError(f"unknown {kind} {name!r:.80}.{suggestion(name, names)}{offer}")


def whole_number(option: str, value: object, least: int, most: int = limits.SIZE) -> int:
    """`value`, if it is an integer in this range."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ArgumentError(f"{option} must be a whole number from {least}, got {value!r:.80}.")
    if int(value) > most:
        raise LimitError(f"{option} may be at most {most:,}.")
    return int(value)


def real_number(option: str, value: Any, positive: bool = False) -> float:
    """`value`, if it is a finite number that is not negative."""
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_real and 0 <= value < math.ldexp(1, 1023)) or (positive and value == 0):
        bound = "above 0" if positive else "from 0"
        raise ArgumentError(f"{option} must be a finite number {bound}, got {value!r:.80}.")
    return float(value)


def flag(option: str, value: object) -> bool:
    """`value`, if it is True or False."""
    if not isinstance(value, bool | np.bool_):
        raise ArgumentError(f"{option} must be True or False, got {value!r:.80}.")
    return bool(value)


def read_size(option: str, size: object) -> int | str:
    """A whole number, or the name of a size."""
    if not isinstance(size, str):
        return whole_number(option, size, 1)
    if size.strip().isdecimal():
        return whole_number(option, int(size.strip()[: limits.NUMBER_DIGITS]), 1)
    try:
        name = plain_name(size)
    except ModelError:
        reason = f"{option} must be a whole number from 1 or a name such as 'H', got {size!r:.80}."
        raise ArgumentError(reason) from None
    if name in ("pi", "π", "inf", "lambda"):
        raise ArgumentError(f"{option}: {name} is a constant. Give the size another name.")
    return name


def read_options(sizes: object, given: Mapping[str, Any]) -> Options:
    """The options that `mlp(sizes, **given)` means. None stands for the default."""
    refuse_unknown("mlp option", given, OPTION_NAMES[1:])
    given = {name: value for name, value in given.items() if value is not None}
    layer_sizes = _sizes(sizes)
    task = choose("task", given.get("task", "regression"), TASKS)
    _check_combination(task, layer_sizes[-1], given)
    output_activation = loss = None
    if TASKS[task].loss is None:
        formula = read_activation("output_activation", given.get("output_activation", "identity"))
        output_activation = to_text(formula)
        loss = choose("loss", given.get("loss", "squared"), REGRESSION_LOSSES)
    polynomial, fourier = (
        whole_number(name, given[name], 1, most) if name in given else None
        for name, most in (("polynomial", limits.MONOMIAL_DEGREE), ("fourier", FREQUENCIES))
    )
    return Options(
        sizes=layer_sizes,
        task=task,
        notation=choose("notation", given.get("notation", "standard"), NOTATIONS),
        activation=_hidden(given.get("activation", TASKS[task].activation), len(layer_sizes) - 2),
        output_activation=output_activation,
        loss=loss,
        reduction=choose("reduction", given.get("reduction", "sum"), ("sum", "mean")),
        l2=real_number("l2", given.get("l2", 0)),
        bias=flag("bias", given.get("bias", True)),
        polynomial=polynomial,
        fourier=fourier,
        soft_ranks=flag("soft_ranks", given.get("soft_ranks", False)),
    )


def _sizes(sizes: object) -> tuple[int | str, ...]:
    listed = sizes.tolist() if isinstance(sizes, np.ndarray) else sizes
    if not isinstance(listed, list | tuple | range) or len(listed) < 2:
        raise ArgumentError(
            "sizes must list the input's size, any hidden sizes and the output's size, as in"
            f" [4, 16, 3]; got {sizes!r:.80}."
        )
    if len(listed) > LAYERS + 1:
        raise LimitError(f"a network may have at most {LAYERS:,} layers.")
    return tuple(read_size(f"sizes[{place}]", size) for place, size in enumerate(listed))


def _hidden(activation: Any, count: int) -> tuple[str, ...]:
    if not isinstance(activation, list | tuple):
        return (to_text(read_activation("activation", activation)),) * count
    if len(activation) != count:
        raise ArgumentError(
            f"activation lists {len(activation)} function(s) for {count} hidden layer(s). Give one"
            " for each hidden layer; the task or output_activation sets the last layer's."
        )
    return tuple(to_text(read_activation("activation", one)) for one in activation)


def _check_combination(task: str, outputs: int | str, given: Mapping[str, Any]) -> None:
    for name in ("output_activation", "loss"):
        if name in given and TASKS[task].loss is not None:
            raise ArgumentError(
                f"{name} applies to regression and implicit, but task={task!r} fixes its own."
                " Leave it out, or write the equations with symnn.Model."
            )
    if "polynomial" in given and "fourier" in given:
        raise ArgumentError("give polynomial or fourier features, not both.")
    if given.get("soft_ranks") is True and task != "multiclass":
        raise ArgumentError("soft_ranks spreads a label over classes: use task='multiclass'.")
    if task == "binary" and outputs != 1:
        raise ArgumentError(
            f"task='binary' has one output, but the last size is {outputs}. Make it 1, or use"
            " task='multiclass' or 'multilabel'."
        )
    if task in ("multiclass", "ordinal") and outputs == 1:
        unit = "ranks" if task == "ordinal" else "classes"
        raise ArgumentError(
            f"for task={task!r} the last size is the number of {unit}, at least 2; got 1."
            " For one yes-or-no output use task='binary'."
        )
