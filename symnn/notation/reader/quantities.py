"""Values with their shapes, and what it means to write two of them side by side."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

from sympy import Expr

from ...equations import syntax as s
from ...equations.atoms import BATCH, Shape
from ...equations.errors import ParseError
from ...equations.parser import parse_expression
from ...equations.scope import Scope
from ...equations.sizes import shape_text
from ...equations.syntax import call
from .choices import Choices


def number(value: int | Fraction) -> s.Node:
    """A number of either sign."""
    return s.Neg(s.Number(Fraction(-value))) if value < 0 else s.Number(Fraction(value))


ZERO, ONE = number(0), number(1)
_FROM_ONE = s.Slice(ONE)


def whole_number(expr: Expr) -> s.Node:
    """A size or a position in the equation language."""
    return parse_expression(str(expr))


@dataclass(frozen=True)
class Quantity:
    """A value. Where `shape` has the size BATCH it holds all samples, and `node` is one's."""

    node: s.Node
    shape: Shape = ()
    row: bool = False
    # An array whose size is left to its neighbours: "ones", "ones matrix" and "identity" are `node`
    # times that array, and "repeated" is `node` along one more axis.
    filler: str = ""
    # For a derivative, how many of its axes belong to what is differentiated.
    upper_axes: int | None = None
    # It is a layer's vector of units, before which a bias unit may be understood.
    takes_unit: bool = False

    @property
    def rank(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def own(self) -> Shape:
        """The shape of `node`."""
        return tuple(size for size in self.shape if size != BATCH)

    @property
    def column(self) -> s.Node:
        """`node`, without the `.T` that makes a vector a row."""
        node = self.node
        return node.operand if isinstance(node, s.Transpose) and len(self.own) == 1 else node

    def holding(self, node: s.Node) -> "Quantity":
        """Another value of the same shape."""
        return Quantity(node, self.shape, self.row, self.filler)


def transposed(value: Quantity) -> Quantity:
    """The transpose."""
    shape = (*value.shape[:-2], *value.shape[:-3:-1])
    if BATCH in shape or not shape:
        node = value.node
    elif value.rank == 1 and value.column is not value.node:
        node = value.column
    else:
        node = s.Transpose(value.node)
    row = not value.row and (value.rank == 1 or value.filler == "ones")
    return replace(value, node=node, shape=shape, row=row, upper_axes=None)


def with_unit(value: Quantity) -> Quantity:
    """A vector of units with the bias unit in front."""
    shape = tuple(size if size == BATCH else size + 1 for size in value.shape)
    longer = Quantity(call("with_bias", value.column), shape)
    return transposed(longer) if value.row else longer


def total(value: Quantity, axes: list[int], name: str = "sum") -> Quantity:
    """The sum, or another reduction, along some axes, of which the samples' may be one."""
    places = [place for place, size in enumerate(value.shape) if size != BATCH]
    own = [number(places.index(axis)) for axis in axes if axis in places]
    node = value.column
    if own and len(own) < len(places):
        node = call(name, node, axis=own[0] if len(own) == 1 else s.Items(tuple(own)))
    elif own:
        node = call(name, node)
    if len(own) < len(axes):
        node = call(f"batch_{name}", node)
    return Quantity(node, tuple(size for k, size in enumerate(value.shape) if k not in axes))


def _scaled(left: s.Node, right: s.Node) -> s.Node:
    return right if left == ONE else left if right == ONE else s.Binary("*", left, right)


class Algebra:
    """Combines quantities as a reader would, noting in `choices` where shapes do not fit."""

    def __init__(self, scope: Scope, choices: Choices, bias_units: bool) -> None:
        self._scope, self._choices, self._bias_units = scope, choices, bias_units
        self._asked = 0

    def _pick(self, *options: str) -> str:
        self._asked += 1
        return self._choices.pick(("algebra", self._asked, options), options)

    def same(self, first: Shape, second: Shape) -> bool:
        """Whether two shapes are equal."""
        return len(first) == len(second) and all(map(self._scope.same_size, first, second))

    def _misfit(self, left: Quantity, right: Quantity) -> None:
        self._choices.misfits(f"shapes {shape_text(left.shape)} and {shape_text(right.shape)} meet")

    def aligned(self, left: Quantity, right: Quantity) -> tuple[Quantity, Quantity]:
        """Both, written so that the equation language pairs their entries as a reader does."""
        left, right = self._stretched(left, right), self._stretched(right, left)
        small, large = sorted((left.shape, right.shape), key=len)
        pairs = zip(small[::-1], large[::-1], strict=False)
        fits = all(1 in pair or self._scope.same_size(*pair) for pair in pairs)
        batched = len(small) == 1 and BATCH in large and self.same(left.own, right.own)
        if not fits and not batched and small != (BATCH,):
            self._misfit(left, right)
        return left, right

    def _stretched(self, value: Quantity, other: Quantity) -> Quantity:
        if value.filler == "identity" and other.rank > 1:
            eye = call("eye", whole_number(other.shape[-1]))
            return Quantity(_scaled(value.node, eye), other.shape[-1:] * 2)
        if (
            value.filler == "repeated"
            and value.shape == (BATCH,)
            and other.shape == other.own != ()
        ):
            return Quantity(value.node, (*other.own, BATCH))
        if self._bias_units and len(value.own) == len(other.own) == 1:
            if self.same(value.own, (other.own[0] + 1,)):  # the bias unit's entry is dropped
                return Quantity(s.Subscript(value.column, (_FROM_ONE,)), other.shape)
        down = value.rank == 1 and other.rank == 2 and BATCH not in (*value.shape, *other.shape)
        if down and not value.row and self.same(value.shape, other.shape[:1]):
            ambiguous = self.same(value.shape, other.shape[1:]) and not value.filler
            if not ambiguous or self._pick("along", "down") == "down":
                shape = (*value.shape, other.shape[0] ** 0)
                return Quantity(call("reshape", value.node, *map(whole_number, shape)), shape)
        return value

    def elementwise(self, nodes_to_node: Callable[..., s.Node], *values: Quantity) -> Quantity:
        """`nodes_to_node(*nodes)`, entry by entry."""
        widest = max(values, key=lambda v: (v.rank, sum(size != 1 for size in v.shape)))
        for value in values:
            widest = self.aligned(value, widest)[1]
        fitted = [self.aligned(value, widest)[0] for value in values]
        widest = max((widest, *fitted), key=lambda value: value.rank)
        row = widest.rank == 1 and all(value.row for value in fitted if value.shape)
        fillers = {value.filler for value in fitted if value.rank == widest.rank} - {""}
        filler = "repeated" if widest.shape and fillers else min(fillers, default="")
        node = nodes_to_node(*(value.node for value in fitted))
        return Quantity(node, widest.shape, row, filler)

    def add(self, terms: list[Quantity]) -> Quantity:
        """The sum of the terms."""
        if any(term.filler == "identity" for term in terms) and not any(t.shape for t in terms):
            sizes = {size for tensor in self._scope.tensors.values() for size in tensor.shape}
            size = self._choices.pick("identity", sorted(sizes, key=str) or [BATCH])
            terms = [self._stretched(term, Quantity(ONE, (size, size))) for term in terms]
        return self.elementwise(lambda *nodes: s.Add(nodes), *terms)

    def binary(self, op: str, left: Quantity, right: Quantity) -> Quantity:
        """`left op right`, entry by entry."""
        if op == "*":
            return self.elementwise(_scaled, left, right)
        return self.elementwise(lambda a, b: s.Binary(op, a, b), left, right)

    def times(self, sign: str, left: Quantity, right: Quantity) -> Quantity:
        """The product that `sign` makes; an empty sign is juxtaposition."""
        if sign == "odot":
            repeated = "repeated" in (left.filler, right.filler)
            ranks = {sum(size != 1 for size in side.shape) for side in (left, right)} - {0}
            if len(ranks) > 1 and left.rank != right.rank and not repeated:
                self._choices.misfits("an elementwise product needs equal shapes")
            return self.binary("*", left, right)
        if sign == "otimes" and left.rank == right.rank == 1:
            if not self.same(left.shape, right.shape) or self._pick("outer", "each") == "outer":
                return self._outer(left, right)
            return self.binary("*", left, right)
        if (filled := self._with_ones(left, right)) is not None:
            return filled
        if not left.shape or not right.shape:
            kept = right if right.shape or right.filler else left
            return replace(kept, node=_scaled(left.node, right.node), takes_unit=False)
        if (chained := self._chain(left, right) or self._chain(right, left)) is not None:
            return chained
        if left.rank == right.rank == 1 and left.row != right.row:
            return self._matmul(left, right) if left.row else self._outer(left, right)
        if self.same(left.shape, right.shape):
            square = left.rank > 1 and self.same(left.shape[-1:], right.shape[-2:-1])
            options = ("matmul", "each") if square else ("each",)
            options = ("each", "matmul") if left.rank == 1 and sign else options
            if self._pick(*options) == "each":
                return self.binary("*", left, right)
        elif left.rank == right.rank == 1 and not (sign and self._longer(left, right)):
            return self.binary("*", left, right)
        elif sign and left.rank != right.rank and self._pick("matmul", "each") == "each":
            return self.binary("*", left, right)
        return self._matmul(left, right)

    def _longer(self, weights: Quantity, units: Quantity) -> bool:
        return units.takes_unit and self.same(weights.shape, (units.own[0] + 1,))

    def _with_ones(self, left: Quantity, right: Quantity) -> Quantity | None:
        """A product with a vector or matrix of ones, which sums or repeats the other factor."""
        if left.filler == right.filler == "ones":
            return Quantity(_scaled(left.node, right.node), filler="ones matrix")
        for ones, other, axis in ((left, right, 0), (right, left, left.rank - 1)):
            if ones.filler.startswith("ones") and other.shape:
                sums = ones.filler == "ones matrix" or ones.row == (ones is left)
                value = total(other, [axis]) if sums else other
                value = transposed(value) if sums and ones is left and value.rank == 1 else value
                filler = "" if sums and ones.filler == "ones" else "repeated"
                return replace(value, node=_scaled(ones.node, value.node), filler=filler)
        return None

    def _chain(self, outer: Quantity, inner: Quantity) -> Quantity | None:
        """One link of the chain rule that no matrix product can write."""
        count = inner.upper_axes
        if not count or inner.rank < 3 or not self.same(outer.shape, inner.shape[:count]):
            return None
        self._asked += 1
        indices = tuple(s.Name(f"chain{self._asked}_{axis}") for axis in range(count))
        entries = (s.Subscript(outer.column, indices), s.Subscript(inner.node, indices))
        return Quantity(call("sum", s.Binary("*", *entries), *indices), inner.shape[count:])

    def _unit_or_not(self, value: Quantity) -> Quantity:
        return (
            with_unit(value) if value.takes_unit and self._pick("unit", "none") == "unit" else value
        )

    def _outer(self, left: Quantity, right: Quantity) -> Quantity:
        left, right = self._unit_or_not(left), self._unit_or_not(right)
        return Quantity(_outer_node(left, right), (*left.shape, *right.shape))

    def _matmul(self, left: Quantity, right: Quantity) -> Quantity:
        def inner() -> tuple[Expr, Expr]:
            return left.shape[-1], right.shape[-2:][0]

        if right.takes_unit and self._scope.same_size(inner()[0], inner()[1] + 1):
            right = with_unit(right)
        elif left.takes_unit and self._scope.same_size(inner()[0] + 1, inner()[1]):
            left = with_unit(left)
        if not self._scope.same_size(*inner()) or (right.row and right.shape != (BATCH,)):
            self._misfit(left, right)
        shape = (*left.shape[:-1], *right.shape[-1:] * (right.rank > 1))
        shape = (*right.shape[:-2], *shape) if left.rank < right.rank > 2 else shape
        if inner() == (BATCH, BATCH):
            left, right = self._unit_or_not(left), self._unit_or_not(right)
            node: s.Node = call("batch_sum", _outer_node(left, right))
            return _as_row(Quantity(node, (*left.own, *right.own)), left.row)
        if shape.count(BATCH) > 1:
            raise ParseError("a product that pairs different samples cannot be checked.")
        if BATCH in shape:
            return Quantity(s.Binary("@", left.column, right.column), shape, left.row)
        return Quantity(s.Binary("@", left.node, right.node), shape, left.row and len(shape) == 1)


def _as_row(value: Quantity, row: bool) -> Quantity:
    return transposed(value) if row and value.rank == 1 else value


def _outer_node(left: Quantity, right: Quantity) -> s.Node:
    if left.own and right.own:
        return call("outer", left.column, right.column)
    return _scaled(left.column, right.column)
