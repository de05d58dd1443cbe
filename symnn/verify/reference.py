"""The formulas that symnn itself derives: parts for a repair, or a whole line if no part helps."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from sympy import Expr

from ..calculus.derivation import Derivation
from ..calculus.resolve import resolved
from ..calculus.scalar import derivative_formula
from ..calculus.tidy import tidy
from ..equations import syntax as s
from ..equations.atoms import Tensor, gradient_of
from ..equations.derivatives import define
from ..equations.errors import SymnnError
from ..equations.functions import FUNCTIONS
from ..equations.lowering import lower_claim
from ..equations.nodes import Apply
from ..equations.program import pruned, readers
from ..equations.scope import Scope
from ..equations.system import System
from ..equations.traversal import fill, inline, tensors, transform
from ..notation.matrix_form import Writer
from .claims import DERIVATIVES, core
from .edits import places, renamed

_NEIGHBOURS = 10


class Reference:
    """What is known to be right about one model."""

    def __init__(self, system: System | None) -> None:
        self.system = system
        self._statements: dict[tuple[Tensor, str], s.Statement] = {}

    @cached_property
    def _derivation(self) -> Derivation:
        assert self.system is not None
        return Derivation(self.system)

    @cached_property
    def _writer(self) -> Writer:
        return Writer(self._derivation.system.scope, self._derivation.system.assumptions)

    def lines(self, anchor: s.Node, scope: Scope) -> Iterator[s.Statement]:
        """Statements that give a formula for `anchor`, or for the array that it is part of."""
        letters = _letters(anchor)
        with suppress(SymnnError):
            forms = ("index", "matrix") if letters else ("matrix",)
            derived = [self._derived(core(anchor), form) for form in forms]
            for left, right in (line.sides for line in derived):
                own = _letters(left)
                if left == anchor or (own and len(own) == len(letters)):
                    freed = (
                        [n for n in a if n not in b] for a, b in ((letters, own), (own, letters))
                    )
                    names = dict(zip(own, letters, strict=True)) | dict(zip(*freed, strict=True))
                    yield s.Statement((anchor, renamed(right, names)))
                for place in places(anchor, True) if not own and left != anchor else ():
                    if place.node == left:
                        yield s.Statement((anchor, place.put(right)))
            yield from derived
        with suppress(SymnnError):
            yield from _written_out(anchor, scope)

    def slopes(self, anchor: s.Node, side: s.Node) -> Iterator[s.Node]:
        """f'(u) for each f(u) in the forward equations near a claim."""
        for tensor in self.neighbours(anchor, side):
            statement = self.system.definitions.get(tensor.name) if self.system else None
            for node in s.walk(statement.sides[1]) if statement and self.system else ():
                if isinstance(node, s.Call) and node.name not in ("log", "max", "min"):
                    if (
                        node.name in FUNCTIONS
                        or node.name in self._derivation.system.scope.functions
                    ):
                        yield s.Call(f"{node.name}'", node.args)

    def formulas(self, anchor: s.Node, side: s.Node, scope: Scope) -> Iterator[s.Node]:
        """The formula for `anchor`, then those of the gradients and values near it."""
        own = (line.sides[1] for line in self.lines(anchor, scope) if line.sides[0] == anchor)
        yield from itertools.islice(own, 1)
        near = self.neighbours(anchor, side)
        for tensor in near:
            with suppress(SymnnError):
                yield self._derived(s.Call("grad", (s.Name(tensor.name),)), "matrix").sides[1]
        for tensor in near:
            with suppress(SymnnError):
                yield self._derived(s.Name(tensor.name), "matrix").sides[1]

    def neighbours(self, anchor: s.Node, side: s.Node) -> list[Tensor]:
        """The tensors that the anchor names, the nearest that read those, and those of `side`."""
        if self.system is None:
            return []
        known = self.system.scope.tensors
        found, others = (
            [known[n.id] for n in s.walk(node) if isinstance(n, s.Name) and n.id in known]
            for node in (anchor, side)
        )
        reading = readers(self.system.program)
        for tensor in found:
            if len(found) < _NEIGHBOURS:
                found += (t for t in reading.get(tensor, ()) if t not in found and t.name in known)
        return list(dict.fromkeys((*found, *others)))[: 2 * _NEIGHBOURS]

    def _derived(self, node: s.Node, form: str) -> s.Statement:
        """The equation of a name, or of a `grad` or `diff` of names."""
        system = self.system
        names = [
            n.id
            for n in (node.args if isinstance(node, s.Call) else [node])
            if isinstance(n, s.Name)
        ]
        match node:
            case s.Name(name) if system and name in system.definitions:
                return system.definitions[name]
            case s.Call("grad" | "total_grad", (s.Name(),)) if system:
                given = system.tensor(names[0])
                scope = system.scope.copy()
                tensor = tensors(lower_claim(scope, [node]).values[0].expr)[0]
                if (tensor, form) not in self._statements:
                    plain = tensor == gradient_of(given)
                    body = (
                        self._derivation.gradient(given)
                        if plain
                        else self._derivation.gradients[tensor]
                    )
                    self._statements[tensor, form] = self._writer.statement(tensor, body, form=form)
                return self._statements[tensor, form]
            case s.Call("diff", (s.Name(), s.Name())) if system:
                derived = self._derivation.derivative(*map(system.tensor, names))
                return self._writer.statement(*derived, form=form)
        raise SymnnError("nothing is derived for this.")


def _letters(node: s.Node) -> list[str]:
    """The subscripts of `node`, if they are all distinct plain indices."""
    items = node.items if isinstance(node, s.Subscript) else ()
    names = list(dict.fromkeys(item.id for item in items if isinstance(item, s.Name)))
    return names if len(names) == len(items) else []


def _written_out(anchor: s.Node, scope: Scope) -> Iterator[s.Statement]:
    """`anchor` with its derivatives worked out, or else with its functions' definitions."""
    scope = scope.copy()
    lowered = lower_claim(scope, [anchor])
    if lowered.free:
        return
    tensor = define(scope, "(formula)", lowered.values[0])
    program = resolved(pruned(scope.program, [tensor]))
    named = set(scope.tensors.values())
    differentiated = any(isinstance(n, s.Call) and n.name in DERIVATIVES for n in s.walk(anchor))
    body = program[tensor] if differentiated else inline(scope.program[tensor], program)
    for _ in range(_NEIGHBOURS):
        body = tidy(inline(body, {t: b for t, b in program.items() if t not in named}))

    def defined(node: Expr) -> Expr:
        formula = derivative_formula(node.function) if isinstance(node, Apply) else None
        return node if formula is None else fill(formula, node.arguments)

    for formula in (body, transform(body, defined)):
        left, right = Writer(scope).statement(tensor, formula).sides
        if not isinstance(left, s.Subscript):
            yield s.Statement((anchor, right))
