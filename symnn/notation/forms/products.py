"""Writes products: signs, coefficients and quotients, and the order of the factors."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING

import sympy
from sympy import Expr

from ...equations import syntax as s
from ...equations.atoms import Index, fresh_index
from ...equations.binders import Sum, free_indices, substitute
from ...equations.nodes import Access, Delta, Partial
from ...equations.sizes import is_size
from ...equations.syntax import call, is_call
from ...equations.text import number_text
from ...equations.traversal import tensors, transform
from . import contractions
from .arrays import Array, Axes, NoForm, elementwise, joined, matmul, outer
from .contractions import Piece, pieces
from .style import is_gradient

if TYPE_CHECKING:
    from .builder import Builder

_ONE = s.Number(Fraction(1))


def times(left: s.Node, right: s.Node) -> s.Node:
    """`left * right`, with a sign in front and no factor 1."""
    if isinstance(left, s.Neg):
        return s.Neg(times(left.operand, right))
    return right if left == _ONE else s.Binary("*", left, right)


def common_number(total: Expr) -> Expr:
    """The number that SymPy multiplied into every term of a sum of tensors; else 1."""
    numbers = {abs(term.as_coeff_Mul()[0]) for term in total.args}
    shared = numbers.pop()
    return shared if not numbers and shared.is_Rational and tensors(total) else sympy.S.One


def with_unit(expr: Expr, unit: Index) -> Expr:
    """`expr` with `unit` as the subscript of each tensor's first axis of size 1."""

    def rule(node: Expr) -> Expr:
        if isinstance(node, Access) and 1 in node.tensor.axes and unit not in node.subscripts:
            place = node.tensor.axes.index(1)
            if node.subscripts[place] == 0:
                before, after = node.subscripts[:place], node.subscripts[place + 1 :]
                return Access(node.tensor, *before, unit, *after)
        return node

    return transform(expr, rule, lambda node: any(1 in t.shape for t in tensors(node)))


def product(builder: "Builder", factors: Sequence[Expr], bound: Axes, axes: Axes) -> Array:
    """The product of `factors`, summed over `bound`."""
    found = [piece for part in pieces(factors, bound) for piece in _opened(part)]
    if axes and _hides_unit_sum(found):
        unit = fresh_index(sympy.S.One)
        relabelled = [with_unit(factor, unit) for factor in factors]
        with suppress(NoForm):
            return product(builder, relabelled, (*bound, unit), axes)
    scale, found = _scale(builder, found)
    arrays: list[tuple[Piece, Array]] = []
    for piece in sorted(found, key=lambda p: sorted(t.name for t in tensors(p.body))):
        count = contractions.count(piece)
        if count not in (1, 2) and (scale.as_numer_denom()[1] / count).as_numer_denom()[1] == 1:
            if mean := contractions.mean(builder, piece, axes):
                scale *= count
                arrays.append((replace(piece, divisor=count), mean))
                continue
        arrays.append((piece, _piece(builder, piece, axes)))
    return _with_rows(builder, scale, arrays, axes)


def _opened(piece: Piece) -> Iterator[Piece]:
    """`piece`, with each factor outside of every sum that it does not depend on."""
    (first, *others) = piece.factors
    if not others and isinstance(first, Sum):
        body, bound = first.open()
        for part in pieces([body], (*piece.bound, *bound)):
            yield from _opened(part)
    else:
        yield piece


def _hides_unit_sum(found: Sequence[Piece]) -> bool:
    """Whether a one-row matrix meets a one-entry vector: a sum of one term, taken already."""
    plain = [piece.factors[0] for piece in found if not piece.bound]
    rows = [f for f in plain if isinstance(f, Access) and _is_unit_row(f) and f.tensor.shape[1:]]
    return bool(rows) and any(
        factor != rows[0] and any(tensor.shape[:1] == (1,) for tensor in tensors(factor))
        for factor in plain
    )


def _is_unit_row(read: Access) -> bool:
    return read.tensor.shape[:1] == (1,) and read.subscripts[read.tensor.per_sample] == 0


def _scale(builder: "Builder", found: Sequence[Piece]) -> tuple[Expr, list[Piece]]:
    """The product of the numbers and sizes, and the other pieces with their differences turned."""
    scale = sympy.S.One
    rest: list[Piece] = []
    for piece in found:
        factors = []
        for factor in piece.factors:
            number = common_number(factor) if factor.is_Add else sympy.S.One
            scale *= number
            factors.append(factor / number)
        if not piece.bound and is_size(factors[0]) and not factors[0].is_Add:
            scale *= factors[0]
        elif factors == [-sympy.oo]:
            scale = -scale
            rest.append(Piece((sympy.oo,), ()))
        else:
            rest.append(Piece(tuple(factors), piece.bound))
    negative = bool(scale.as_coeff_Mul()[0] < 0)
    turned, now = builder.style.oriented([f for p in rest for f in p.factors], negative)
    stream = iter(turned)
    rest = [Piece(tuple(next(stream) for _ in p.factors), p.bound) for p in rest]
    return (scale if now == negative else -scale), rest


def _is_divisor(piece: Piece) -> bool:
    exponent = piece.factors[0].as_base_exp()[1]
    return not piece.bound and piece.factors[0].is_Pow and exponent.is_Rational and exponent < 0


def _piece(builder: "Builder", piece: Piece, axes: Axes) -> Array:
    """A factor, or the reciprocal of a divisor."""
    if piece.bound:
        return builder.fit(contractions.contraction(builder, piece, axes), axes)
    return builder.array(1 / piece.factors[0] if _is_divisor(piece) else piece.factors[0], axes)


