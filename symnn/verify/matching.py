"""Holds a user's function against a model's own, and says how its results are off."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..equations.atoms import BATCH
from ..equations.errors import ArgumentError
from .cases import Case
from .precise import Array
from .result import array_text
from .shrinking import declared_text

Results = Mapping[str, Array]
_FLOAT32 = 2.0**-23
_MOST_SHOWN = 400  # entries in a case that is printed


@dataclass(frozen=True)
class Signature:
    """How a model's function is called, and the names of its results."""

    params: Sequence[str]
    inputs: Sequence[str]
    upstream: str | None  # the array that is passed as upstream=
    results: Sequence[str]

    def call(self, function: Callable[..., Any], arrays: Mapping[str, Any]) -> Any:
        """What `function` returns for these arrays."""
        keywords = {"upstream": arrays[self.upstream]} if self.upstream else {}
        params = {name: arrays[name] for name in self.params}
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            return function(params, *(arrays[name] for name in self.inputs), **keywords)

    def named(self, returned: Any) -> Results:
        """What a function returned, as arrays by name."""
        if not isinstance(returned, Mapping):
            several = isinstance(returned, tuple | list) and len(returned) == len(self.results)
            returned = dict(zip(self.results, returned if several else [returned], strict=False))
        plain = (
            (name, x.detach().cpu() if hasattr(x, "detach") else x) for name, x in returned.items()
        )
        try:
            return {name: np.asarray(x, dtype=float) for name, x in plain if x is not None}
        except (TypeError, ValueError):
            raise ArgumentError(
                f"the function must return an array for each of {', '.join(self.results)}, as a"
                " dict or in that order, and nothing else."
            ) from None

    def source(self, case: Case) -> str:
        """Python that makes the arguments."""
        used = (*self.params, *self.inputs, *filter(None, [self.upstream]))
        if sum(case.arrays[name].size for name in used) > _MOST_SHOWN:
            return "The case is too large to print."
        text = {name: f"np.array({array_text(case.arrays[name])})" for name in used}
        lines = ["params = {", *(f'    "{name}": {text[name]},' for name in self.params), "}"]
        lines += [f"{name} = {text[name]}" for name in self.inputs]
        lines += [f"upstream = {text[self.upstream]}"] if self.upstream else []
        return "A case to paste:\n" + "\n".join(f"    {line}" for line in lines)


class Candidate:
    """A user's function. It is given the first kind of array that it accepts."""

    def __init__(self, function: Callable[..., Any], signature: Signature) -> None:
        self.function, self.signature = function, signature
        self._kinds = list(_array_kinds())

    def __call__(self, case: Case) -> Results:
        errors = []
        for kind in self._kinds:
            try:
                arrays = {name: kind(array) for name, array in case.arrays.items()}
                returned = self.signature.call(self.function, arrays)
            except Exception as error:
                errors.append(error)
            else:
                self._kinds = [kind]
                return self.signature.named(returned)
        for other in errors[1:]:
            errors[0].add_note(f"With another library's arrays: {other!r:.200}")
        raise errors[0]


def _array_kinds() -> Iterator[Callable[[Array], Any]]:
    """Ways to copy an array: for NumPy, and for the frameworks that the user has imported."""
    yield np.array
    if torch := sys.modules.get("torch"):
        for dtype in (torch.float64, torch.float32):
            for traced in (False, True):
                yield lambda a, dtype=dtype, traced=traced: (  # type: ignore[misc]
                    torch.tensor(a, dtype=dtype, requires_grad=traced)
                    if a.dtype == float
                    else torch.tensor(a)
                )
    if jax := sys.modules.get("jax"):
        yield jax.numpy.array


def first_fault(
    candidate: Candidate, reference: Callable[[Case], Results], cases: Iterable[Case], label: str
) -> str | None:
    """A report on the first case that shows a mistake, or else on the first that overflows.

    `label` is how a result is named, with {} for its key.
    """
    overflow, tested = None, False
    for case in cases:
        wanted = reference(case)
        if not wanted or not all((np.abs(array) < 1e30).all() for array in wanted.values()):
            continue
        got, tested = candidate(case), tested or not case.large
        source = candidate.signature.source(case)
        lost = [label.format(n) for n in wanted if n in got and not np.isfinite(got[n]).all()]
        if lost and (case.large or case.tolerance > 1e-3):
            overflow = overflow or (
                f"overflow on large inputs: {', '.join(lost)} came back as inf or NaN, where the"
                f" true value is finite. On ordinary inputs the function is right.\n{source}"
            )
        elif not case.large and (faults := _faults(got, wanted, reference, case)):
            # Rounding may put one entry on the other side of a kink. That does not recur nearby.
            nearby = (_beside(case, seed) for seed in (1, 2))
            if all(_faults(candidate(near), reference(near), reference, near) for near in nearby):
                lines = [f"{label.format(name)} {how}" for name, how in faults.items()]
                right = [label.format(name) for name in wanted if name not in faults]
                lines += [f"These match: {', '.join(right)}."] if right else []
                return "\n".join([*lines, source])
    return overflow if tested else "nothing was checked: no case meets the model's assumptions."


