"""Finds a pattern in an expression, whatever its indices are called."""

import itertools
from collections.abc import Iterator
from functools import lru_cache

from sympy import Expr

from ..equations.atoms import Index
from ..equations.binders import free_indices, substitute
from ..equations.traversal import subexpressions
from .tidy import skeleton

_TRIED_RENAMINGS = 720


def match(pattern: Expr, node: Expr) -> dict[Index, Expr] | None:
    """The renaming of the pattern's free indices that makes it `node`, if there is one."""
    if skeleton(pattern) != skeleton(node):
        return None
    variables = _ordered(pattern)
    targets = _ordered(node)
    choices = ([t for t in targets if t.size == variable.size] for variable in variables)
    for chosen in itertools.islice(_assignments(list(choices), len(targets)), _TRIED_RENAMINGS):
        renaming: dict[Index, Expr] = dict(zip(variables, chosen, strict=True))
        if substitute(pattern, renaming) == node:
            return renaming
    return None


def _ordered(expr: Expr) -> list[Index]:
    return sorted(free_indices(expr), key=lambda index: index.number)


def _assignments(choices: list[list[Index]], count: int) -> Iterator[tuple[Index, ...]]:
    tried = itertools.islice(itertools.product(*choices), 100 * _TRIED_RENAMINGS)
    return (chosen for chosen in tried if len(set(chosen)) == count)


@lru_cache(maxsize=1 << 14)
def skeletons(expr: Expr) -> frozenset[int]:
    """The skeleton of each part of `expr`: what a pattern's must be to occur in it."""
    return frozenset(map(skeleton, subexpressions(expr)))
