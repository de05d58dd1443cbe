"""Finds the range of each index from the subscripts in which it is used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sympy
from sympy import Expr

from .atoms import Index
from .errors import ShapeError
from .nodes import ONE, ZERO
from .scope import Scope
from .sizes import affine, at_most


@dataclass(frozen=True)
class Use:
    """A subscript on an axis of size `axis`, under conditions that test the `guarded` indices."""

    subscript: Expr
    axis: Expr
    guarded: frozenset[Index]
    text: str  # the whole access
    item: str  # the access and the axis, which tell this subscript from others


@dataclass(frozen=True)
class Range:
    """`start <= index < stop`. If `padded`, reads that it takes outside an array give 0.

    `kept_inside` are the texts of the subscripts that this range was chosen to keep inside.
    """

    start: Expr
    stop: Expr
    padded: bool = False
    kept_inside: frozenset[str] = frozenset()


class Ranges:
    """The largest range of each index for which every subscript stays inside its axis.

    `names` lists the indices, outermost first. `stated` are ranges written as `k < 3`. `pinned`
    are those that a claim's left side sets: they are never narrowed, but must match other axes.
    """

    def __init__(
        self,
        scope: Scope,
        names: Mapping[Index, str],
        uses: Sequence[Use],
        stated: Mapping[Index, Expr],
        pinned: frozenset[Index],
    ) -> None:
        self.scope, self.names, self.pinned = scope, names, pinned
        self.found = {index: Range(ZERO, stop, padded=True) for index, stop in stated.items()}
        self.open: set[Index] = set()
        self.plain = {index: [use for use in uses if use.subscript == index] for index in names}
        self.owned: dict[Index, list[Use]] = {index: [] for index in names}
        shifted = [use for use in uses if not isinstance(use.subscript, Index)]
        alone = {next(iter(_strides(use))) for use in uses if len(_strides(use)) == 1}
        fixed = pinned | set(stated)
        for use in shifted:
            candidates = [index for index in names if index in _strides(use) and index not in fixed]
            if not candidates:
                continue
            owner = min(candidates, key=lambda i: (i in alone, not self._runs_along(i, use.axis)))
            padded = owner in use.guarded or not fixed.isdisjoint(_strides(use))
            if not (padded and self.plain[owner]):
                self.owned[owner].append(use)

    def _runs_along(self, index: Index, axis: Expr) -> bool:
        return any(use.axis == axis for use in self.plain[index])

    def __getitem__(self, index: Index) -> Range:
        if index not in self.found:
            name = self.names[index]
            if index in self.open or not (self.plain[index] or self.owned[index]):
                raise ShapeError(
                    f"nothing fixes the range of the index {name}."
                    f" Use it alone as a subscript, or state its range, as in {name} < 3."
                )
            self.open.add(index)
            self.found[index] = self._largest(index)
        return self.found[index]

    def _largest(self, index: Index) -> Range:
        shifted = self.owned[index]
        start, stops = ZERO, []
        for use in shifted:
            low, stop = self._allowed(index, use)
            if not at_most(low, start) and not at_most(start, low):
                raise ShapeError(f"cannot tell where the index {self.names[index]} starts.")
            start = start if at_most(low, start) else low
            stops.append((stop, use, True))
        axes = {use.axis for use in shifted}
        stops += [(use.axis, use, use.axis in axes) for use in self.plain[index]]
        if shifted:
            self.scope.derived_integers.update(
                s for s, _, narrows in stops if narrows and s.is_Integer
            )
        stop, first, _ = stops[0]
        for other, use, narrows in stops[1:]:
            if narrows and (at_most(stop, other) or at_most(other, stop)):
                stop = stop if at_most(stop, other) else other
            elif (met := self.scope.meet(stop, other, f"{first.text} and {use.text}")) is not None:
                stop = met
            else:
                raise ShapeError(
                    f"the index {self.names[index]} runs over {stop} in {first.text},"
                    f" but over {other} in {use.text}. Check the order of the subscripts."
                )
        if shifted:
            reason = f"{first.text} has no valid range (is the kernel larger than its input?)"
            self.scope.require_at_most(ONE, sympy.expand_mul(stop - start), reason)
            if (stop - start).is_Integer:
                self.scope.derived_integers.add(stop - start)
        return Range(start, stop, index in self.pinned, frozenset(use.item for use in shifted))

    def _allowed(self, index: Index, use: Use) -> tuple[Expr, Expr]:
        """The start and stop of `index` that keep one subscript inside its axis."""
        strides = _strides(use)
        low = high = sympy.expand_mul(use.subscript - sum(i * s for i, s in strides.items()))
        for other, stride in strides.items():
            if other != index:
                ends = (stride * self[other].start, stride * (self[other].stop - 1))
                least, greatest = reversed(ends) if stride.is_negative else ends
                low, high = low + least, high + greatest
        below, above = low, use.axis - 1 - high  # the room on each side when the index is 0
        stride = strides[index]
        if stride.is_negative:
            below, above, stride = above, below, -stride
        return -_steps(below, stride), _steps(above, stride) + 1


def _steps(room: Expr, stride: Expr) -> Expr:
    return sympy.floor(sympy.expand_mul(room / stride))


def _strides(use: Use) -> dict[Index, Expr]:
    form = affine(use.subscript)
    return form[0] if form else {}
