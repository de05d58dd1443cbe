"""Array operations in terms of entries: broadcasting, products, reductions and rearrangement."""

import math
from collections.abc import Callable, Sequence

import sympy
from sympy import Expr

from . import limits
from .atoms import Index, Shape, fresh_index, fresh_indices
from .binders import Binder, Sum, substitute
from .errors import LimitError, ShapeError
from .functions import monomial_factor
from .nodes import ONE, ZERO, Compare, Delta, Inside, Where
from .scope import Scope
from .sizes import shape_text
from .values import Value, checked


def broadcast_shape(scope: Scope, shapes: Sequence[Shape], what: str) -> Shape:
    """The shape that these broadcast to, from the last axis."""
    sizes: list[Expr] = []
    for axis in range(-max(map(len, shapes)), 0):
        size = ONE
        for other in (shape[axis] for shape in shapes if len(shape) >= -axis and shape[axis] != 1):
            met = other if size == 1 else scope.meet(size, other, what)
            if met is None:
                listed = " and ".join(dict.fromkeys(shape_text(s) for s in shapes if s))
                raise ShapeError(
                    f"{what}: shapes {listed} do not match, as size {size} meets size {other}."
                    " Axes pair up from the last; check for a missing .T, @ or keepdims=True."
                )
            size = met
        sizes.append(size)
    return tuple(sizes)


def spread(own: Sequence[Index], indices: Sequence[Index]) -> list[Expr]:
    """The subscripts at which an array over `own` is read when broadcast over `indices`."""
    pairs = zip(own, indices[len(indices) - len(own) :], strict=True)
    return [ZERO if mine.size == 1 and index.size != 1 else index for mine, index in pairs]


def elementwise(scope: Scope, combine: Callable[..., Expr], what: str, *values: Value) -> Value:
    """`combine` applied to matching entries."""
    shape = broadcast_shape(scope, [value.shape for value in values], what)
    indices = next((v.indices for v in values if v.shape == shape), None) or fresh_indices(shape)
    entries = [value.at(spread(value.indices, indices)) for value in values]
    row = len(shape) == 1 and all(value.row for value in values if value.indices)
    return Value(checked(sympy.S(combine(*entries))), indices, row)


def transpose(value: Value) -> Value:
    """`value.T`."""
    if len(value.indices) < 2:
        return Value(value.expr, value.indices, bool(value.indices) and not value.row)
    *front, rows, columns = value.indices
    return Value(value.expr, (*front, columns, rows))


def outer(left: Value, right: Value) -> Value:
    """Every entry of `left` times every entry of `right`."""
    indices = fresh_indices(right.shape)
    return Value(left.expr * right.at(indices), (*left.indices, *indices))


def matmul(scope: Scope, left: Value, right: Value, what: str) -> Value:
    """`left @ right`."""
    shapes = f"{what}: {shape_text(left.shape)} times {shape_text(right.shape)}"
    if not left.indices or not right.indices:
        raise ShapeError(f"{shapes} has a scalar on one side. Use * for that.")
    if right.row and len(left.indices) == 1 and not left.row:
        return outer(left, right)
    if right.row:
        if left.shape[-1] != 1 or left.row:
            raise ShapeError(f"{shapes} has a row on the right. Leave out the vector's .T.")
        right = Value(right.expr, (fresh_index(ONE), *right.indices))
    inner = scope.meet(left.shape[-1], right.shape[-2:][0], what)
    if inner is None:
        raise ShapeError(
            f"{shapes} needs equal inner sizes, but {left.shape[-1]} meets {right.shape[-2:][0]}."
            " Check the order of the factors, or a missing .T."
        )
    k = fresh_index(inner)
    front = fresh_indices(broadcast_shape(scope, [left.shape[:-2], right.shape[:-2]], what))
    rows = fresh_indices(left.shape[-2:-1])
    columns = fresh_indices(right.shape[-1:] if len(right.indices) > 1 else ())
    product = left.at([*spread(left.indices[:-2], front), *rows, k]) * right.at(
        [*spread(right.indices[:-2], front), k, *columns]
    )
    indices = (*front, *rows, *columns)
    return Value(Sum.over(checked(product), [k]), indices, left.row and len(indices) == 1)


def reduce(
    value: Value, kind: Callable[[Expr, list[Index]], Expr], axes: Sequence[int], keep: bool
) -> Value:
    """`value` reduced along `axes`, which stay with size 1 if `keep`."""
    over = [value.indices[axis] for axis in sorted(axes)]
    rest = [fresh_index(ONE) if i in over else i for i in value.indices if keep or i not in over]
    return Value(kind(value.expr, over) if over else value.expr, tuple(rest))


