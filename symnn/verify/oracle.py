"""A plain interpreter of index equations in high precision. It knows no rule of calculus.

A derivative is a difference. All the entries of a tensor are nudged in one pass, each at its own
place on a trailing *probe* axis whose place 0 is not nudged. Comparisons are decided at place 0,
so a difference never straddles a kink, and on one it follows the branch that the equations take.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import gmpy2
import numpy as np
from sympy import Expr

from ..equations.atoms import BATCH, Index, Tensor
from ..equations.nodes import Partial
from ..equations.program import Block, Program, blocks, dependents, needed, time_index
from ..equations.sizes import evaluate_size
from ..equations.traversal import tensors
from .interpreter import Interpreter, Trace
from .precise import NAN, Array, difference, indicator, precise


@dataclass
class Point:
    """Sizes by name, the batch's included, and an array for each given tensor."""

    sizes: Mapping[str, int]
    values: dict[Tensor, Array]
    variant: int = 0  # which smooth functions stand in for abstract ones
    _lengths: dict[Expr, int] = field(default_factory=dict, repr=False)

    def length(self, size: Expr) -> int:
        """A size, as a number."""
        if size not in self._lengths:
            self._lengths[size] = int(evaluate_size(size, self.sizes))
        return self._lengths[size]

    def shape(self, tensor: Tensor) -> tuple[int, ...]:
        """The shape of a tensor's array, the samples' axis included."""
        return tuple(map(self.length, tensor.axes))

    @property
    def samples(self) -> int:
        """How many samples there are."""
        return self.length(BATCH)


