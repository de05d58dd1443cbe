"""Checks a call's arrays against the model's declarations, and reads the named sizes from them.

A standalone module gets a copy of this, so it depends on NumPy alone.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..equations.errors import LimitError, ShapeError

Shape = tuple[int, ...]
LARGEST_SIZE = 1 << 40


class Formula(NamedTuple):
    """A size that is computed from the named ones, such as `H + 1`."""

    text: str
    names: tuple[str, ...]
    value: Callable[..., int]

    def __str__(self) -> str:
        return self.text


Size = int | str | Formula


class Slot(NamedTuple):
    """An array of the model. `shape` is that of one sample."""

    name: str
    shape: tuple[Size, ...]
    per_sample: bool = False
    labels: str | None = None  # the kind of integer labels that may come in its place
    indexes: tuple[Size, ...] = ()  # the sizes of the axes that its integers are positions on
    classes: tuple[Any, ...] = ()  # what its labels stand for, unless that is themselves


class Condition(NamedTuple):
    """`left == right` or `left <= right`, which the equations need of the sizes."""

    left: Size
    op: str
    right: Size
    reason: str
    is_limit: bool = False


class Sizes:
    """The named sizes that are known so far, and the array that each was read from."""

    def __init__(self) -> None:
        self.known: dict[str, int] = {}
        self.origins: dict[str, str] = {}

    def of(self, size: Size) -> int | None:
        if not isinstance(size, Formula):
            return size if isinstance(size, int) else self.known.get(size)
        values = [self.known.get(name) for name in size.names]
        return None if None in values else size.value(*values)

    def learn(self, size: Size, length: int, origin: str) -> bool:
        """Solves `size == length` if it has one unknown; says whether it did."""
        unknown = [name for name in _names(size) if name not in self.known]
        if len(unknown) != 1:
            return False
        (name,) = unknown

        def gap(value: int) -> int:
            self.known[name] = value
            return (self.of(size) or 0) - length

        low = high = length if size == name else 1
        start = gap(low)
        while 0 < start * gap(high) <= start**2 and high < LARGEST_SIZE:
            high *= 2
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if start * gap(middle) > 0 else (low, middle)
        if gap(low):
            del self.known[name]
            return False
        self.origins[name] = origin
        return True

    def note(self, sizes: Sequence[Size]) -> str:
        """Where the named sizes in these came from."""
        names = dict.fromkeys(name for size in sizes for name in _names(size) if name in self.known)
        return ", ".join(f"{name} = {self.known[name]} from {self.origins[name]}" for name in names)


def _names(size: Size) -> tuple[str, ...]:
    return size.names if isinstance(size, Formula) else (size,) if isinstance(size, str) else ()


def _text(shape: Sequence[Any]) -> str:
    return f"({', '.join(map(str, shape))}{',' * (len(shape) == 1)})"


class Fit(NamedTuple):
    """How the arrays of a call are read."""

    sizes: Sizes
    samples: int | None  # None where one came without an axis for them
    shapes: list[Shape]  # of each array for the kernel, the samples' axis included
    labelled: list[bool]  # whether each holds labels


def fit(
    slots: Sequence[Slot], shapes: Sequence[Shape], kinds: str, conditions: Sequence[Condition]
) -> Fit:
    """Reads arrays of these shapes and kinds as `slots`, or says why they cannot be."""
    for slot, shape in zip(slots, shapes, strict=True):
        if 0 in shape:
            what = "the batch is empty" if slot.per_sample and not shape[0] else "it is empty"
            raise ShapeError(
                f"{slot.name} has shape {shape}: {what}. Every size must be 1 or more."
            )
    failures = []
    for batched in _readings(slots, shapes):
        try:
            found = _fit(slots, shapes, kinds, batched)
            _check(found.sizes, conditions)
            return found
        except ShapeError as error:
            failures.append(error)
    raise failures[0]


def _readings(slots: Sequence[Slot], shapes: Sequence[Shape]) -> list[bool]:
    """Whether the inputs have an axis of samples. A vector may be samples of one number each."""
    pairs = [(slot, shape) for slot, shape in zip(slots, shapes, strict=True) if slot.per_sample]
    if not pairs:
        return [False]
    slot, shape = min(pairs, key=lambda pair: (pair[0].labels is not None, not pair[0].shape))
    if len(shape) == len(slot.shape) == 1 or (slot.labels and len(shape) == len(slot.shape)):
        return [False, True]
    return [len(shape) > len(slot.shape)]


def _fit(slots: Sequence[Slot], shapes: Sequence[Shape], kinds: str, batched: bool) -> Fit:
    sizes = Sizes()
    count, counted = None, ""
    own: list[Shape] = []
    for slot, shape in zip(slots, shapes, strict=True):
        if slot.per_sample and batched:
            if not shape or (count is not None and shape[0] != count):
                raise ShapeError(_miscount(slot, shape, counted, count))
            count, counted, shape = shape[0], counted or slot.name, shape[1:]
        own.append(shape if slot.per_sample else _as_declared(slot, shape))
    # Arrays that may be labels, or lack a last axis of 1, are heard after all the others.
    doubtful = [_is_doubtful(slot, shape) for slot, shape in zip(slots, own, strict=True)]
    _learn(sizes, [(s, shape) for s, shape, d in zip(slots, own, doubtful, strict=True) if not d])
    labelled = [False] * len(slots)
    for place in (place for place, doubt in enumerate(doubtful) if doubt):
        own[place], labelled[place] = _settled(slots[place], own[place], kinds[place], sizes)
        _learn(sizes, [(slots[place], own[place])])
    for slot, shape, given, labels in zip(slots, own, shapes, labelled, strict=True):
        wanted = tuple(map(sizes.of, slot.shape))
        if shape != wanted[: len(wanted) - labels] or None in wanted:
            raise ShapeError(_mismatch(slot, given, sizes, count, slots, own))
    full = [(count or 1, *s) if slot.per_sample else s for slot, s in zip(slots, own, strict=True)]
    return Fit(sizes, count, full, labelled)


def _as_declared(slot: Slot, shape: Shape) -> Shape:
    """A shared vector or scalar may come as a matrix, as MATLAB's files hold them."""
    if len(slot.shape) < 2 and len(shape) <= 2 and math.prod(shape) == max(shape, default=1):
        if slot.shape or math.prod(shape) == 1:
            return (math.prod(shape),) * len(slot.shape)
    return shape