def normalise(value: Value, kind: type[Binder], over: Sequence[Index]) -> Value:
    """Softmax or its logarithm along the indices `over`."""
    inner = fresh_indices(index.size for index in over)
    body = substitute(value.expr, dict(zip(over, inner, strict=True)))
    return Value(kind.over(body, inner, over), value.indices, value.row)


def matrix(
    scope: Scope, value: Value, what: str, square: bool = True
) -> tuple[Expr, tuple[Index, ...], tuple[Index, ...]]:
    """The entry of a stack of matrices, its leading indices, and its row and column."""
    sizes = value.shape[-2:]
    if len(sizes) < 2 or (square and scope.meet(sizes[0], sizes[1], what) is None):
        kind = "a square matrix" if square else "a matrix"
        raise ShapeError(f"{what} needs {kind}, got {shape_text(value.shape)}.")
    front, own = value.indices[:-2], fresh_indices([sizes[0]] * 2 if square else sizes)
    return value.at((*front, *own)), front, own


def pad(value: Value, axis: int, before: Expr, after: Expr, filler: Expr) -> Value:
    """`value` with `filler` added at both ends of an axis."""
    old = value.indices[axis]
    new = fresh_index(old.size + before + after)
    shifted = substitute(value.expr, {old: new - before})
    indices = tuple(new if index == old else index for index in value.indices)
    return Value(Where(Inside(new - before, old.size), shifted, filler), indices)


def concat(scope: Scope, parts: Sequence[Value], axis: int, what: str) -> Value:
    """The parts joined along an axis. A scalar counts as one entry."""
    rank = max(1, *(len(part.indices) for part in parts))
    sizes: list[Expr | None] = list(next((p.shape for p in parts if p.indices), (ONE,)))
    for part in (part for part in parts if part.indices):
        sizes = [
            mine if k == axis or mine is None else scope.meet(mine, other, what)
            for k, (mine, other) in enumerate(zip(sizes, part.shape, strict=False))
        ]
        if len(part.indices) != rank or None in sizes:
            listed = " and ".join(shape_text(p.shape) for p in parts)
            raise ShapeError(f"{what}: shapes {listed} must match on all other axes.")
    lengths = [part.shape[axis] if part.indices else ONE for part in parts]
    sizes[axis] = sum(lengths)
    indices = fresh_indices(sizes)
    joined: Expr | None = None
    for place, part in enumerate(parts):
        position = indices[axis] - sum(lengths[:place])
        subscripts = [position if k == axis else index for k, index in enumerate(indices)]
        piece = part.at(subscripts) if part.indices else part.expr
        joined = piece if joined is None else Where(Inside(position, lengths[place]), piece, joined)
    return Value(joined, indices)


def reshape(scope: Scope, value: Value, shape: Shape, what: str) -> Value:
    """The same entries, in row-major order, under another shape."""
    old, new = math.prod(value.shape, start=ONE), math.prod(shape, start=ONE)
    if scope.meet(old, new, what) is None:
        raise ShapeError(f"{what}: {shape_text(value.shape)} has {old} entries, not {new}.")
    indices = fresh_indices(shape)
    source, target = list(value.indices), list(indices)
    kept: dict[Index, Expr] = {}
    for end in (0, -1):
        while source and target and source[end].size == target[end].size:
            kept[source.pop(end)] = target.pop(end)
    if len(source) == 1:
        return Value(substitute(value.expr, kept | {source[0]: _flat(target)}), indices)
    chosen = Delta(_flat(target), _flat(source)) * substitute(value.expr, kept)
    return Value(Sum.over(chosen, source), indices)


def _flat(indices: Sequence[Index]) -> Expr:
    """The row-major position of an entry."""
    terms = (index * math.prod(i.size for i in indices[k + 1 :]) for k, index in enumerate(indices))
    return sympy.Add(*terms)


def monomial_count(variables: Expr | int, degree: int) -> Expr:
    """How many monomials of degree 1 to `degree` there are: C(variables + degree, degree) - 1."""
    rising = sympy.Mul(*(sympy.S(variables) + k for k in range(1, degree + 1)))
    return rising / math.factorial(degree) - 1


def monomials(value: Value, degree: int) -> Value:
    """All products of 1 to `degree` entries of a vector."""
    variables = value.shape[0]
    count = monomial_count(variables, degree)
    if count.is_Integer and count * degree > limits.MONOMIAL_FACTORS:
        raise LimitError(
            f"{int(variables):,} inputs have {int(count):,} monomials of degree 1 to {degree}, too"
            f" many to build: monomials times degree may be at most {limits.MONOMIAL_FACTORS:,}."
            " Lower the degree, or use a hidden layer."
        )
    m = fresh_index(count)
    factors = [monomial_factor(m, k, variables) for k in range(degree)]
    later = (Where(Compare("<=", 0, factor), value.at([factor]), 1) for factor in factors[1:])
    return Value(sympy.Mul(value.at(factors[:1]), *later), (m,))
