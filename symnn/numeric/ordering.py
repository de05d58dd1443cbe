"""Chooses which two arrays of a product to multiply first."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from sympy import Expr

from ..equations.atoms import BATCH, Index
from ..equations.sizes import evaluate_size

Pair = tuple[int, int]
Length = Callable[[Expr], float]
# With fewer samples than units, A @ B @ x is multiplied from the right: never much the worse way.
_USUAL_SIZE, _USUAL_BATCH = 100, 32
_MOST_SEARCHED = 5  # factors; among more, the cheapest pair goes first
_NEGLIGIBLE = 1e7  # multiplications, which take less time than writing new code


@lru_cache(maxsize=1024)
def usual_size(size: Expr) -> float:
    """A guess at a size, for choices that are made before it is known."""
    guesses = {s: _USUAL_BATCH if s == BATCH else _USUAL_SIZE for s in size.free_symbols}
    return max(2.0 if guesses else 1.0, float(size.xreplace(guesses)))


def lengths(sizes: Mapping[str, int]) -> Length:
    """Gives a size's value, with a guess for each name that `sizes` lacks."""
    return cache(lambda size: usual_size(evaluate_size(size, sizes)))


class Product(NamedTuple):
    """The indices of each factor, and those that are summed, the innermost sum's last."""

    factors: tuple[frozenset[Index], ...]
    summed: tuple[Index, ...]

    def pairs(self) -> list[Pair]:
        """The factors that share an index."""
        places = itertools.combinations(range(len(self.factors)), 2)
        return [(a, b) for a, b in places if self.factors[a] & self.factors[b]]

    def finished(self, group: Sequence[int]) -> set[Index]:
        """The summed indices that only these factors have."""
        own = (self.factors[place] for place in group)
        others = (indices for place, indices in enumerate(self.factors) if place not in group)
        return set[Index]().union(*own).intersection(self.summed).difference(*others)

    def cost(self, pair: Pair, length: Length) -> float:
        """The multiplications and the entries written, if this pair goes first."""
        touched = self.factors[pair[0]] | self.factors[pair[1]]
        made = touched - self.finished(pair)
        cost = sum(math.prod(length(index.size) for index in part) for part in (touched, made))
        if len(self.factors) > _MOST_SEARCHED:
            return cost
        left = (made, *(indices for k, indices in enumerate(self.factors) if k not in pair))
        rest = Product(tuple(f for f in left if not f.isdisjoint(self.summed)), self.summed)
        return cost + min((rest.cost(then, length) for then in rest.pairs()), default=0)

    def first(self, length: Length) -> Pair:
        """The pair to begin with. At equal cost, the order is as written."""

        def rank(pair: Pair) -> tuple[float, int]:
            innermost = max(map(self.summed.index, self.finished(pair)), default=len(self.summed))
            return self.cost(pair, length), -innermost

        pairs = self.pairs()
        return pairs[0] if len(pairs) == 1 else min(pairs, key=rank)


def are_cheap(choices: Iterable[tuple[Product, Pair]], length: Length) -> bool:
    """Whether no pair that was chosen costs much more than the best one, at these sizes."""
    return all(
        product.cost(pair, length) <= 2 * product.cost(product.first(length), length) + _NEGLIGIBLE
        for product, pair in choices
    )
