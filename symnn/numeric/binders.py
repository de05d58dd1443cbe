"""Lowers the functions of a whole array other than its sum: maxima, softmax and matrices."""

from typing import TYPE_CHECKING

from ..equations.atoms import Index
from ..equations.binders import (
    Binder,
    Det,
    FirstMax,
    Inverse,
    LogSumExp,
    Max,
    PseudoInverse,
    Softmax,
)
from .reads import read
from .terms import Term, Terms

if TYPE_CHECKING:
    from .lowering import Lowerer


def lower_binder(lowerer: "Lowerer", binder: Binder) -> Term:
    """The value of `binder`. Those over the same array share their work through the graph."""
    terms, bound = lowerer.terms, binder.bound
    array = operand(lowerer, binder)
    if isinstance(binder, Max):
        return terms.reduce("largest", array, bound)
    if isinstance(binder, Det):
        return of_matrices(terms, "determinant", array, bound)
    if isinstance(binder, Inverse | PseudoInverse):
        op = "inverse" if isinstance(binder, Inverse) else "pseudo_inverse"
        whole = of_matrices(terms, op, array, bound, bound[::-1])
        return read(lowerer, whole, dict(zip(bound[::-1], binder.at, strict=True)))
    if isinstance(binder, FirstMax):
        axes = tuple(map(array.indices.index, bound))
        top = terms.aligned(terms.reduce("largest", array, bound), array.indices)
        whole = terms.term("first_largest", (array.node, axes, top), array.indices, "b")
    else:
        whole = _normalised(terms, type(binder), array, bound)
    return read(lowerer, whole, dict(zip(bound, binder.at, strict=False)))


def operand(lowerer: "Lowerer", binder: Binder) -> Term:
    """The array that `binder` is a function of."""
    body = lowerer.lower(binder.body)
    return lowerer.terms.spread(body, tuple(dict.fromkeys((*body.indices, *binder.bound))))


def of_matrices(
    terms: Terms, op: str, array: Term, bound: tuple[Index, ...], result: tuple[Index, ...] = ()
) -> Term:
    """`op` of each matrix in a stack; `bound` is their row and column."""
    front = [index for index in array.indices if index not in bound]
    return terms.term(op, (terms.ordered(array, [*front, *bound]).node,), (*front, *result))


def _normalised(terms: Terms, kind: type[Binder], array: Term, over: tuple[Index, ...]) -> Term:
    top = terms.reduce("finite_largest", array, over)
    shifted = terms.apply("subtract", array, top)
    weights = terms.apply("exp", shifted)
    if kind is Softmax:
        return terms.apply("divide", weights, terms.reduce("total", weights, over))
    # The largest weight is exactly 1. Adding the others to it first would round them away.
    log_total = terms.apply("log1p", terms.reduce("total_less_one", weights, over))
    if kind is LogSumExp:
        return terms.apply("add", log_total, top)
    return terms.apply("subtract", shifted, log_total)