def _is_doubtful(slot: Slot, shape: Shape) -> bool:
    missing = len(slot.shape) - len(shape)
    column = shape[-1:] == (1,) and (missing == -1 or (missing == 0 and slot.labels is not None))
    return slot.per_sample and (missing == 1 or column)


def _settled(slot: Slot, shape: Shape, kind: str, sizes: Sizes) -> tuple[Shape, bool]:
    """The shape that a doubtful array is meant to have, and whether it holds labels."""
    if len(shape) > len(slot.shape):
        return shape[:-1] if not slot.shape else shape, False
    front, last = shape[: len(slot.shape) - 1], sizes.of(slot.shape[-1])
    # For one output, labels and values look alike. Only two ranks make them the same thing.
    if slot.labels and (last != 1 or (slot.labels == "rank" and kind in "iu")):
        return front, True
    return (*front, 1) if last == 1 or (last is None and not front) else shape, False


def _learn(sizes: Sizes, arrays: Sequence[tuple[Slot, Shape]]) -> None:
    """Reads plain names first, then solves formulas for what is still unknown."""
    axes = [
        (size, length, slot.name)
        for slot, shape in arrays
        if len(shape) == len(slot.shape) or (slot.labels and len(shape) < len(slot.shape))
        for size, length in zip(slot.shape, shape, strict=False)
    ]
    axes.sort(key=lambda axis: isinstance(axis[0], Formula))
    while [axis for axis in axes if sizes.learn(*axis)]:
        pass


