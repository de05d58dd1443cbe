"""Questions about equations, once every size but the number of samples is known."""

import math
from collections.abc import Iterable, Mapping, Sequence

import sympy
from sympy import Expr

from ...equations.atoms import BATCH, Index, Tensor
from ...equations.binders import Binder, Sum, accesses, free_indices
from ...equations.nodes import Apply, Delta
from ...equations.sizes import affine, evaluate_size
from ...equations.traversal import operands, subexpressions, tensors
from .elementary import COSTLY

_COSTLY_WORK = 25  # an elementary function takes about as long as this many multiplications


class Declined(Exception):
    """Fusing does not apply, or would be slower than NumPy. The argument says why."""


class Sizes:
    """The named sizes, apart from the number of samples."""

    def __init__(self, named: Mapping[str, int]) -> None:
        self._named = {name: size for name, size in named.items() if name != BATCH.name}
        self._known: dict[Expr, int] = {}

    def __call__(self, size: Expr) -> int:
        if size not in self._known:
            if size.has(BATCH):
                raise Declined("an axis depends on the number of samples")
            self._known[size] = int(self.put_in(size))
        return self._known[size]

    def length(self, size: Expr) -> int:
        """The length of an axis or a loop."""
        if self(size) < 1:
            raise Declined("an array is empty")
        return self(size)

    def put_in(self, expr: Expr) -> Expr:
        """`expr` with numbers for the names."""
        return evaluate_size(expr, self._named)

    def shape(self, tensor: Tensor) -> tuple[int, ...]:
        """The shape of one sample."""
        return tuple(map(self.length, tensor.shape))

    def entries(self, tensor: Tensor) -> int:
        """How many entries one sample has."""
        return math.prod(self.shape(tensor))

    def volume(self, indices: Iterable[Index]) -> int:
        """How many values these indices take together, for one sample."""
        return math.prod(self.length(index.size) for index in within_sample(indices))

    def work(self, expr: Expr) -> int:
        """Roughly how many instructions one value of `expr` takes."""
        inner = sum(map(self.work, operands(expr)))
        if isinstance(expr, Binder):
            return self.volume(expr.bound) * (max(inner, 1) if isinstance(expr, Sum) else inner + 4)
        return inner + (_COSTLY_WORK if is_costly(expr) else max(len(operands(expr)) - 1, 0))


def within_sample(indices: Iterable[Index]) -> list[Index]:
    """The indices that do not run over the samples."""
    return [index for index in indices if index.size != BATCH]


def ordered(indices: Iterable[Index]) -> list[Index]:
    """The sample first, then an equation's own indices, then the others as they were made."""
    return sorted(indices, key=lambda index: abs(index.number))


def is_costly(node: Expr) -> bool:
    """Whether this node is an elementary function or a root."""
    if isinstance(node, Apply):
        return node.function.name in COSTLY
    return bool(node.is_Pow and (not node.exp.is_Integer or is_sech_squared(node)))


def is_sech_squared(node: Expr) -> bool:
    """Whether this is `cosh(u)**-2`, the derivative of tanh."""
    power = node.is_Pow and node.exp == -2 and isinstance(node.base, Apply)
    return bool(power and node.base.function.name == "cosh")


def is_light(body: Expr) -> bool:
    """Whether `body` is a few plain instructions."""
    return not any(isinstance(node, Binder) or is_costly(node) for node in subexpressions(body))


def sums_samples(body: Expr) -> bool:
    """Whether `body` is a sum over the samples."""
    return isinstance(body, Sum) and body.over_samples


def reads_samples(expr: Expr) -> bool:
    """Whether `expr` reads a per-sample tensor."""
    return any(tensor.per_sample for tensor in tensors(expr))


def scattered(body: Expr) -> tuple[dict[Index, Expr], Expr]:
    """For a sum whose deltas say which entry each term belongs to, those subscripts and the term.

    For anything else the first is empty.
    """
    if not isinstance(body, Sum) or sums_samples(body):
        return {}, body
    places: dict[Index, Expr] = {}
    rest = []
    for factor in sympy.Mul.make_args(body.body):
        own = list(free_indices(factor) - set(body.bound))
        form = affine(factor.args[0] - factor.args[1]) if isinstance(factor, Delta) else None
        if form and len(own) == 1 and own[0] not in places and form[0].get(own[0]) in (1, -1):
            places[own[0]] = own[0] - (factor.args[0] - factor.args[1]) * form[0][own[0]]
        else:
            rest.append(factor)
    return places, sympy.Mul(*rest)


def sharing(sizes: Sizes, indices: Sequence[Index], term: Expr) -> list[Index]:
    """Up to two indices for a register tile: along each, another operand of `term` repeats."""
    lacking = {i: [a for a in accesses(term) if i not in free_indices(a)] for i in indices}

    def merit(index: Index) -> tuple[int, int]:
        return sum(a.tensor.per_sample for a in lacking[index]), sizes(index.size)

    best = sorted((i for i in indices if lacking[i]), key=merit, reverse=True)
    return best[:1] + [index for index in best if lacking[index] != lacking[best[0]]][:1]
