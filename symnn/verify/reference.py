"""The formulas that symnn itself derives: parts for a repair, or a whole line if no part helps."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from sympy import Expr

from ..calculus.derivation import Derivation
from ..calculus.resolve import resolved
from ..calculus.scalar import derivative_formula
from ..calculus.tidy import tidy
from ..equations import syntax as s
from ..equations.atoms import SAMPLE, Tensor, gradient_of
from ..equations.derivatives import define
from ..equations.errors import SymnnError
from ..equations.functions import FUNCTIONS
from ..equations.lowering import lower_claim
from ..equations.nodes import Apply
from ..equations.program import pruned, readers
from ..equations.scope import Scope
from ..equations.subscripts import unbound_indices
from ..equations.system import System
from ..equations.traversal import fill, inline, tensors, transform
from ..equations.values import Value
from ..notation.matrix_form import Writer
from . import polynomials as p
from .claims import Link, is_derivative, read_claim
from .edits import places, renamed
from .facts import Facts
from .normal_form import Normaliser

_NEIGHBOURS = 10
_MOST_TERMS = 4
_BUDGET = 5000  # for one normal form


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
            derived = [self._derived(s.core(anchor), form) for form in forms]
            for left, right in (line.sides for line in derived):
                own = _letters(left)
                if left == anchor or (own and len(own) == len(letters)):
                    yield s.Statement((anchor, _relettered(right, own, letters)))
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
        names: list[s.Node] = [s.Name(tensor.name) for tensor in self.neighbours(anchor, side)]
        gradients = [s.Call("grad", (name,)) for name in names if _has_derivative(anchor)]
        for node in (*gradients, *names):
            with suppress(SymnnError):
                yield self._derived(node, "matrix").sides[1]

    def neighbours(self, anchor: s.Node, side: s.Node) -> list[Tensor]:
        """The tensors that the anchor names, the nearest to those, and those of `side`.

        A gradient comes from the tensors that read its own, and a value from those that it reads.
        """
        if self.system is None:
            return []
        known = self.system.scope.tensors
        found, others = (
            [known[n.id] for n in s.walk(node) if isinstance(n, s.Name) and n.id in known]
            for node in (anchor, side)
        )
        program = self.system.program
        backward = _has_derivative(anchor)
        near = readers(program) if backward else {t: tensors(b) for t, b in program.items()}
        for tensor in found:
            if len(found) < _NEIGHBOURS:
                found += (t for t in near.get(tensor, ()) if t not in found and t.name in known)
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


def _has_derivative(node: s.Node) -> bool:
    return any(map(is_derivative, s.walk(node)))


def _letters(node: s.Node) -> list[str]:
    """The subscripts of `node`, if they are all distinct plain indices."""
    items = node.items if isinstance(node, s.Subscript) else ()
    names = list(dict.fromkeys(item.id for item in items if isinstance(item, s.Name)))
    return names if len(names) == len(items) else []


def _relettered(formula: s.Node, own: Sequence[str], letters: Sequence[str]) -> s.Node:
    """`formula` with `letters` for its `own`. A summed index that is in the way is renamed."""
    freed = ([n for n in a if n not in b] for a, b in ((letters, own), (own, letters)))
    return renamed(formula, dict(zip(own, letters, strict=True)) | dict(zip(*freed, strict=True)))


def _written_out(anchor: s.Node, scope: Scope) -> Iterator[s.Statement]:
    """`anchor` with its derivatives worked out, its functions written out, or multiplied out."""
    scope = scope.copy()
    lowered = lower_claim(scope, [anchor])
    letters = [n.id for n in unbound_indices(scope, [anchor]) if isinstance(n, s.Name)]
    value = lowered.values[0]
    tensor = define(scope, "(formula)", Value(value.expr, (*lowered.free, *value.indices)))
    program = resolved(pruned(scope.program, [tensor]))
    named = set(scope.tensors.values())
    body = program[tensor] if _has_derivative(anchor) else inline(scope.program[tensor], program)
    for _ in range(_NEIGHBOURS):
        body = tidy(inline(body, {t: b for t, b in program.items() if t not in named}))

    def defined(node: Expr) -> Expr:
        formula = derivative_formula(node.function) if isinstance(node, Apply) else None
        return node if formula is None else fill(formula, node.arguments)

    def normal(expr: Expr) -> Expr:
        with suppress(p.OutOfBudget):
            return p.to_expr(_normaliser(scope).normal(expr))
        return expr

    form = "index" if letters else "matrix"
    for rewrite in (tidy, lambda expr: transform(expr, defined), normal):
        left, right = Writer(scope).statement(tensor, rewrite(body), form=form).sides
        if len(own := _letters(left)) == len(letters):
            yield s.Statement((anchor, _relettered(right, own, letters)))


def _normaliser(scope: Scope) -> Normaliser:
    return Normaliser(Facts(scope, ()), _BUDGET)


def missing_term(scope: Scope, link: Link) -> s.Node | None:
    """The difference of the sides' normal forms, if it is short and cancels no written term."""
    with suppress(SymnnError, p.OutOfBudget):
        claim = read_claim(scope, link.anchor, link.side)
        left, right = map(_normaliser(scope).normal, (claim.left, claim.right))
        gap = p.add(left, p.scale(right, -1))
        if len(gap) <= _MOST_TERMS and not gap.keys() & right.keys():
            own = tuple(index for index in claim.indices if index != SAMPLE)
            tensor = define(claim.scope, "(gap)", Value(p.to_expr(gap), own))
            name, term = Writer(claim.scope).statement(tensor, claim.scope.program[tensor]).sides
            return None if isinstance(name, s.Subscript) else term
    return None