def _beside(case: Case, seed: int) -> Case:
    return case.jittered(1e-3, seed, free_only=True)


def _faults(
    got: Results, wanted: Results, reference: Callable[[Case], Results], case: Case
) -> dict[str, str]:
    """How each result is off by more than float32 arithmetic can explain."""
    shaken = [reference(case.jittered(_FLOAT32, seed)) for seed in (1, 2)]
    largest = max((np.abs(array).max(initial=0) for array in wanted.values()), default=0)
    # A result may be a small difference of terms near 1, as p - y is.
    floor = 8 * _FLOAT32 * max(largest, 1 if case.tolerance > 1e-4 or largest < 1e-9 else 0.1)
    faults = {}
    for name, right in wanted.items():
        sensitivity = max(
            np.nan_to_num(np.abs(other.get(name, right) - right)).max(initial=0) for other in shaken
        )
        allowed = case.tolerance * np.abs(right).max(initial=0) + 30 * sensitivity + floor
        if name not in got:
            faults[name] = (
                f"is missing: the function returned {', '.join(map(str, got)) or 'nothing'}."
            )
        elif not _close(got[name], right, allowed):
            others = {other: array for other, array in wanted.items() if other != name}
            faults[name] = _how(got[name], right, allowed, others, case, name)
    return faults


def _close(got: Array, right: Array, allowed: float) -> bool:
    """Whether the two are equal, where a vector may also be a row or a column."""
    if (
        got.shape != right.shape
        and right.ndim < 2
        and np.squeeze(got).shape == np.squeeze(right).shape
    ):
        got = got.reshape(right.shape)
    return got.shape == right.shape and bool((np.abs(got - right) <= allowed).all())


def _how(got: Array, right: Array, allowed: float, others: Results, case: Case, name: str) -> str:
    if got.ndim > 1 and _close(np.swapaxes(got, -1, -2), right, allowed):
        return f"is transposed: it has shape {got.shape}, and its transpose is right."
    if got.ndim > right.ndim and _close(got.sum(axis=0), right, allowed):
        return "has one term for each sample: it must be summed over them."
    for other, array in others.items():
        if _close(got, array, allowed):
            return f"holds the value that belongs to {other}."
    if np.squeeze(got).shape != np.squeeze(right).shape:
        return f"has shape {got.shape}, but should have shape {right.shape}."
    got = got.reshape(right.shape)
    if _close(-got, right, allowed):
        return "has the wrong sign."
    if right.any() and np.isfinite(ratio := float((got * right).sum() / (right * right).sum())):
        if ratio and _close(got / ratio, right, allowed):
            named = _factor(ratio, case.sizes)
            if named or np.count_nonzero(np.abs(right) > allowed) > 1:
                return f"is scaled by {named or f'{ratio:.6g}'}."
    with suppress(KeyError, ValueError):
        own = case.arrays[name].reshape(right.shape)
        ratio = float(((got - right) * own).sum() / (own * own).sum())
        if right.size > 2 and _close(got - ratio * own, right, allowed):
            return f"is off by {ratio:.4g} * {name}: check the penalty on the weights."
    worst = np.unravel_index(np.argmax(np.nan_to_num(np.abs(got - right), nan=np.inf)), right.shape)
    count = int((~(np.abs(got - right) <= allowed)).sum())
    where = f" in {count} of {right.size} entries, most at {list(map(int, worst))}" if worst else ""
    return f"differs{where}: got {got[worst]:.6g}, expected {right[worst]:.6g}."


def _factor(ratio: float, sizes: Mapping[str, int]) -> str | None:
    """The ratio in terms of the number of samples or of one size, if it is so simple."""
    names = {"N": (sizes[BATCH.name], ", the number of samples"), "2": (2, "")}
    names |= {
        f"the size {declared_text(name)}": (n, "")
        for name, n in sizes.items()
        if name != BATCH.name
    }
    guesses = [
        f"{'-' * (ratio < 0)}{form.format(name)}{meaning and f' (N = {size}{meaning})'}"
        for name, (size, meaning) in names.items()
        for form, value in (("{}", size), ("1/{}", 1 / size))
        if abs(abs(ratio) / value - 1) < 1e-4
    ]
    return " or ".join(guesses) or None
