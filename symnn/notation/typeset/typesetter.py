"""Prints the operators of one statement, knowing the shape of each of its parts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import sympy

from ...equations import syntax as s
from ...equations.atoms import Index, Shape
from ...equations.nodes import Access
from ...equations.sizes import affine
from ...equations.values import Value
from ..symbols import Symbol, subscript_list
from . import calls, tex
from .positions import Pick, Positions, Span, tight
from .tex import ATOM, HADAMARD, PRODUCT, RELATION, SUM, Tex

if TYPE_CHECKING:
    from ..latex import Printer

At = tuple[Pick, ...]
ONES = Tex(r"\mathbf{1}")
_RELATIONS = {"<": "<", "<=": r"\le", ">": ">", ">=": r"\ge", "==": "=", "!=": r"\ne"}


class Typesetter:
    """`parts` are the lowered values of `nodes` and of all below them, by `id`.

    A method's `at` picks along the node's first axes. Picks go down to the names where they can,
    so that an entry of `y * log(p)` is printed with the entries of `y` and `p`.
    """

    def __init__(
        self, printer: "Printer", nodes: Sequence[s.Node], parts: Mapping[int, Value]
    ) -> None:
        self.printer, self.symbols, self.parts = printer, printer.symbols, parts
        self.in_batch_sum = False
        self.positions = Positions(self, nodes)

    def value(self, node: s.Node) -> Value:
        """What `node` was lowered to."""
        return self.parts[id(node)]

    def shape(self, node: s.Node) -> Shape:
        """The shape of `node`."""
        return self.value(node).shape

    def counts_from_zero(self, node: s.Node) -> bool:
        """Whether the last axis of `node` starts with the bias unit."""
        match node:
            case s.Name(name) | s.Call("grad", (s.Name(name),)):
                return name in self.symbols.from_zero
        return isinstance(node, s.Call) and node.name == "with_bias"

    def tex(self, node: s.Node, at: At = ()) -> Tex:
        """`node`, or the part of it that `at` picks."""
        match node:
            case s.Number():
                return tex.number(node)
            case s.Name():
                return self._name(node, at)
            case s.Subscript():
                return self._subscript(node, at)
            case s.Call() if not at or calls.takes_picks(self, node, at):
                return calls.call(self, node, at)
            case _ if at and not self.is_entry(node, at):
                return self.picked(self.tex(node), at)
            case s.Neg(operand):
                return tex.negated(self.tex(operand, at))
            case s.Add():
                return self._sum(node, at)
            case s.Binary("**", base, exponent):
                power = self.operand(exponent, at, script=True).text
                dot = r"\odot " if self.shape(node) and not at and self.shape(base) else ""
                return tex.raised(self.operand(base, at), dot + power)
            case s.Binary("*" | "/"):
                return self._product(node, at)
            case s.Binary("@") if not at:
                return self._matmul(node)
            case s.Comparison():
                return self._indicator(node, at)
            case s.Transpose(operand) if len(at) != 1 and self.shape(operand):
                if at:
                    return self.tex(operand, (*at[:-2], at[-1], at[-2]))
                return tex.transposed(self.tex(operand))
            case s.Transpose(operand):
                return self.tex(operand, at)
        return self.picked(self.tex(node), at)

    def is_entry(self, node: s.Node, at: At) -> bool:
        """Whether `at` picks one number of `node`."""
        return len(at) == len(self.shape(node)) and not any(isinstance(p, Span | str) for p in at)

    def picked(self, whole: Tex, at: At) -> Tex:
        """`whole` with subscripts."""
        return tex.lowered(whole, subscript_list(self.positions.picks(at))) if at else whole

    def operand(self, node: s.Node, at: At, script: bool = False) -> Tex:
        """An operand of an elementwise operation whose entry `at` is wanted."""
        shape = self.shape(node)
        pairs = zip(at[len(at) - len(shape) :], shape, strict=False) if at else ()
        own = tuple(sympy.S.Zero if size == 1 and not _is_unit(p) else p for p, size in pairs)
        if script and isinstance(node, s.Number) and node.value.denominator > 1 and not node.text:
            return Tex(str(node.value))
        if script and isinstance(node, s.Neg):
            return tex.negated(self.operand(node.operand, at, script))
        return self.tex(node, own)

    def spread(self, node: s.Node, whole: s.Node, at: At) -> Tex:
        """An operand of `whole`, with the vectors of ones that broadcasting implies."""
        own, wanted = self.shape(node)[-2:], self.shape(whole)[-2:]
        printed = self.operand(node, at)
        lacks = [
            size != 1 and (axis >= len(own) or own[-1 - axis] == 1)
            for axis, size in enumerate(reversed(wanted))
        ]
        if at or not any(lacks):
            return printed
        row = tex.transposed(ONES)
        if _is_scalar(own):
            if printed.text == "0":
                return Tex(r"\mathbf{0}")
            ones = [ONES, row][: len(wanted)]
            return tex.juxtaposed(ones if printed.text == "1" else [printed, *ones])
        if lacks[0]:
            return tex.juxtaposed([printed, row])
        return tex.juxtaposed([ONES, tex.transposed(printed) if len(own) == 1 else printed])

    def symbol(self, symbol: Symbol, node: s.Node, at: At) -> Tex:
        """The part `at` of a tensor, in its own symbol."""
        sample = [self.symbols.sample] if self.in_batch_sum and self.value(node).per_sample else []
        from_zero = len(at) == len(self.shape(node)) and self.counts_from_zero(node)
        subscripts = (*sample, *self.positions.picks(at, from_zero))
        return tex.symbol((symbol.entry if self.is_entry(node, at) else symbol.whole)(*subscripts))

    def _name(self, node: s.Name, at: At) -> Tex:
        expr = self.value(node).expr
        if node.id in self.printer.verbatim:
            return self.picked(tex.verbatim(self.printer.verbatim[node.id]), at)
        if isinstance(expr, Access):
            symbol = self.symbols[node.id]
            return self.symbol(replace(symbol, array=bool(self.shape(node))), node, at)
        if expr.has(Index):
            text = self.positions.text(expr)
            return Tex(text, SUM if " " in text else ATOM)
        if expr in (sympy.pi, sympy.oo):
            return Tex(r"\pi" if expr == sympy.pi else r"\infty")
        symbol = self.symbols.size(node.id) if expr.is_Symbol else self.symbols[node.id]
        return tex.symbol(symbol.whole())

    def _subscript(self, node: s.Subscript, at: At) -> Tex:
        """The subscripts of `node`, with `at` put into its slices and its remaining axes."""
        outer, picks = list(at), list[Pick]()
        axes = iter(self.value(node).indices)
        for item, size in zip(node.items, self.shape(node.base), strict=False):
            if isinstance(item, s.Slice):
                span = self._span(item, size, next(axes))
                inner = outer.pop(0) if outer else span
                if isinstance(inner, Span | str) and inner is not span:
                    return self.picked(self.tex(node), at)
                picks.append(span if inner is span else span.start + span.step * inner)
            elif shape := self.shape(item):
                if len(outer) < len(shape) and outer:
                    return self.picked(self.tex(node), at)
                picks.append(self.tex(item, tuple(outer[: len(shape)])).text)
                del outer[: len(shape)]
                for _ in shape:
                    next(axes)
            else:
                position = self.positions.position(item)
                from_end = not position.has(Index, Access) and position.is_negative
                picks.append(position + size if from_end else position)
        return self.tex(node.base, (*picks, *outer))

    def _span(self, item: s.Slice, size: sympy.Expr, axis: Index) -> Span:
        start = (
            self.positions.position(item.start)
            if item.start and not isinstance(item.start, s.Neg)
            else sympy.S.Zero
        )
        if isinstance(item.start, s.Neg):
            start = size - self.positions.position(item.start.operand)
        step = self.positions.position(item.step) if item.step else sympy.S.One
        return Span(start, step, axis.size, to_end=item.stop is None)

    def _sum(self, node: s.Add, at: At) -> Tex:
        expr = self.value(node).expr
        if expr.has(Index) and affine(expr) and not self.shape(node):
            return Tex(self.positions.text(expr), SUM)
        text = ""
        for term in node.terms:
            negative = isinstance(term, s.Neg)
            printed = self.spread(term.operand if isinstance(term, s.Neg) else term, node, at)
            if not text:
                leads = (
                    not negative and printed.text.startswith("-") and not isinstance(term, s.Add)
                )
                text = (
                    tex.negated(printed)
                    if negative
                    else printed
                    if leads
                    else printed.within(HADAMARD)
                ).text
            else:
                text += f" {'-' if negative else '+'} {printed.within(HADAMARD).text}"
        return Tex(text, SUM)

    def _product(self, node: s.Binary, at: At) -> Tex:
        factors = list(_factors(node.left if node.op == "/" else node, "*"))
        negative = isinstance(factors[0], s.Neg)
        if isinstance(factors[0], s.Neg):
            factors[:1] = _factors(factors[0].operand, "*")
        if node.op == "*" and all(isinstance(factor, s.Comparison) for factor in factors):
            printed = calls.indicator(self.condition(node, at))
        elif node.op == "*":
            printed = self._factors(factors, node, at)
        else:
            printed = self._quotient(factors, node, at)
        return tex.negated(printed) if negative else printed

    def _is_array(self, node: s.Node, at: At) -> bool:
        return not at and not _is_scalar(self.shape(node))

    def _factors(
        self, factors: Sequence[s.Node], whole: s.Node, at: At, lead: Sequence[Tex] = ()
    ) -> Tex:
        r"""Scalars side by side, and `\odot` between arrays."""
        arrays = sum(self._is_array(factor, at) for factor in factors)
        groups: list[list[Tex]] = [list(lead)]
        met = False
        for factor in factors:
            if not self._is_array(factor, at):
                printed = self.operand(factor, at)
                inner = _is_matmul(factor) and not self.shape(factor) and len(factors) > 1
                alone = all(f is factor or isinstance(f, s.Number) for f in factors)
                groups[-1].append(printed.within(ATOM) if inner and not alone else printed)
                continue
            printed = self.spread(factor, whole, at)
            if met:
                groups.append([])
            groups[-1].append(printed.within(PRODUCT + 1) if arrays > 1 else printed)
            met = True
        *front, last = map(tex.juxtaposed, groups)
        if not front:
            return last
        texts = (*(part.closed or part.text for part in front), last.text)
        return Tex(r" \odot ".join(texts), HADAMARD)

    def _quotient(self, factors: Sequence[s.Node], node: s.Binary, at: At) -> Tex:
        r"""`\frac{a}{b}`; or `\frac{1}{b} a`, where a large numerator meets a scalar."""
        if self._is_array(node.right, at):
            return tex.fraction(
                self._factors(factors, node, at).text, self.spread(node.right, node, at).text
            )
        below = self.operand(node.right, at).text
        light = not self.value(node.right).expr.has(Access)
        printed = [self.operand(factor, at).text for factor in factors]
        large = [
            tex.is_tall(text) or (light and self._is_array(factor, at))
            for factor, text in zip(factors, printed, strict=True)
        ]
        if not any(large):
            return tex.fraction(self._factors(factors, node, at).text, below)
        first = large.index(True)
        above = self._factors(factors[:first], node, at).text if first else "1"
        if any(self._is_array(factor, at) for factor in factors[:first]):
            above, first = "1", 0
        return self._factors(factors[first:], node, at, [tex.fraction(above, below)])

    def _matmul(self, node: s.Binary) -> Tex:
        """Vectors are columns, so one on the left of a product is transposed."""
        links = list(_factors(node, "@", left_only=True))
        negative = isinstance(links[0], s.Neg)
        if isinstance(links[0], s.Neg):
            links[0] = links[0].operand
        printed = [self._link(links[0])]
        left = self.value(links[0])
        for link, product in zip(links[1:], _partial_products(node), strict=True):
            right = self.value(link)
            if len(left.indices) != 1 or left.row or right.row:
                printed.append(self._link(link))
            elif len(right.indices) == 1 or not self.shape(node):
                printed = [tex.transposed(tex.juxtaposed(printed)), self._link(link)]
                left = replace(self.value(product), row=True)
                continue
            else:
                printed.insert(0, self._turned(link))
            left = replace(self.value(product), row=left.row and len(self.shape(product)) == 1)
        whole = tex.juxtaposed(printed)
        return tex.negated(whole) if negative else whole

    def _link(self, node: s.Node) -> Tex:
        printed = self.tex(node)
        inner = _is_matmul(node) or (
            isinstance(node, s.Binary) and node.op == "*" and len(self.shape(node)) == 1
        )
        return printed.within(PRODUCT + 1) if inner else printed

    def _turned(self, node: s.Node) -> Tex:
        return (
            self._link(node.operand)
            if isinstance(node, s.Transpose)
            else tex.transposed(self.tex(node))
        )

    def _indicator(self, node: s.Comparison, at: At) -> Tex:
        sides = self._compared_positions(node)
        if sides and node.op == "==" and r"\delta" not in self.symbols.bases:
            return Tex(rf"\delta_{{{subscript_list(list(map(tight, sides)))}}}")
        return calls.indicator(self.condition(node, at))

    def condition(self, node: s.Node, at: At) -> Tex:
        """`node` as a statement that is true or false."""
        factors = list(_factors(node, "*"))
        if not all(isinstance(factor, s.Comparison) for factor in factors):
            return Tex(rf"{self.operand(node, at).text} \ne 0", RELATION)
        return Tex(
            r" \text{ and } ".join(
                self._relation(f, at) for f in factors if isinstance(f, s.Comparison)
            ),
            RELATION,
        )

    def _relation(self, node: s.Comparison, at: At) -> str:
        sides = self._compared_positions(node) or [
            self.operand(side, at).text for side in (node.left, node.right)
        ]
        return f"{sides[0]} {_RELATIONS[node.op]} {sides[1]}"

    def _compared_positions(self, node: s.Comparison) -> list[str] | None:
        """Both sides, counted as they are printed, if `node` compares positions."""
        if self.shape(node):
            return None
        exprs = [self.value(side).expr for side in (node.left, node.right)]
        looked_up = [
            isinstance(e, Access) and e.tensor in self.printer.scope.index_inputs for e in exprs
        ]
        if not all(up or affine(e) for up, e in zip(looked_up, exprs, strict=True)):
            return None
        if not any(looked_up) and not any(expr.has(Index) for expr in exprs):
            return None
        origin = self.positions.origin(exprs[0] if exprs[0].has(Index) else exprs[1])
        return [
            self.positions.text(self.positions.position(side) + origin)
            for side in (node.left, node.right)
        ]


def _is_unit(pick: Pick) -> bool:
    return isinstance(pick, Index) and pick.size == 1


def _is_scalar(shape: Shape) -> bool:
    return all(size == 1 for size in shape)


def _is_matmul(node: s.Node) -> bool:
    return isinstance(node, s.Binary) and node.op == "@"


def _factors(node: s.Node, op: str, left_only: bool = False) -> Iterator[s.Node]:
    if isinstance(node, s.Binary) and node.op == op:
        yield from _factors(node.left, op, left_only)
        yield from (node.right,) if left_only else _factors(node.right, op)
    else:
        yield node


def _partial_products(node: s.Node) -> Iterator[s.Node]:
    if isinstance(node, s.Binary) and node.op == "@":
        yield from _partial_products(node.left)
        yield node
