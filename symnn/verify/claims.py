"""Reads a claim's two sides as index expressions over the same entries."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from sympy import Expr

from ..calculus.resolve import resolved
from ..equations import syntax as s
from ..equations.atoms import SAMPLE, Index, Tensor
from ..equations.binders import Sum, free_indices
from ..equations.definitions import StateIsPerSample, add_definition
from ..equations.errors import ShapeError
from ..equations.lowering import brief, lower_claim
from ..equations.nodes import Access, Partial
from ..equations.program import Program, needed, pruned
from ..equations.scope import Scope
from ..equations.sizes import shape_text
from ..equations.traversal import tensors
from .helpers import behind

DERIVATIVES = ("grad", "total_grad", "diff")


class UnequalShapes(ShapeError):  # noqa: N818 (named for what it reports)
    """Two sides that are each well formed, but of different shapes."""

    def __init__(self, sides: Sequence[s.Node], shapes: tuple[str, str]) -> None:
        left, right = (
            f"{brief(side)} is {shape}" for side, shape in zip(sides, shapes, strict=True)
        )
        super().__init__(f"the shapes differ: {left}, but {right}.")
        self.shapes = shapes


@dataclass(frozen=True)
class Link:
    """`anchor = side`, as written, with the helper definitions that the two use."""

    anchor: s.Node
    side: s.Node
    definitions: tuple[s.Statement, ...] = ()

    @property
    def statements(self) -> tuple[s.Statement, ...]:
        """The definitions, and then the claim."""
        return (*self.definitions, s.Statement((self.anchor, self.side)))


def linked(anchor: s.Node, side: s.Node, definitions: Sequence[s.Statement]) -> Link:
    """The link between two sides, with those of `definitions` that they rest on."""
    return Link(anchor, side, behind([anchor, side], definitions))


@dataclass(frozen=True)
class Claim:
    """`left == right` at every value of `indices`. `scope` holds all that the two read."""

    scope: Scope
    indices: tuple[Index, ...]
    left: Expr
    right: Expr
    summed: bool = False  # whether a per-sample side was summed over the samples

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        """The tensors that the sides read."""
        return tuple(dict.fromkeys((*tensors(self.left), *tensors(self.right))))


def with_definitions(scope: Scope, definitions: Iterable[s.Statement]) -> Scope:
    """A copy of `scope` with these helpers defined."""
    definitions, states = list(definitions), set[str]()
    while True:
        extended = scope.copy()
        extended.per_sample_states |= states
        try:
            for definition in definitions:
                add_definition(extended, definition)
        except StateIsPerSample as signal:
            states.add(signal.args[0])
        else:
            return extended


def read_claim(scope: Scope, anchor: s.Node, side: s.Node) -> Claim:
    """Lowers `anchor = side`. A scalar may stand for an array of equal entries."""
    scope = scope.copy()
    lowered = lower_claim(scope, [anchor, side])
    _work_out_inner_derivatives(scope)
    first, second = lowered.values
    if first.indices and second.indices:
        pairs = zip(first.shape, second.shape, strict=False)
        if len(first.shape) != len(second.shape) or not all(scope.same_size(*p) for p in pairs):
            raise UnequalShapes([anchor, side], (shape_text(first.shape), shape_text(second.shape)))
    own = first.indices or second.indices
    left, right = (value.at(own) if value.indices else value.expr for value in (first, second))
    if first.per_sample:  # a gradient by what is itself per sample is never summed
        summable = is_derivative(side) and not _is_by_sample(scope, left)
        summed = summable and not second.per_sample and _is_total(scope, right)
    else:
        summed = second.per_sample and _is_total(scope, left)
    if summed:
        left, right = (
            Sum.over(e, [SAMPLE]) if SAMPLE in free_indices(e) else e for e in (left, right)
        )
    sample = [SAMPLE] if SAMPLE in free_indices(left) | free_indices(right) else []
    return Claim(scope, (*sample, *lowered.free, *own), left, right, summed)


def _work_out_inner_derivatives(scope: Scope) -> None:
    """Puts the steps of a model's `diff` in its place, if a claim takes the gradient of one.

    Only then does the loss read `diff(y, z)` on its way to `diff(y, x)`.
    """
    program = scope.program
    by = (body.args[1].tensor for body in program.values() if isinstance(body, Partial))
    inner = {tensor for tensor in by if isinstance(program.get(tensor), Partial)}
    if inner and scope.objective is not None:
        model = pruned(program, [scope.objective])
        if not inner <= model.keys():
            program.update(_worked_out(tuple(model.items())))


@lru_cache(maxsize=8)
def _worked_out(equations: tuple[tuple[Tensor, Expr], ...]) -> Program:
    return resolved(dict(equations), keep_primes=True)


def _is_by_sample(scope: Scope, expr: Expr) -> bool:
    body = scope.program.get(expr.tensor) if isinstance(expr, Access) else None
    return isinstance(body, Partial) and body.args[1].tensor.per_sample


def _is_total(scope: Scope, expr: Expr) -> bool:
    """Whether `expr`, which all samples share, is a gradient or the loss: a total over them."""
    if scope.objective is None:
        return False
    if set(tensors(expr)) == set(tensors(scope.program[scope.objective])):
        return True
    return any(
        isinstance(scope.program.get(tensor), Partial) and not tensor.per_sample
        for tensor in needed(scope.program, tensors(expr))
    )


def is_derivative(node: s.Node) -> bool:
    """Whether `node` is one `grad` or `diff`, or some entries of one."""
    return isinstance(inner := s.core(node), s.Call) and inner.name in DERIVATIVES
