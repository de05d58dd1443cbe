"""Checks what labels and indices hold, at every call, and turns a model's classes into labels.

A standalone module gets a copy of this, so it depends on NumPy alone.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..equations.errors import ArgumentError
from .signature import Arrays, Slot

_LISTED = 10  # classes in a message


def positions(library: Arrays, slot: Slot, count: int, floats: bool, array: Any) -> Any:
    """An array of labels or indices as integers, which must run from 0 to `count - 1`."""
    ends = library.extremes(array)
    if ends is None:  # under jit nothing can be raised: a bad entry becomes -1, and results NaN
        whole = library.integers(array)
        return (whole + 1) * ((whole == array) & (whole >= 0) & (whole < count)) - 1
    if 0 <= ends[0] and ends[1] < count:
        whole = library.integers(array)
        if not floats or (whole == array).all():
            return whole
    if slot.classes:
        raise _not_a_class(slot, np.array(array.tolist()))
    low, high = map(float, ends)
    what = "indices" if slot.indexes else "labels"
    if floats and (array != array.round()).any():
        raise ArgumentError(
            f"{slot.name} has shape {tuple(array.shape)}, so it must hold integer {what}, but some"
            f" entries are not whole numbers (they run from {low:g} to {high:g})."
        )
    hint = f" They look 1-based: pass {slot.name} - 1." if low >= 1 and high == count else ""
    if (low, high, count) == (-1, 1, 2):
        hint = f" For labels of -1 and 1, pass {slot.name} > 0."
    raise ArgumentError(
        f"{slot.name} holds {what} from {low:.0f} to {high:.0f}, which is out of range: they must"
        f" run from 0 to {count - 1}.{hint}"
    )


def two_classes(library: Arrays, slot: Slot, array: Any) -> Any:
    """The targets of one output. They may be soft, but whole numbers are labels: 0 or 1."""
    ends = library.extremes(array)
    if ends and (ends[0] < 0 or ends[1] > 1) and (slot.classes or (array == array.round()).all()):
        positions(library, slot, 2, True, array)
    return array


def from_classes(classes: Sequence[Any], array: Any) -> Any:
    """Each number's place among `classes`; unchanged unless all of them are classes."""
    places = _places(classes, array)
    known = (places >= 0).all()
    return known * places + ~known * array  # with no branch, for jit


def from_names(slot: Slot, array: Any) -> Any:
    """Each name's place among the slot's classes."""
    places = np.asarray(_places(slot.classes, array))
    if (places < 0).any():
        raise _not_a_class(slot, array)
    return places


def _places(classes: Sequence[Any], array: Any) -> Any:
    """-1 where an entry is no class."""
    return sum((place + 1) * (array == value) for place, value in enumerate(classes)) - 1


def _not_a_class(slot: Slot, array: Any) -> Exception:
    stray = next((value for value in array.ravel().tolist() if value not in slot.classes), None)
    listed = ", ".join(map(repr, slot.classes[:_LISTED])) + ", ..." * (len(slot.classes) > _LISTED)
    return ArgumentError(
        f"{slot.name} holds {stray!r}, which is not among the model's classes ({listed}). Pass"
        " targets as predict gives them."
    )
