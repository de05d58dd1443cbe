"""Sums of products of arrays, as matrix products in a cheap order."""

import itertools
import math
import string
from collections.abc import Collection, Iterable, Sequence

from ..equations.atoms import BATCH, Index
from .terms import Term, Terms, sizes_of, usual_size

_OWN_AXES = range(1, 100)  # the numbers of an equation's own indices


def contracted(terms: Terms, factors: Sequence[Term], summed: Collection[Index]) -> Term:
    """The product of `factors`, summed over `summed`."""
    present = {index for factor in factors for index in factor.indices}
    scales = [terms.number(index.size) for index in summed if index not in present]
    pending = list(factors)

    def finished(group: Sequence[int]) -> list[Index]:
        """The summed indices that only these factors have."""
        others = {i for k, term in enumerate(pending) if k not in group for i in term.indices}
        own = dict.fromkeys(index for k in group for index in pending[k].indices)
        return [index for index in own if index in summed and index not in others]

    def cost(pair: tuple[int, int]) -> tuple[float, float]:
        touched = {index for k in pair for index in pending[k].indices}
        return _entries(touched), _entries(touched.difference(finished(pair)))

    for place, term in enumerate(pending):
        pending[place] = terms.reduce("total", term, finished([place]))
    while True:
        scales += [term for term in pending if not any(i in summed for i in term.indices)]
        pending = [term for term in pending if any(i in summed for i in term.indices)]
        if not pending:
            return terms.product(scales)
        pairs = itertools.combinations(range(len(pending)), 2)
        linked = (p for p in pairs if set(pending[p[0]].indices) & set(pending[p[1]].indices))
        first, second = min(linked, key=cost)
        over = finished([first, second])
        pending[first] = _pair(terms, pending[first], pending.pop(second), over)


def _entries(indices: Iterable[Index]) -> float:
    return math.prod(map(usual_size, sizes_of(indices)))


def _place(index: Index) -> int:
    """Where an index should stand in a result: as in the equation's own tensor."""
    if index.size == BATCH:
        return 0
    return index.number if index.number in _OWN_AXES else _OWN_AXES.stop


def _pair(terms: Terms, left: Term, right: Term, over: Sequence[Index]) -> Term:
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
