"""A worked example: one sample's numbers through both passes and one update."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sympy import Expr

from ..calculus.scalar import write_out_primes
from ..equations import syntax as s
from ..equations.atoms import BATCH, SAMPLE, Tensor, gradient_of
from ..equations.binders import substitute
from ..equations.errors import ArgumentError, SymnnError, suggestion
from ..equations.nodes import Apply
from ..equations.program import blocks
from ..equations.sizes import evaluate_size
from ..equations.system import OBJECTIVE, Assumption
from ..equations.traversal import tensors
from ..numeric.evaluation import checked, evaluate
from .document import Block, Heading, Math, Paragraph
from .gradients import kept, update
from .grids import grid
from .layers import Equation
from .measure import width
from .typesetter import Typesetter

Array = NDArray[np.float64]
DIGITS = 6
_RATE = 0.1
_SETTINGS = ("learning_rate", "train")


def number(value: float) -> str:
    """`value`, rounded for print."""
    mantissa, _, exponent = f"{value + 0.0:.{DIGITS}g}".partition("e")
    if math.isinf(value):
        return mantissa.replace("inf", r"\infty")
    return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa


def array(values: Array, room: float) -> str:
    """A number, vector or matrix, with dots in place of what does not fit."""
    if values.ndim == 0:
        return number(float(values))
    for most in (6, 4, 3, 2):
        limits = (6, most)[: values.ndim]
        axes = [
            [*range(n)] if n <= limit else [*range(limit - 1 - (limit > 2)), None, n - 1]
            for n, limit in zip(values.shape, limits, strict=True)
        ]
        latex = grid(axes, lambda *place: number(values[place]))
        if width(latex) <= room:
            break
    return latex


def _is_small(values: Array) -> bool:
    """Whether every entry can be shown."""
    return values.ndim <= 2 and max(values.shape, default=1) <= 6


class _Example:
    def __init__(self, page: Typesetter, given: Mapping[str, Any]) -> None:
        self.page, system = page, page.system
        self.inputs = [*system.inputs, *filter(None, [system.upstream])]
        settings = _settings(page, given)
        self.rate = _rate(settings.get("learning_rate", _RATE))
        self.trained = _trained(system.params, settings.get("train"))
        self.gradients = kept(page)
        gaps = dict(map(_gap, system.assumptions))
        program = {**page.derivation.forward, **self.gradients, **gaps}
        for call in (call for body in program.values() for call in body.atoms(Apply)):
            if call.function.name in system.spec.functions:
                raise ArgumentError(f"{call.function.name} is abstract, so it has no numbers.")
        program = {tensor: write_out_primes(body) for tensor, body in program.items()}
        arrays, sizes = checked(system, given)
        if sizes[BATCH.name] > 1:
            raise ArgumentError(f"expected one sample, but the inputs hold {sizes[BATCH.name]}.")
        if system.upstream is not None:
            arrays[system.upstream] = _upstream(system.upstream, given["upstream"], sizes)
        results = dict(zip(program, evaluate(program, arrays, list(program), sizes), strict=True))
        self.values = {
            t: np.asarray(x[0] if t.per_sample else x) for t, x in (arrays | results).items()
        }
        for tensor in (t for t, values in self.values.items() if np.isnan(values).any()):
            raise ArgumentError(f"{tensor.name} is not a number at these values.")
        for assumption, gap in zip(system.assumptions, gaps, strict=True):
            if not _holds(assumption.op, self.values[gap]):
                raise ArgumentError(f"the values break the model's assumption {assumption}.")
        self.moved = {
            t: np.asarray(self.values[t] - self.rate * self.values.get(gradient_of(t), 0.0))
            for t in self.trained
        }
        (self.after,) = evaluate(program, arrays | self.moved, [OBJECTIVE], sizes)

    def value(self, tensor: Tensor) -> str | None:
        values = self.values[tensor]
        return array(values, self.page.room - 9) if values.ndim <= 2 else None

    def worked(self, tensor: Tensor, formula: Equation, statement: s.Statement | None) -> Equation:
        """The formula, the formula with the numbers in it if they fit, and its value."""
        rights = list(formula.rights)
        if statement is not None and (filled := self.filled(tensor, statement)):
            rights.append(filled)
        rights += filter(None, [self.value(tensor)])
        return self.packed(formula, rights)

    def packed(self, formula: Equation, rights: Sequence[str]) -> Equation:
        """`formula` with these right sides, as many on a line as fit."""
        lines: list[str] = []
        for right in dict.fromkeys(rights):
            if lines and width(f"{formula.left} = {lines[-1]} = {right}") <= self.page.room:
                lines[-1] += f" = {right}"
            else:
                lines.append(right)
        return replace(formula, rights=tuple(lines))

    def filled(self, tensor: Tensor, statement: s.Statement) -> str | None:
        program = self.gradients if tensor in self.gradients else self.page.system.program
        read = tensors(program[tensor])
        if any(isinstance(node, s.Subscript) for side in statement.sides for node in s.walk(side)):
            return None
        if not all(_is_small(self.values[t]) for t in read):
            return None
        shown = {t: array(self.values[t], math.inf) for t in read}
        for source in (t for t in read if not t.shape):
            shown[source] = rf"\left({shown[source]}\right)"
        latex = self.page.substituted(statement.sides[1], shown)
        return latex if self.page.fits(Equation("", (latex,))) else None

    def blocks(self) -> Iterator[Block]:
        page, say, system = self.page, self.page.say, self.page.system
        yield Heading(1, say("example.heading"))
        yield Paragraph(say("example.given", digits=DIGITS))
        given = [(t, self.value(t)) for t in (*self.inputs, *system.params)]
        yield from self.displays([Equation(page.symbol(t), (v,)) for t, v in given if v])
        yield Paragraph(say("example.forward"))
        for tensor in map(system.tensor, system.definitions):
            *parts, formula = page.forward(tensor, "matrix")
            yield from self.steps(
                tensor, formula, None if parts else system.definitions[tensor.name]
            )
        yield Paragraph(say("example.backward"))
        for gradient in (g for block in blocks(self.gradients) for g in block.tensors):
            *parts, formula = page.result(gradient)
            statement = page.statement(gradient, [self.gradients[gradient]], "matrix")
            yield from self.steps(gradient, formula, None if parts else statement)
        if system.params:
            yield Paragraph(
                say("example.update", rate=Math(f"{page.learning_rate} = {number(self.rate)}"))
            )
            yield from (page.display([self.updated(tensor)]) for tensor in self.trained)
        if fixed := [tensor for tensor in system.params if tensor not in self.trained]:
            yield Paragraph(say("example.fixed", fixed=page.listed(fixed)))
        if system.params and system.loss:
            before, after = (Math(number(float(x))) for x in (self.values[OBJECTIVE], self.after))
            yield Paragraph(say("example.outcome", before=before, after=after))

    def steps(
        self, tensor: Tensor, formula: Equation, statement: s.Statement | None
    ) -> Iterator[Block]:
        whole = self.page.symbol(tensor)
        if formula.left == whole:
            yield self.page.display([self.worked(tensor, formula, statement)])
        elif value := self.value(tensor):
            yield self.page.display([formula, Equation(whole, (value,))])

    def updated(self, tensor: Tensor) -> Equation:
        equation, values = update(self.page, tensor), self.moved[tensor]
        if values.ndim > 2:
            return equation
        formula, rights = Equation(equation.rights[0], ()), [array(values, self.page.room - 9)]
        if _is_small(values) and (gradient := gradient_of(tensor)) in self.values:
            old, slope = (array(self.values[t], math.inf) for t in (tensor, gradient))
            slope = slope if tensor.shape else rf"\left({slope}\right)"
            filled = f"{old} - {number(self.rate)} {slope}"
            rights[:0] = [filled] * self.page.fits(replace(formula, rights=(filled,)))
        return self.packed(formula, rights)

    def displays(self, equations: Sequence[Equation]) -> Iterator[Block]:
        """Short equations side by side."""
        lines: list[Equation] = []
        for equation in equations:
            if lines:
                last = lines[-1]
                joined = rf"{last.rights[0]}, \quad {equation.left} = {equation.rights[0]}"
                if width(f"{last.left} = {joined}") <= self.page.room:
                    lines[-1] = Equation(last.left, (joined,))
                    continue
            lines.append(equation)
        return (self.page.display([line]) for line in lines)


def example_section(page: Typesetter, given: object) -> Iterator[Block]:
    """The section's blocks. `given` maps names to one sample's inputs and the parameters."""
    try:
        if not isinstance(given, Mapping):
            raise ArgumentError(f"expected a dict of arrays by name, got {given!r:.80}.")
        return _Example(page, given).blocks()
    except SymnnError as error:
        raise type(error)(f"example: {error.reason}") from None


def _settings(page: Typesetter, given: Mapping[str, Any]) -> dict[str, Any]:
    """What `given` holds besides the arrays, once every name is known."""
    system = page.system
    wanted = [tensor.name for tensor in (*system.inputs, *system.params)]
    wanted += ["upstream"] * (system.loss is None)
    for name in (name for name in given if name not in (*wanted, *_SETTINGS)):
        mend = suggestion(name, (*wanted, *_SETTINGS))
        raise ArgumentError(f"{name!r} is no input or parameter of the model.{mend}")
    if missing := [name for name in wanted if name not in given]:
        raise ArgumentError(f"values are missing for {', '.join(missing[:10])}.")
    return {name: value for name, value in given.items() if name not in wanted}


def _trained(params: Sequence[Tensor], names: object) -> list[Tensor]:
    known = [tensor.name for tensor in params]
    if names is None:
        return list(params)
    if not isinstance(names, list | tuple) or not names or any(str(x) not in known for x in names):
        raise ArgumentError(f"train must list some of {', '.join(known[:10])}, got {names!r:.80}.")
    return [tensor for tensor in params if tensor.name in names]


def _rate(rate: object) -> float:
    if isinstance(rate, bool) or not isinstance(rate, Real) or not 0 < float(rate) < math.inf:
        raise ArgumentError(f"learning_rate must be a positive number, got {rate!r:.80}.")
    return float(rate)


def _upstream(tensor: Tensor, values: Any, sizes: Mapping[str, int]) -> Array:
    shape = tuple(int(evaluate_size(size, sizes)) for size in tensor.shape)
    with suppress(TypeError, ValueError):
        if (found := np.asarray(values, dtype=float)).shape == shape:
            return found[None] if tensor.per_sample else found
    raise ArgumentError(f"upstream must be numbers in the output's shape, {shape}.")


def _gap(assumption: Assumption) -> tuple[Tensor, Expr]:
    """The equation of the left side minus the right."""
    body = assumption.left - assumption.right
    shape = (index.size for index in assumption.indices)
    gap = Tensor(f"({assumption})", shape, per_sample=body.has(SAMPLE))
    own = gap.indices[gap.per_sample :]
    return gap, substitute(body, dict(zip(assumption.indices, own, strict=True)))


def _holds(op: str, gap: Array) -> bool:
    sign = np.where(np.abs(gap) < 1e-9, 0, np.sign(gap))
    allowed = {"==": [0], "!=": [-1, 1], "<": [-1], "<=": [-1, 0], ">": [1], ">=": [0, 1]}
    return bool(np.isin(sign, allowed[op]).all())
