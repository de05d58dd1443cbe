"""Turns a derivation's index equations into displays that fit the line."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

from sympy import Expr

from ..calculus.derivation import Derivation
from ..equations import syntax as s
from ..equations.atoms import Tensor, gradient_of, total_gradient_of
from ..equations.program import needed, readers
from ..equations.system import OBJECTIVE
from ..equations.traversal import tensors
from ..notation.forms.builder import tensor_node
from ..notation.latex import Printer
from ..notation.matrix_form import Writer
from .document import Display, Math, Row, Text
from .layers import Equation, elided, split_name, with_layer_sums
from .measure import width
from .parts import LongSizes, name_monomial_counts, node_count, with_parts, without_guards
from .prose import Prose
from .splitting import split

# Entry by entry, these are harder to read than their names.
_REARRANGING = ("monomials", "flatten", "reshape", "concat", "pad")
_LEFT = 7.0  # the room, in ems, that a display keeps for its left sides


class Typesetter:
    """One document's printer and sentences. `room` is the width of a line in ems."""

    def __init__(
        self,
        derivation: Derivation,
        say: Prose,
        room: float,
        unicode: bool,
        symbols: Mapping[str, str] | None = None,
    ) -> None:
        self.derivation, self.system = derivation, derivation.system
        self.say, self.room, self.unicode = say, room, unicode
        self.error_terms = _error_terms(derivation)
        self.options: dict[str, Any] = {
            "symbols": dict(symbols or {}),
            "gradients": {tensor.name: term for tensor, term in self.error_terms.items()},
            "unicode": unicode,
        }
        self.printer = Printer(self.system, **self.options)
        self.writer = Writer(self.system.scope, self.system.assumptions, self.printer.symbols.bases)
        self.result, self.forward = cache(self._result), cache(self._forward)
        self._parts: dict[Expr, Tensor] = {}
        self._displayed: set[Equation] = set()
        self.monomial_counts = name_monomial_counts(self.printer, self.system.statements)
        sizes = (size for tensor in self.system.program for size in tensor.shape)
        self.long_sizes = LongSizes(sizes, self.printer.size, self.printer.symbols.unused(*"MJGFB"))

    @property
    def objective(self) -> Math:
        """What the gradients are taken of."""
        return Math(self.printer.symbols.objective)

    @cached_property
    def plain_printer(self) -> Printer:
        """A printer that writes error terms as the derivatives that they are."""
        return Printer(self.system, self.options["symbols"], unicode=self.unicode)

    @cached_property
    def primal(self) -> dict[Tensor, Tensor]:
        """The tensor that each gradient belongs to."""
        known = (*self.system.scope.tensors.values(), *self.derivation.forward)
        return {of(tensor): tensor for tensor in known for of in (gradient_of, total_gradient_of)}

    @cached_property
    def felt(self) -> set[Tensor]:
        """The tensors that the objective depends on."""
        return needed(self.derivation.forward, [OBJECTIVE]) - {OBJECTIVE}

    @cached_property
    def readers(self) -> dict[Tensor, list[Tensor]]:
        """For each tensor, those whose forward equations read it."""
        return readers(self.derivation.forward)

    @cached_property
    def learning_rate(self) -> str:
        """The symbol for the learning rate."""
        return self.printer.symbols.unused(r"\eta", r"\alpha", r"\gamma", r"\eta_{\mathrm{step}}")

    def symbol(self, tensor: Tensor) -> str:
        """The symbol of a whole tensor."""
        if tensor == OBJECTIVE:
            return self.objective.latex
        return self.printer.latex(tensor_node(tensor))

    def substituted(self, node: s.Node, shown: Mapping[Tensor, str]) -> str:
        """A formula with other LaTeX in place of some tensors."""
        verbatim = {tensor.name: latex for tensor, latex in shown.items()}
        return Printer(self.system, verbatim=verbatim, **self.options).latex(node)

    def size(self, size: Expr) -> str:
        """An expression in sizes."""
        return self.long_sizes.shortened(self.printer.size(size))

    def listed(self, some: Iterable[Tensor]) -> Text:
        """The symbols of tensors, as a list in a sentence."""
        symbols = elided(list(dict.fromkeys(map(self.symbol, some))))
        return self.say.listed(map(Math, symbols))

    def free_name(self, *wishes: str) -> str:
        """The first of these names that means nothing in the model."""
        scope = self.system.scope
        taken = (scope.tensors, scope.sizes, scope.constants, scope.functions)
        spare = (f"{wishes[0]}_{number}" for number in itertools.count(1))
        return next(n for n in itertools.chain(wishes, spare) if not any(n in t for t in taken))

    def statement(self, tensor: Tensor, bodies: Sequence[Expr], form: str) -> s.Statement:
        """Only a parameter's gradient may show one sample's share: no other formula reads it."""
        is_share = tensor in self.primal and self.primal[tensor] not in self.derivation.forward
        return self.writer.statement(tensor, *bodies, form=form, per_sample=is_share)

    def derived(self, tensor: Tensor, bodies: Sequence[Expr], form: str) -> list[Equation]:
        """`tensor = bodies[0] = ...`, after the definitions of parts that had to be named."""
        whole = self.written(self.statement(tensor, bodies, form))
        if self.fits(whole):
            return [whole]
        long = [not self.fits(Equation(whole.left, (right,))) for right in whole.rights]
        bodies = [
            without_guards(body) if cut else body for body, cut in zip(bodies, long, strict=True)
        ]
        limit = max(map(node_count, bodies))
        while True:
            parts = dict(self._parts)
            shorter = [
                with_parts(body, limit, parts, self._part_name) if cut else body
                for body, cut in zip(bodies, long, strict=True)
            ]
            read = set().union(*map(tensors, shorter))
            used = {body: part for body, part in parts.items() if part in read}
            for part in parts.values():
                self.printer.declare(part)
            equation = self.written(self.statement(tensor, shorter, form))
            if limit <= 4 or self.fits(equation):
                break
            limit //= 2
        self._parts = parts
        named = dict.fromkeys(
            e for body, part in used.items() for e in self._part(part, body, form)
        )
        return [*named, equation]

    def _part(self, part: Tensor, body: Expr, form: str) -> list[Equation]:
        """The definition of a part, after those of the parts in it."""
        inner = [(t, b) for b, t in self._parts.items() if t in tensors(body)]
        *earlier, own = [
            *(
                equation
                for tensor, part_body in inner
                for equation in self._part(tensor, part_body, form)
            ),
            *self.derived(part, [body], form),
        ]
        return [*earlier, replace(own, notes=(self.say("reason.part"),), once=True)]

    def scalar(self, left: str, body: Expr) -> list[Equation]:
        """`left = body`, for an expression with no free index."""
        carrier = Tensor(self.free_name("P"), (), per_sample=True)
        *parts, equation = self.derived(carrier, [body], "index")
        return [*parts, replace(equation, left=left)]

    def _result(self, gradient: Tensor) -> list[Equation]:
        """A gradient's final formula, in matrix form if it has one."""
        return self.derived(gradient, [self.derivation.gradients[gradient]], "matrix")

    def _forward(self, tensor: Tensor, form: str) -> list[Equation]:
        """A forward equation: as the user wrote it, if that is in this form and fits the line."""
        statement, body = self.system.definitions[tensor.name], self.system.program[tensor]
        if _is_entry(statement, tensor):
            as_written = form == "index" or _is_entry(self.writer.statement(tensor, body), tensor)
        else:
            calls = {node.name for node in s.walk(statement.sides[1]) if isinstance(node, s.Call)}
            as_written = form == "matrix" or not calls.isdisjoint(_REARRANGING)
        if as_written and self.fits(own := self.written(statement)):
            return [own]
        return self.derived(tensor, [body], form)

    def display(self, equations: Sequence[Equation]) -> Display:
        """The equations, aligned at their relations and broken into lines."""
        equations = [e for e in dict.fromkeys(equations) if e not in self._displayed]
        self._displayed.update(equation for equation in equations if equation.once)
        margin = max(map(self._margin, equations))
        rows = []
        for equation in equations:
            left, room = equation.left, self.room - margin
            if width(left) > margin:
                rows.append(Row("", left))
                left = ""
            for right, note in itertools.zip_longest(equation.rights, equation.notes, fillvalue=()):
                lines = split(f"{equation.relation} {right}", room)
                if equation.holds:
                    holds = rf"\qquad ({equation.holds})"
                    fits = width(lines[-1] + holds) <= room
                    lines[-1:] = (
                        [f"{lines[-1]} {holds}"] if fits else [lines[-1], *split(holds, room)]
                    )
                for place, line in enumerate(lines, 1):
                    rows.append(Row(left, line, note if place == len(lines) else ()))
                    left = ""
        return Display(tuple(rows))

    def written(self, statement: s.Statement) -> Equation:
        """A statement in LaTeX."""
        left, *rights = (
            self.long_sizes.shortened(with_layer_sums(side))
            for side in self.printer.sides(statement)
        )
        return Equation(left, tuple(rights))

    def fits(self, equation: Equation) -> bool:
        """Whether `equation` can be broken into lines that fit."""
        room = self.room - max(_LEFT, self._margin(equation))
        lines = (line for right in equation.rights for line in split(f"= {right}", room))
        return all(width(line) <= room for line in lines)

    def _margin(self, equation: Equation) -> float:
        """The room that the left side takes. A very long one gets a line of its own."""
        left = width(equation.left)
        return left if left < self.room / 3 else 0.0

    def _part_name(self, number: int) -> str:
        letter = self.printer.symbols.unused(*"QRSTUV")
        return self.free_name(*(f"{letter}_{number}{'_a' * k}" for k in range(9)))


