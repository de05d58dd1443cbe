"""`fit`: runs an optimizer, records the losses, and keeps the best parameters."""

import itertools
import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..equations.errors import ArgumentError, ModelError, SymnnError, choose
from ..model import Model
from ..networks.initial import Array, generator
from ..networks.options import flag, real_number, refuse_unknown, whole_number
from .data import read_data
from .optimizers import Adam, Momentum
from .problem import Problem

STEPS = 5_000  # by default, in as many whole epochs as that takes
LEAST_EPOCHS = 20
LBFGS_ITERATIONS = 500


class DivergenceError(SymnnError):
    """Training made the loss blow up."""


@dataclass(frozen=True)
class FitResult:
    """The best `params` found, and the whole data set's `loss` at them.

    `losses` has that loss at the start, then its mean estimate over each epoch's batches.
    `interrupted` says that Ctrl-C ended the run.
    """

    params: dict[str, Array] = field(repr=False)
    losses: list[float] = field(repr=False)
    loss: float
    interrupted: bool


class _Record:
    """The losses so far, and the parameters at the start and after the best epoch."""

    def __init__(self, problem: Problem, bar: Any) -> None:
        self.problem, self.bar = problem, bar
        self.start = problem.flat.copy()
        self.losses = [problem.loss(self.start)]
        self.best = self.losses[0], self.start
        if not math.isfinite(self.losses[0]):
            raise DivergenceError(
                f"the loss is {self.losses[0]} before any step. Check the data's range and the"
                " starting parameters."
            )

    def add(self, loss: float) -> None:
        self.losses.append(loss)
        if loss < self.best[0]:
            self.best = loss, self.problem.flat.copy()
        self._check(loss, slack=1e6)
        self.bar.set_postfix_str(f"loss {loss:.4g}", refresh=False)
        self.bar.update()

    def result(self, interrupted: bool) -> FitResult:
        """An epoch's loss is an estimate, so the candidates are compared on all the data."""
        problem, best = self.problem, self.best[1]
        last = problem.loss(problem.flat)
        if not interrupted:
            self._check(last, slack=1)
        candidates = [(self.losses[0], self.start), (last, problem.flat)]
        if best is not self.start and not np.array_equal(best, problem.flat):
            candidates.append((problem.loss(best), best))
        loss, flat = min(candidates, key=lambda pair: pair[0])
        return FitResult(problem.params_at(flat), self.losses, loss, interrupted)

    def _check(self, loss: float, slack: float) -> None:
        """Refuses a loss that is above the first by `slack` times that one's size."""
        first = self.losses[0]
        if not (math.isfinite(loss) and loss <= first + slack * (1 + abs(first))):
            raise DivergenceError(
                f"training diverged: the loss went from {first:.4g} to {loss:.4g} by epoch"
                f" {len(self.losses) - 1}. Lower learning_rate, or standardise the data."
            )