class Plan:
    """A program, with what every evaluation of it needs to know."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._moved: dict[Tensor, set[Tensor]] = {}

    @cached_property
    def blocks(self) -> dict[Tensor, Block]:
        """The block that computes each tensor, in order."""
        return {tensor: block for block in blocks(self.program) for tensor in block.tensors}

    def moved(self, tensor: Tensor) -> set[Tensor]:
        """What a nudge to `tensor` can change."""
        if tensor not in self._moved:
            self._moved[tensor] = dependents(self.program, [tensor])
        return self._moved[tensor]


class Oracle:
    """A program's values at one point, to about `bits` binary digits.

    Arrays hold `gmpy2.mpfr` numbers, with the samples first. Tensors that the program of `base`
    defines are taken from there, so that many claims can share one model's values.
    """

    def __init__(
        self, program: Program | Plan, point: Point, bits: int = 192, base: "Oracle | None" = None
    ) -> None:
        self.plan = program if isinstance(program, Plan) else Plan(program)
        self.point, self.bits, self.base = point, bits, base
        self.traces: dict[Tensor, Trace] = {}
        self.trace = Trace()  # of the expressions passed to `evaluate`
        self._frame = _Frame(self, None, {})

    def value(self, tensor: Tensor) -> Array:
        """All the entries of a tensor."""
        with self._frame.precision():
            return self._frame.read(tensor)

    def evaluate(self, expr: Expr, indices: Sequence[Index] = ()) -> Array:
        """`expr` at every value of `indices`. A `Partial` in it is the direct dependence alone."""
        with self._frame.precision():
            return self._frame.interpreter(self.trace).table(expr, indices)

    def forget(self, changed: Iterable[Tensor]) -> None:
        """Drops what was computed from these given tensors, after their values have changed."""
        for tensor in dependents(self.plan.program, changed):
            self._frame.values.pop(tensor, None)

    def history(self, results: Iterable[Tensor]) -> Trace:
        """All that happened in `evaluate`, and in computing `results` and what they need."""
        traces = self.traces if self.base is None else self.base.traces | self.traces
        used = (traces[t] for t in needed(self.plan.program, results) if t in traces)
        return Trace.merged([self.trace, *used])


class _Frame:
    """Values under some nudges. Each array has one trailing axis for each enclosing difference."""

    def __init__(
        self, oracle: Oracle, parent: "_Frame | None", nudges: dict[Tensor, Array]
    ) -> None:
        self.oracle, self.parent, self.nudges = oracle, parent, nudges
        self.point, self.bits = oracle.point, oracle.bits
        self.depth: int = 0 if parent is None else parent.depth + 1
        self.probes: tuple[int, ...] = ()
        self.moved: set[Tensor] = set()
        self.trace = Trace()
        self.values: dict[Tensor, Array] = {}

    def precision(self) -> Any:
        return gmpy2.context(precision=self.bits * (self.depth + 1))

    def interpreter(self, trace: Trace) -> Interpreter:
        return Interpreter(self, trace, self.depth)

    def read(self, tensor: Tensor) -> Array:
        """A tensor's array. What it needs is computed first, without recursion."""
        plan, stack = self.oracle.plan, [tensor]
        while stack:
            top = stack[-1]
            if top in self.values or self._fetch(top):
                stack.pop()
                continue
            block = plan.blocks[top]
            reads = (source for t in block.tensors for source in tensors(plan.program[t]))
            waiting = [s for s in reads if s not in self.values and s not in block.tensors]
            if waiting:
                stack += waiting
            else:
                self._compute(block)
        return self.values[tensor]

    def _fetch(self, tensor: Tensor) -> bool:
        """Takes a tensor from elsewhere, if this frame need not compute it."""
        base, defined = self.oracle.base, tensor in self.oracle.plan.program
        if self.parent is not None:
            if defined and tensor in self.moved:
                return False
            with self.parent.precision():
                value = self.parent.read(tensor)[..., None]
            self.values[tensor] = value + self.nudges[tensor] if tensor in self.moved else value
        elif base and (tensor in base.plan.program or tensor in self.point.values):
            self.values[tensor] = base.value(tensor)
        elif not defined:
            self.values[tensor] = precise(self.point.values[tensor])
        return tensor in self.values

    def _compute(self, block: Block) -> None:
        trace = self.trace
        if self.parent is None:
            trace = self.oracle.traces[block.tensors[0]] = Trace()
        if not block.step:
            self.values[block.tensors[0]] = self._equation(block.tensors[0], trace, {})
            return
        for tensor in block.tensors:
            self.values[tensor] = np.full(self.point.shape(tensor) + self.probes, NAN)
        try:
            for time in range(self.point.length(time_index(block.tensors[0]).size))[:: block.step]:
                for tensor in block.tensors:
                    now = self._equation(tensor, trace, {time_index(tensor): time})
                    self.values[tensor][_at_time(tensor, time)] = now
        except BaseException:
            for tensor in block.tensors:  # never keep half a recurrence
                del self.values[tensor]
            raise

    def _equation(self, tensor: Tensor, trace: Trace, fixed: Mapping[Index, int]) -> Array:
        body = self.oracle.plan.program[tensor]
        interpreter = self.interpreter(trace)
        interpreter.total = isinstance(body, Partial)
        value = interpreter.table(body, tensor.indices, fixed)
        if tensor not in self.nudges:
            return value
        nudge = self.nudges[tensor]
        return value + (nudge[_at_time(tensor, *fixed.values())] if fixed else nudge)

    def jacobian(self, of: Tensor, wrt: Tensor, total: bool, trace: Trace) -> Array:
        """The response of each entry of `of` to each of `wrt`, with the axes of `of` first."""
        shape = self.point.shape(wrt)
        count = math.prod(shape)
        trace.spend(count * count // 8, self.bits)
        step = gmpy2.exp2(-self.bits)
        places = np.eye(count, count + 1, 1, dtype=bool).reshape(*shape, *[1] * self.depth, -1)
        nudge = np.where(places, np.asarray(step, dtype=object), indicator(False))
        inner = _Frame(self.oracle, self, {t: n[..., None] for t, n in self.nudges.items()})
        inner.probes, inner.trace = (*self.probes, count + 1), trace
        program, before = self.oracle.plan.program, self.read(wrt)
        with inner.precision():
            if total:
                inner.moved = self.oracle.plan.moved(wrt)
                earlier = inner.nudges.get(wrt, 0) if wrt in program else 0
                inner.nudges[wrt] = nudge + earlier
                after = inner.read(of)
            else:
                inner.values[wrt] = before[..., None] + nudge
                after = inner.interpreter(trace).table(program[of], of.indices)
            after = np.broadcast_to(after, (*after.shape[:-1], count + 1))
            slopes = difference(after[..., 1:], after[..., :1]) / step
        slopes = np.moveaxis(slopes, -1, len(of.axes))
        return slopes.reshape(self.point.shape(of) + shape + slopes.shape[len(of.axes) + 1 :])


def _at_time(tensor: Tensor, time: int) -> tuple[slice, ...]:
    return (*[slice(None)] * tensor.per_sample, slice(time, time + 1))


def floats(array: Array) -> Array:
    """The nearest float64 array."""
    return np.asarray(array, dtype=object).astype(float)