def _is_entry(statement: s.Statement, tensor: Tensor) -> bool:
    """Whether the statement is in index form."""
    left = statement.sides[0]
    return isinstance(left, s.Subscript) and len(left.items) == len(tensor.shape)


def _error_terms(derivation: Derivation) -> dict[Tensor, str]:
    """A delta for each pre-activation, if layer numbers tell them apart."""
    system, named = derivation.system, set(derivation.named)
    params = set(system.params)
    found = [
        tensor
        for tensor in map(system.scope.tensors.__getitem__, system.definitions)
        if (gradient_of(tensor) in named or gradient_of(tensor) == system.upstream)
        and tensor != system.loss
        and not params.isdisjoint(tensors(system.program[tensor]))
    ]
    names = [split_name(tensor.name) for tensor in found]
    if any(gradient_of(tensor).name in system.spec.symbols for tensor in found):
        return {}
    taken = (*system.scope.tensors, *system.scope.constants, *system.spec.symbols.values())
    if len({stem for stem, _ in names}) != 1 or any("delta" in n or "δ" in n for n in taken):
        return {}
    # Two subscripts and no layer number would make it look like Kronecker's delta.
    is_unclear = any(len(t.shape) > 1 and n is None for t, (_, n) in zip(found, names, strict=True))
    if is_unclear or [gradient_of(tensor) for tensor in found] == [system.upstream]:
        return {}
    return {
        tensor: r"\delta" if number is None else rf"\delta^{{({number})}}"
        for tensor, (_, number) in zip(found, names, strict=True)
    }