def fit(
    model: Model,
    /,
    *data: Any,
    seed: int | None = 0,
    optimizer: str = "adam",
    epochs: int | None = None,
    batch_size: int = 64,
    learning_rate: float | None = None,
    momentum: float = 0.9,
    params: Mapping[str, Any] | None = None,
    sizes: Mapping[str, int] | None = None,
    train: str | Iterable[str] | None = None,
    backend: str = "numpy",
    progress: bool | None = None,
    **named: Any,
) -> FitResult:
    """Minimises the model's loss on `data`, its inputs, with `adam`, `sgd` or `lbfgs`.

    A given `learning_rate` is constant; the default one suits the weights' scale and falls to 0.
    Training starts from `params`, or from `model.init` at the data's sizes and `sizes`. `train`
    names the parameters to change. The manual's page on training has the details.
    """
    if not isinstance(model, Model):
        raise ArgumentError(f"fit takes a Model first, got {type(model).__name__}.")
    by_name = [tensor.name for tensor in model.system.inputs[len(data) :]]
    refuse_unknown("option of fit", named, [*(fit.__kwdefaults__ or ()), *by_name])
    data += tuple(named[name] for name in by_name if name in named)
    if not isinstance(sizes or {}, Mapping):
        raise ArgumentError(f'sizes must be a dict such as {{"H": 32}}, got {sizes!r:.80}.')
    optimizer = choose("optimizer", optimizer, ("adam", "sgd", "lbfgs"))
    backend = choose("backend", backend, ("numpy", "numba"))
    batch_size = whole_number("batch_size", batch_size, 1)
    if real_number("momentum", momentum) >= 1:
        raise ArgumentError(f"momentum must be below 1, got {momentum}.")
    if learning_rate is not None:
        learning_rate = real_number("learning_rate", learning_rate, positive=True)
    trained = _trained(model, train)
    arrays = read_data(model.system, data, params, sizes or {}, seed)
    problem = Problem(model.system, arrays, trained, backend)
    batches = -(-problem.count // batch_size)
    if epochs is None:
        epochs = LBFGS_ITERATIONS if optimizer == "lbfgs" else max(STEPS // batches, LEAST_EPOCHS)
    epochs = whole_number("epochs", epochs, 1)
    with np.errstate(all="ignore"), _bar(epochs, progress) as bar:
        record = _Record(problem, bar)
        try:
            if optimizer == "lbfgs":
                _lbfgs(problem, epochs, record)
            else:
                rule = (Adam if optimizer == "adam" else Momentum)(problem.flat, momentum)
                rates = _rates(problem, optimizer, learning_rate, epochs * batches)
                random = generator(seed)
                for _ in range(epochs):
                    total = 0.0
                    for batch in problem.batches(batches, random):
                        loss, gradient = problem.estimate(batch)
                        rule.step(gradient, next(rates))
                        total += loss
                    record.add(total / batches)
        except KeyboardInterrupt:
            return record.result(interrupted=True)
        return record.result(interrupted=False)


def _trained(model: Model, train: str | Iterable[str] | None) -> list[str]:
    """The names of the parameters to change."""
    names = [param.name for param in model.system.params]
    if model.system.loss is None or not names:
        raise ModelError(
            "fit needs a model with parameters and a loss. Name the loss, as in loss='E', or end"
            " a chain with one."
        )
    chosen = names if train is None else [train] if isinstance(train, str) else list(train)
    refuse_unknown("parameter to train", chosen, names)
    if not chosen:
        raise ArgumentError("train must name at least one parameter.")
    return list(dict.fromkeys(chosen))


def _bar(epochs: int, progress: bool | None) -> Any:
    """By default it shows after two seconds, and only in a terminal or a notebook."""
    from tqdm import tqdm

    if progress is not None:
        return tqdm(total=epochs, unit="epoch", disable=not flag("progress", progress))
    in_notebook = "ipykernel" in sys.modules
    return tqdm(total=epochs, unit="epoch", delay=2, disable=False if in_notebook else None)


def _rates(problem: Problem, optimizer: str, given: float | None, steps: int) -> Iterator[float]:
    """Each step's learning rate: the given one, or a default that falls along a half cosine."""
    if given is not None:
        return itertools.repeat(given)
    # A small part of the smallest weight matrix's scale, so that no step swamps a layer.
    matrices = [problem.params[name] for name in problem.trained if problem.params[name].ndim > 1]
    scales = [float(np.sqrt(np.mean(matrix**2))) for matrix in matrices if matrix.any()]
    rate = min(0.6, *scales) / 20 if scales else 0.01
    if optimizer == "sgd":
        rate *= 3 / (problem.count if problem.is_summed() else 1)
    return (rate * (1 + math.cos(math.pi * step / steps)) / 2 for step in range(steps))


def _lbfgs(problem: Problem, iterations: int, record: _Record) -> None:
    from scipy.optimize import OptimizeResult, minimize

    def objective(flat: Array) -> tuple[float, Array]:
        problem.flat[:] = flat
        loss, gradient = problem.estimate(problem.inputs)
        return loss, gradient.astype(float)

    def after_iteration(intermediate_result: OptimizeResult) -> None:
        problem.flat[:] = intermediate_result.x
        record.add(float(intermediate_result.fun))

    options = {"maxiter": iterations, "maxfun": 20 * iterations, "ftol": 1e-12, "gtol": 1e-8}
    start = problem.flat.astype(float)
    minimize(
        objective, start, jac=True, method="L-BFGS-B", callback=after_iteration, options=options
    )
