"""Turns a derivation's index equations into displays that fit the line."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

from sympy import Expr

from ..calculus.derivation import Derivation
from ..equations import syntax as s
from ..equations.atoms import SAMPLE, Tensor, gradient_of, total_gradient_of
from ..equations.binders import free_indices, substitute
from ..equations.nodes import Access
from ..equations.program import needed, readers
from ..equations.system import OBJECTIVE
from ..equations.traversal import operands, tensors, transform
from ..notation.forms.builder import tensor_node
from ..notation.latex import Printer
from ..notation.matrix_form import Writer
from .document import Display, Math, Row, Text
from .layers import Equation, elided, split_name, with_layer_sums
from .measure import width
from .prose import Prose
from .splitting import split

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
        self.writer = Writer(self.system.scope, self.system.assumptions)
        self._results: dict[Tensor, list[Equation]] = {}
        self._part_numbers = itertools.count(1)

    @property
    def objective(self) -> Math:
        """What the gradients are taken of."""
        return Math(self.printer.symbols.objective)

    @cached_property
    def plain_printer(self) -> Printer:
        """A printer that writes error terms as the derivatives that they are."""
        return Printer(self.system, **self.options | {"gradients": {}})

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
        return self.printer.name(self.free_name("eta", "alpha", "gamma"))

    def symbol(self, tensor: Tensor) -> str:
        """The symbol of a whole tensor."""
        if tensor == OBJECTIVE:
            return self.objective.latex
        return self.printer.latex(tensor_node(tensor))

    def substituted(self, node: s.Node, shown: Mapping[Tensor, str]) -> str:
        """A formula with other LaTeX in place of some tensors."""
        verbatim = {tensor.name: latex for tensor, latex in shown.items()}
        return Printer(self.system, verbatim=verbatim, **self.options).latex(node)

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

    def derived(self, tensor: Tensor, bodies: Sequence[Expr], form: str) -> list[Equation]:
        """`tensor = bodies[0] = ...`, after the definitions of parts that had to be named."""
        equation = self.written(self.writer.statement(tensor, *bodies, form=form))
        parts: dict[Tensor, Expr] = {}
        limit = max(map(_size, bodies))
        known: dict[Expr, Tensor] = {}
        while not self.fits(equation) and limit > 4:
            limit = limit * 2 // 3
            parts, known = {}, {}
            shorter = [self._with_parts(body, limit, parts, known) for body in bodies]
            equation = self.written(self.writer.statement(tensor, *shorter, form=form))
        named = [e for part, body in parts.items() for e in self.derived(part, [body], form)]
        return [*named, equation]

    def result(self, gradient: Tensor) -> list[Equation]:
        """A gradient's final formula, in matrix form if it has one."""
        if gradient not in self._results:
            body = self.derivation.gradients[gradient]
            self._results[gradient] = self.derived(gradient, [body], "matrix")
        return self._results[gradient]

    def forward(self, tensor: Tensor, form: str) -> list[Equation]:
        """A forward equation: as the user wrote it, if that is in this form and fits the line."""
        statement = self.system.definitions[tensor.name]
        own = self.written(statement)
        by_entry = _is_entry(statement, tensor)
        if by_entry != (form == "index") or not self.fits(own):
            body = self.system.program[tensor]
            gains = not by_entry or not _is_entry(self.writer.statement(tensor, body), tensor)
            if gains or not self.fits(own):
                return self.derived(tensor, [body], form)
        return [own]

    def display(self, equations: Sequence[Equation]) -> Display:
        """The equations, aligned at their relations and broken into lines."""
        room = self.room - max(width(equation.left) for equation in equations)
        rows = []
        for equation in equations:
            left = equation.left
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
        left, *rights = map(with_layer_sums, self.printer.sides(statement))
        return Equation(left, tuple(rights))

    def fits(self, equation: Equation) -> bool:
        """Whether `equation` can be broken into lines that fit."""
        room = self.room - max(_LEFT, width(equation.left))
        lines = (line for right in equation.rights for line in split(f"= {right}", room))
        return all(width(line) <= room for line in lines)

    def _with_parts(
        self, body: Expr, limit: int, parts: dict[Tensor, Expr], known: dict[Expr, Tensor]
    ) -> Expr:
        """`body`, with a name for each operand that is larger than `limit`."""

        def name(node: Expr) -> Expr:
            if not limit < _size(node) < _size(body):
                return node
            indices = sorted(free_indices(node), key=lambda index: index.number)
            per_sample = SAMPLE in indices
            if node not in known:
                label = self.free_name(
                    f"{self.printer.symbols.unused(*'QRSTUV')}_{next(self._part_numbers)}"
                )
                known[node] = Tensor(label, (i.size for i in indices if i != SAMPLE), per_sample)
                self.printer.declare(known[node])
                own = dict(zip(indices, known[node].indices, strict=True))
                parts[known[node]] = substitute(node, own)
            return Access(known[node], *indices)

        return transform(body, name)


def _is_entry(statement: s.Statement, tensor: Tensor) -> bool:
    """Whether the statement is in index form."""
    left = statement.sides[0]
    return isinstance(left, s.Subscript) and len(left.items) == len(tensor.shape)


@lru_cache(maxsize=4096)
def _size(expr: Expr) -> int:
    return 1 + sum(map(_size, operands(expr)))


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
    taken = (*system.scope.tensors, *system.scope.constants, *system.spec.symbols.values())
    if len({stem for stem, _ in names}) != 1 or any("delta" in n or "δ" in n for n in taken):
        return {}
    if [gradient_of(tensor) for tensor in found] == [system.upstream]:
        return {}
    return {
        tensor: r"\delta" if number is None else rf"\delta^{{({number})}}"
        for tensor, (_, number) in zip(found, names, strict=True)
    }
