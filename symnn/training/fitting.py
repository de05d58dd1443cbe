"""`fit`: runs an optimizer, records the losses, and keeps the best parameters."""

import math
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..equations.errors import ArgumentError, SymnnError, choose
from ..model import Model
from ..networks.initial import Array, generator
from ..networks.options import flag, real_number, refuse_unknown, whole_number
from .optimizers import Adam, Momentum
from .problem import Problem

STEPS = 5_000  # by default, in as many whole epochs as that takes
LEAST_EPOCHS = 20
LBFGS_ITERATIONS = 500


class DivergenceError(SymnnError):
    """Training made the loss blow up."""


@dataclass(frozen=True)
class FitResult:
    """`losses` are the whole data set's: at the start, then after each epoch.

    `params` are those at the lowest of them. `interrupted` says that Ctrl-C ended the run.
    """

    params: dict[str, Array] = field(repr=False)
    losses: list[float] = field(repr=False)
    loss: float
    interrupted: bool


class _Record:
    """The losses so far, and the best parameters."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.losses = [problem.loss()]
        self.best = self.losses[0], problem.flat.copy()
        if not math.isfinite(self.losses[0]):
            raise DivergenceError(
                f"the loss is {self.losses[0]} before any step. Check the data's range and the"
                " starting parameters."
            )

    def add(self, loss: float, bar: Any) -> None:
        self.losses.append(loss)
        if loss < self.best[0]:
            self.best = loss, self.problem.flat.copy()
        self.check(1e6)
        bar.set_postfix_str(f"loss {loss:.4g}", refresh=False)
        bar.update()

    def check(self, slack: float) -> None:
        """Refuses a last loss that is above the first by `slack` times its size."""
        first, last = self.losses[0], self.losses[-1]
        if not (math.isfinite(last) and last <= first + slack * (1 + abs(first))):
            raise DivergenceError(
                f"training diverged: the loss went from {first:.4g} to {last:.4g} by epoch"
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
    **unknown: Any,
) -> FitResult:
    """Minimises the model's loss on `data`, its inputs in order, with `adam`, `sgd` or `lbfgs`.

    A given `learning_rate` is constant; the default one suits the weights' scale and falls to 0.
    Training starts from `params`, or from `model.init` at the data's sizes and `sizes`. `train`
    names the parameters to change. The manual's page on training has the details.
    """
    refuse_unknown("option of fit", unknown, fit.__kwdefaults__ or ())
    if not isinstance(model, Model):
        raise ArgumentError(f"fit takes a Model first, got {type(model).__name__}.")
    optimizer = choose("optimizer", optimizer, ("adam", "sgd", "lbfgs"))
    backend = choose("backend", backend, ("numpy", "numba"))
    batch_size = whole_number("batch_size", batch_size, 1)
    if real_number("momentum", momentum) >= 1:
        raise ArgumentError(f"momentum must be below 1, got {momentum}.")
    if learning_rate is not None:
        learning_rate = real_number("learning_rate", learning_rate, positive=True)
    names = None if train is None else [train] if isinstance(train, str) else list(train)
    problem = Problem(model.system, data, params, sizes or {}, names, seed, backend)
    batches = -(-problem.count // batch_size)
    if epochs is None:
        epochs = LBFGS_ITERATIONS if optimizer == "lbfgs" else max(STEPS // batches, LEAST_EPOCHS)
    epochs = whole_number("epochs", epochs, 1)
    interrupted = False
    with np.errstate(all="ignore"), _bar(epochs, progress) as bar:
        record = _Record(problem)
        try:
            if optimizer == "lbfgs":
                _lbfgs(problem, epochs, record, bar)
            else:
                rule = (Adam if optimizer == "adam" else Momentum)(problem.flat, momentum)
                rate = learning_rate or _default_rate(problem, optimizer)
                random = generator(seed)
                for _ in range(epochs):
                    for gradient in problem.gradients(batch_size, random):
                        done = 0 if learning_rate else rule.steps / (epochs * batches)
                        rule.step(gradient, rate * (1 + math.cos(math.pi * done)) / 2)
                    record.add(problem.loss(), bar)
            record.check(1)
        except KeyboardInterrupt:
            interrupted = True
    loss, flat = record.best
    return FitResult(problem.params_at(flat), record.losses, loss, interrupted)


def _bar(epochs: int, progress: bool | None) -> Any:
    """By default it shows after two seconds, and only in a terminal or a notebook."""
    from tqdm import tqdm

    if progress is not None:
        return tqdm(total=epochs, unit="epoch", disable=not flag("progress", progress))
    in_notebook = "ipykernel" in sys.modules
    return tqdm(total=epochs, unit="epoch", delay=2, disable=False if in_notebook else None)


def _default_rate(problem: Problem, optimizer: str) -> float:
    """A small part of the smallest weight matrix's scale, so that no step swamps a layer."""
    matrices = [problem.params[name] for name in problem.trained if problem.params[name].ndim > 1]
    scales = [float(np.sqrt(np.mean(matrix**2))) for matrix in matrices if matrix.any()]
    rate = min(0.6, *scales) / 20 if scales else 0.01
    if optimizer == "adam":
        return rate
    return 3 * rate / (problem.count if problem.is_summed() else 1)


def _lbfgs(problem: Problem, iterations: int, record: _Record, bar: Any) -> None:
    from scipy.optimize import OptimizeResult, minimize

    def objective(flat: Array) -> tuple[float, Array]:
        problem.flat[:] = flat
        loss, gradient = problem.loss_and_gradient()
        return loss, gradient.astype(float)

    def after_iteration(intermediate_result: OptimizeResult) -> None:
        problem.flat[:] = intermediate_result.x
        record.add(float(intermediate_result.fun), bar)

    options = {"maxiter": iterations, "maxfun": 20 * iterations, "ftol": 1e-12, "gtol": 1e-8}
    start = problem.flat.astype(float)
    minimize(
        objective, start, jac=True, method="L-BFGS-B", callback=after_iteration, options=options
    )