def _with_rows(
    builder: "Builder", scale: Expr, arrays: Sequence[tuple[Piece, Array]], axes: Axes
) -> Array:
    """The product, where a vector that scales rows enters by `outer` or `diag`."""
    labels = {piece: piece.labels(builder) for piece, _ in arrays}
    eye = [
        p for p, array in arrays if isinstance(p.factors[0], Delta) and is_call(array.node, "eye")
    ]
    if len(axes) != 2 or not any(labels.values()):
        return _written(builder, scale, arrays)
    row, column = axes
    scalars = [pair for pair in arrays if not labels[pair[0]]]
    rows, columns, both = (
        [piece for piece, _ in arrays if labels[piece] == wanted]
        for wanted in ({row}, {column}, {row, column})
    )
    spread = any(_spreads(array) for piece, array in arrays if piece in rows)

    def vector(chosen: Sequence[Piece], index: Index) -> Array:
        return builder.exact(sympy.Mul(*(piece.expr for piece in chosen)), (index,))

    if eye and both == eye and (rows or columns):
        entries = substitute(sympy.Mul(*(p.expr for p in (*rows, *columns))), {column: row})
        whole = Array(call("diag", builder.exact(entries, (row,)).node), axes)
    elif not spread and (both or not columns or all(map(_is_column, rows))):
        return _written(builder, scale, arrays)
    elif not both:
        whole = outer(vector(rows, row), vector(columns, column))
    else:
        rest = builder.exact(sympy.Mul(*(piece.expr for piece in (*both, *columns))), axes)
        whole = matmul(Array(call("diag", vector(rows, row).node), (row, row)), rest)
    return _written(builder, scale, [*scalars, (None, whole)])


def _is_column(piece: Piece) -> bool:
    return any(1 in tensor.shape[1:] for tensor in tensors(piece.body))


def _spreads(array: Array) -> bool:
    return any(is_call(part, "ones") for part in s.walk(array.node))


def _written(
    builder: "Builder", scale: Expr, arrays: Sequence[tuple[Piece | None, Array]]
) -> Array:
    """`-number * scalars * arrays / divisors`."""

    def key(pair: tuple[Piece | None, Array]) -> tuple[object, ...]:
        piece, array = pair
        if piece is None:
            return (2,)
        trails = is_call(array.node, "sum", "mean", "batch_sum", "batch_mean") and plain
        group = 3 if trails else int(bool(array.axes) and None not in array.axes)
        return (
            group,
            _letter_order(builder, piece),
            builder.style.factor_key(piece.expr, array.node, sums),
        )

    sums = [piece.body for piece, _ in arrays if piece and piece.body.is_Add]
    plain = all(piece and not array.chain for piece, array in arrays)
    number, above, below = _coefficient(builder, scale)
    for piece, array in sorted(arrays, key=key):
        (below if piece and _is_divisor(piece) else above).append(array.node)
    if not below and len(above) == 1 and len(arrays) == 1 and number == 1:
        return arrays[0][1]
    if abs(number) != 1 or not above:
        above.insert(0, s.Number(abs(number)))
    node = joined("*", _one_root(above))
    node = s.Binary("/", node, joined("*", _one_root(below))) if below else node
    return elementwise(s.Neg(node) if number < 0 else node, (array for _, array in arrays))


def _one_root(factors: Sequence[s.Node]) -> list[s.Node]:
    """`sqrt(2 * pi)`, which SymPy splits."""
    merged: list[s.Node] = []
    for factor in factors:
        match merged[-1:], factor:
            case [s.Call("sqrt", (s.Number() as number,))], s.Call("sqrt", (s.Name("pi") as pi,)):
                merged[-1] = call("sqrt", s.Binary("*", number, pi))
            case _:
                merged.append(factor)
    return merged


def _letter_order(builder: "Builder", piece: Piece) -> int:
    """In index form, factors follow the left side's indices: `(p[k] - y[k]) * x[i]`."""
    first = piece.factors[0]
    indices = free_indices(piece.expr) - {builder.sample}
    if (
        not builder.indexed
        or not indices
        or (isinstance(first, Access) and is_gradient(first.tensor))
    ):
        return -1
    last = len(builder.free)
    summed = not indices <= builder.free.keys()
    if summed and isinstance(first, Access) and not builder.style.varies(first.tensor):
        return -1  # sum(w[k] * x[t + k], k)
    if not tensors(first) or isinstance(first, Partial):
        return last
    return max(
        (place for place, index in enumerate(builder.free) if index in indices), default=last
    )


def _coefficient(builder: "Builder", scale: Expr) -> tuple[Fraction, list[s.Node], list[s.Node]]:
    """The leading number of `scale`, its other factors and its divisors."""
    rational, rest = scale.as_coeff_Mul()
    number = Fraction(rational.p, rational.q)
    above: list[s.Node] = []
    below: list[s.Node] = []
    for factor in sorted(sympy.Mul.make_args(rest), key=str) if rest != 1 else ():
        base, exponent = factor.as_base_exp()
        if base.is_Integer and exponent == sympy.S.Half and number.denominator % base.p == 0:
            number, exponent = number * base.p, -exponent  # 1 / sqrt(2), not sqrt(2) / 2
        (above if exponent > 0 else below).append(builder.scalar(base ** abs(exponent)))
    unit = abs(number.numerator) == 1 and number.denominator < 100
    decimal = number.denominator >= 10 and not unit and "/" not in number_text(abs(number))
    if number.denominator > 1 and not (decimal and math.log2(number.denominator) % 1):
        below.insert(0, s.Number(Fraction(number.denominator)))
        number = Fraction(number.numerator)
    return number, above, below
