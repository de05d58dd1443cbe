"""What a proof may take for granted about a model's tensors."""

import itertools
from collections.abc import Iterator, Sequence

from sympy import Expr

from ..equations import functions as f
from ..equations.atoms import Index, Tensor
from ..equations.binders import FirstMax, Max, Sum, free_indices
from ..equations.nodes import Access, Apply, Compare, Delta, Inside, Partial, Where
from ..equations.scope import Scope
from ..equations.system import Assumption
from ..equations.traversal import operands, tensors


class Facts:
    """The assumptions, sorted by how the normal form uses them."""

    def __init__(self, scope: Scope, assumptions: Sequence[Assumption]) -> None:
        self.scope = scope
        self.positive: set[Tensor] = set()
        self.symmetric: set[Tensor] = set()
        self.equalities: list[Expr] = []  # each is 0
        self._pinned = set(scope.index_inputs)
        for stated in assumptions:
            low, high = (stated.right, stated.left)[:: 1 if ">" in stated.op else -1]
            if stated.op == "==":
                self._pinned.update(tensors(high - low))
                if _is_whole(low) and high == Access(low.tensor, *_mirrored(low.subscripts)):
                    self.symmetric.add(low.tensor)
                else:
                    self.equalities.append(high - low)
            elif stated.op != "!=" and _is_whole(high) and low.is_Rational:
                if low > 0 or (low == 0 and "=" not in stated.op):
                    self.positive.add(high.tensor)

    @staticmethod
    def renamings(pattern: Expr, expr: Expr) -> Iterator[dict[Index, Index]]:
        """The ways to give the free indices of `pattern` those of `expr`."""
        own = sorted(free_indices(pattern), key=lambda index: index.number)
        for others in itertools.islice(itertools.product(free_indices(expr), repeat=len(own)), 64):
            if all(a.size == b.size for a, b in zip(own, others, strict=True)):
                yield dict(zip(own, others, strict=True))

    def is_seldom_zero(self, expr: Expr) -> bool:
        """Whether `expr` has no flat piece, so that `> 0` and `>= 0` differ on a kink only.

        A rectified value has one; so has `x[i] - x[j]`, and an input that an equality pins.
        """
        stack, seen, read = [expr], {expr}, list[Tensor]()
        while stack:
            node = stack.pop()
            inner = operands(node)
            if isinstance(
                node, Where | Compare | Delta | Inside | Max | FirstMax | Partial | Index
            ):
                return False
            if isinstance(node, Sum):
                if self._pinned.issuperset(tensors(node)):
                    return False
                inner = ()
            elif isinstance(node, Apply):
                if node.function.order or node.function == f.sign:
                    return False
                inner += (node.function.definition,) if node.function.definition else ()
            elif isinstance(node, Access):
                if node.tensor in read or node.tensor in self._pinned:
                    return False
                read.append(node.tensor)
                inner = (
                    (self.scope.program[node.tensor],) if node.tensor in self.scope.program else ()
                )
            stack += [part for part in inner if part not in seen]
            seen.update(inner)
        return True


def _is_whole(expr: Expr) -> bool:
    """Whether `expr` runs over every entry of a tensor."""
    return (
        isinstance(expr, Access)
        and len(set(expr.subscripts)) == len(expr.subscripts)
        and all(isinstance(subscript, Index) for subscript in expr.subscripts)
        and tuple(index.size for index in expr.subscripts) == expr.tensor.axes
    )


def _mirrored(subscripts: tuple[Expr, ...]) -> tuple[Expr, ...]:
    return (*subscripts[:-2], *subscripts[-2:][::-1])
