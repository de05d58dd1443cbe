"""Prints products and quotients, of scalars, of arrays entry by entry, and of matrices."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ...equations import syntax as s
from ...equations.atoms import Shape
from ...equations.nodes import Access
from ...equations.syntax import is_call
from . import tex
from .tex import ATOM, FRACTION, HADAMARD, Tex

if TYPE_CHECKING:
    from .typesetter import At, Typesetter


def is_scalar(shape: Shape) -> bool:
    """Whether an array of this shape holds one number."""
    return all(size == 1 for size in shape)


def is_matmul(node: s.Node) -> bool:
    """Whether `node` is a product by `@`."""
    return isinstance(node, s.Binary) and node.op == "@"


def _factors(node: s.Node) -> Iterator[s.Node]:
    if isinstance(node, s.Binary) and node.op == "*":
        yield from _factors(node.left)
        yield from _factors(node.right)
    else:
        yield node


def product(setter: "Typesetter", node: s.Binary, at: "At") -> Tex:
    """`a * b * c`, or that over a divisor. A sign on the first factor goes in front."""
    first, *others = _factors(node.left if node.op == "/" else node)
    factors = [*_factors(first.operand if isinstance(first, s.Neg) else first), *others]
    parts = _Product(setter, node, at)
    printed = parts.side_by_side(factors) if node.op == "*" else parts.quotient(factors)
    return tex.negated(printed) if isinstance(first, s.Neg) else printed


class _Product:
    """Prints some of the factors of `whole`."""

    def __init__(self, setter: "Typesetter", whole: s.Binary, at: "At") -> None:
        self.setter, self.whole, self.at = setter, whole, at

    def is_array(self, node: s.Node) -> bool:
        return not self.at and not is_scalar(self.setter.shape(node))

    def side_by_side(self, factors: Sequence[s.Node], lead: Sequence[Tex] = ()) -> Tex:
        r"""Scalars next to each other, and `\odot` between arrays."""
        arrays = [factor for factor in factors if self.is_array(factor)]
        named = sum(not isinstance(factor, s.Number) for factor in factors)
        groups, met = [list(lead)], False
        for factor in factors:
            if not self.is_array(factor):
                printed = self.setter.operand(factor, self.at)
                inner = is_matmul(factor) and not self.at and named > 1
                groups[-1].append(printed.within(ATOM) if inner else printed)
                continue
            printed = self.setter.spread(factor, self.whole, self.at)
            if len(arrays) > 1 and not is_call(factor, "log"):
                printed = printed.within(FRACTION)
            groups += [[]] if met else []
            groups[-1].append(printed)
            met = True
        *front, last = (tex.juxtaposed(group) for group in groups)
        if not front:
            return last
        texts = (*(part.closed or part.text for part in front), last.text)
        return Tex(r" \odot ".join(texts), HADAMARD)

    def quotient(self, factors: Sequence[s.Node]) -> Tex:
        r"""`\frac{a}{b}`; or `\frac{c}{b} a`, where a large `a` is divided by a scalar."""
        setter, divisor = self.setter, self.whole.right
        if self.is_array(divisor):
            below = setter.spread(divisor, self.whole, self.at).text
            return tex.fraction(self._numerator(factors), below)
        below = setter.operand(divisor, self.at).text
        if tex.is_tall(below):
            return tex.fraction(self._numerator(factors), below)
        match factors[0]:  # lam / 2 * e / N
            case s.Binary("/", left, s.Number() as number) if not isinstance(left, s.Neg):
                factors = [*_factors(left), *factors[1:]]
                below = tex.juxtaposed([setter.tex(number), setter.operand(divisor, self.at)]).text
        reads = [setter.value(node).expr.has(Access) for node in (*factors, divisor)]
        coefficient = not reads[0] and not isinstance(factors[0], s.Number) and len(factors) > 1
        large = [
            tex.is_tall(setter.operand(factor, self.at).text)
            or (not reads[-1] and (self.is_array(factor) or (coefficient and read)))
            for factor, read in zip(factors, reads, strict=False)
        ]
        if not any(large) or not any(reads):
            return tex.fraction(self._numerator(factors), below)
        small = (n for n, factor in enumerate(factors) if large[n] or self.is_array(factor))
        cut = next(small)
        above = self._numerator(factors[:cut]) if cut else "1"
        return self.side_by_side(factors[cut:], [tex.fraction(above, below)])

    def _numerator(self, factors: Sequence[s.Node]) -> str:
        return self.side_by_side(factors).text


def matmul(setter: "Typesetter", node: s.Binary) -> Tex:
    """Vectors are columns, so one on the left is transposed, or goes to the right of the matrix."""
    products: list[s.Binary] = []
    first: s.Node = node
    while isinstance(first, s.Binary) and first.op == "@":
        products.insert(0, first)
        first = first.left
    printed = [_link(setter, first.operand if isinstance(first, s.Neg) else first)]
    row = setter.value(first).row
    for part in products:
        column = len(setter.shape(part.left)) == 1 and not row
        if not column or setter.value(part.right).row:
            printed.append(_link(setter, part.right))
        elif len(setter.shape(part.right)) == 1 or not setter.shape(node):
            printed, row = (
                [tex.transposed(tex.juxtaposed(printed)), _link(setter, part.right)],
                True,
            )
        elif isinstance(part.right, s.Transpose):
            printed.insert(0, _link(setter, part.right.operand))
        else:
            printed.insert(0, tex.transposed(setter.tex(part.right)))
        row = row and len(setter.shape(part)) == 1
    whole = tex.juxtaposed(printed)
    return tex.negated(whole) if isinstance(first, s.Neg) else whole


def _link(setter: "Typesetter", node: s.Node) -> Tex:
    printed = setter.tex(node)
    return printed.within(FRACTION) if is_matmul(node) else printed
