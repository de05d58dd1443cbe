"""Sums of products of arrays, as matrix products in a cheap order."""

import string
from collections.abc import Collection, Sequence

from ..equations.atoms import BATCH, Index
from .ordering import Product
from .terms import Term, Terms

_OWN_AXES = range(1, 100)  # the numbers of an equation's own indices


def contracted(terms: Terms, factors: Sequence[Term], summed: Sequence[Index]) -> Term:
    """The product of `factors`, summed over `summed`."""
    present = {index for factor in factors for index in factor.indices}
    scales = [terms.number(index.size) for index in summed if index not in present]
    pending = list(factors)

    def remaining() -> Product:
        return Product(tuple(frozenset(term.indices) for term in pending), tuple(summed))

    for place, term in enumerate(pending):
        pending[place] = terms.reduce("total", term, remaining().finished([place]))
    while True:
        scales += [term for term in pending if not any(i in summed for i in term.indices)]
        pending = [term for term in pending if any(i in summed for i in term.indices)]
        if not pending:
            return terms.product(scales)
        product = remaining()
        first, second = pair = product.first(terms.length)
        if len(pending) > 2:
            terms.choices.append((product, pair))
        pending[first] = _pair(terms, pending[first], pending.pop(second), product.finished(pair))


def _place(index: Index) -> int:
    """Where an index should stand in a result: as in the equation's own tensor."""
    if index.size == BATCH:
        return 0
    return index.number if index.number in _OWN_AXES else _OWN_AXES.stop


def _pair(terms: Terms, left: Term, right: Term, over: Collection[Index]) -> Term:
    if not over:
        return terms.product([left, right])

    def lead(term: Term) -> tuple[int, int]:
        kept = (_place(index) for index in term.indices if index not in over)
        return min(kept, default=_OWN_AXES.stop + 1), term.node.order

    left, right = map(terms.floats, sorted((left, right), key=lead))
    both = list(dict.fromkeys((*left.indices, *right.indices)))
    kept = sorted((index for index in both if index not in over), key=_place)
    rows, columns = ([i for i in kept if i in term.indices] for term in (left, right))
    if len(over) == 1 and len(rows) <= 1 and len(columns) <= 1 and len(kept) == len(rows + columns):
        nodes = (
            terms.ordered(left, [*rows, *over]).node,
            terms.ordered(right, [*over, *columns]).node,
        )
        return terms.term("matmul", nodes, rows + columns)
    if not kept:
        return terms.term("inner", (left.node, terms.ordered(right, left.indices).node), ())
    letter = dict(zip(both, string.ascii_letters, strict=False))
    words = ("".join(map(letter.__getitem__, part)) for part in (left.indices, right.indices, kept))
    return terms.term("contract", ("{},{}->{}".format(*words), left.node, right.node), kept)