def _check(sizes: Sizes, conditions: Sequence[Condition]) -> None:
    for left, op, right, reason, is_limit in conditions:
        first, second = sizes.of(left), sizes.of(right)
        if first is None or second is None or (first == second if op == "==" else first <= second):
            continue
        note = sizes.note([left, right])
        if is_limit:
            raise LimitError(f"{reason}. Here that is {first:,}, as {note}.")
        relation = "equal" if op == "==" else "be at most"
        needs = f"{left} must {relation} {right}"
        raise ShapeError(f"{reason}: {needs}, but they are {first} and {second}, as {note}.")


def _miscount(slot: Slot, shape: Shape, other: str, count: int | None) -> str:
    turned = len(shape) == 2 and shape[1] == count
    return (
        f"{slot.name} has shape {shape}, but {other or 'another input'} has {count or 'several'}"
        f" sample(s). Give every input the same first axis of samples: {_text(['N', *slot.shape])}."
    ) + f" If its columns are the samples, pass {slot.name}.T." * turned


def _mismatch(
    slot: Slot, given: Shape, sizes: Sizes, count: int | None, slots: Sequence[Slot], own: Any
) -> str:
    values = [sizes.of(size) or size for size in slot.shape]
    wanted = _text(slot.shape) + (f" = {_text(values)}" if values != list(slot.shape) else "")
    first = next((other for other in slots if other.per_sample), slot)
    if slot.per_sample and slot is first:
        wanted += " for one sample, or that after an axis of samples"
    elif slot.per_sample and count is None:
        wanted += f", since {first.name} is one sample"
    elif slot.per_sample:
        wanted += f" for each of the {count} sample(s) in {first.name}: {_text([count, *values])}"
    note = sizes.note(slot.shape)
    reason = f"{slot.name} has shape {given}, but must have shape {wanted}"
    reason += f" ({note})." if note else "."
    for place, (other, shape) in enumerate(zip(slots, own, strict=True)):
        turned = [*own[:place], shape[::-1], *own[place + 1 :]]
        if len(shape) == 2 and not other.per_sample and _agree(slots, turned):
            return f"{reason} {other.name} looks transposed: pass {other.name}.T."
    if slot.per_sample and slot is first and len(given) == 2 and [given[0]] == values:
        return f"{reason} If its columns are the samples, pass {slot.name}.T."
    unknown = [name for size in slot.shape for name in _names(size) if name not in sizes.known]
    if unknown and len(given) - bool(count and slot.per_sample) <= len(slot.shape):
        return f"{reason} The arrays give no value for {' and '.join(unknown)}."
    return reason


def _agree(slots: Sequence[Slot], shapes: Sequence[Shape]) -> bool:
    sizes, pairs = Sizes(), list(zip(slots, shapes, strict=True))
    _learn(sizes, pairs)
    return all(
        shape == tuple(map(sizes.of, slot.shape))[: len(shape) if slot.labels else None]
        for slot, shape in pairs
    )


class Arrays:
    """What the checks need from an array library. This is NumPy's; other back ends extend it."""

    def asarray(self, value: Any) -> Any:
        return np.asarray(value)

    def kind(self, array: Any) -> str:
        """NumPy's letter for the array's type: f, i, u, b, ..."""
        return str(array.dtype.kind)

    def float_type(self, arrays: Sequence[Any]) -> Any:
        """The type that these arrays of floats promote to."""
        return np.result_type(*{array.dtype for array in arrays} or [np.float64]).newbyteorder("=")

    def working_type(self, dtype: Any) -> Any:
        """The type in which results of this type are computed."""
        return np.promote_types(dtype, np.float32)

    def cast(self, array: Any, dtype: Any) -> Any:
        return np.asarray(array, dtype)

    def integers(self, array: Any) -> Any:
        return array.astype(np.int64, copy=False)

    def extremes(self, array: Any) -> tuple[Any, Any] | None:
        """The least and greatest entry; None if they cannot be seen, as under a tracing jit."""
        flat = array.ravel()
        return flat[flat.argmin()], flat[flat.argmax()]
