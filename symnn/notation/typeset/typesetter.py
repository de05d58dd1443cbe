"""Prints the operators of one statement, knowing the shape of each of its parts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import sympy

from ...equations import syntax as s
from ...equations.atoms import Index, Shape
from ...equations.nodes import Access
from ...equations.sizes import affine
from ...equations.values import Value
from ..symbols import Symbol, subscript_list
from . import calls, conditions, products, tex
from .positions import Pick, Positions, Span
from .tex import ATOM, HADAMARD, SUM, Tex

if TYPE_CHECKING:
    from ..latex import Printer

At = tuple[Pick, ...]
ONES = Tex(r"\mathbf{1}")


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
        self._done: dict[tuple[int, At, bool], Tex] = {}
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
        key = id(node), at, self.in_batch_sum
        if key not in self._done:
            self._done[key] = self._tex(node, at)
        return self._done[key]

    def _tex(self, node: s.Node, at: At) -> Tex:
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
                power = tex.fenced(power) if dot and isinstance(exponent, s.Add) else power
                return tex.raised(self.operand(base, at), dot + power)
            case s.Binary("*" | "/"):
                return products.product(self, node, at)
            case s.Binary("@") if not at:
                return products.matmul(self, node)
            case s.Comparison():
                return conditions.comparison(self, node, at)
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
        if products.is_scalar(own):
            if printed.text == "0":
                return Tex(r"\mathbf{0}")
            ones = [one for one, size in zip((ONES, row), wanted, strict=False) if size != 1]
            printed = printed.within(ATOM) if products.is_matmul(node) else printed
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
                own = tuple(outer[: len(shape)])
                text = self.tex(item, own).text
                picks.append(self.positions.looked_up(text) if self.is_entry(item, own) else text)
                del outer[: len(shape)]
                for _ in shape:
                    next(axes)
            else:
                position = self.positions.position(item)
                from_end = not position.has(Index, Access) and position.is_negative
                picks.append(position + size if from_end else position)
        return self.tex(node.base, (*picks, *outer))

    def _span(self, item: s.Slice, size: sympy.Expr, axis: Index) -> Span:
        start = sympy.S.Zero
        if isinstance(item.start, s.Neg):
            start = size - self.positions.position(item.start.operand)
        elif item.start:
            start = self.positions.position(item.start)
        step = self.positions.position(item.step) if item.step else sympy.S.One
        return Span(start, step, axis.size, to_end=item.stop is None)

    def _sum(self, node: s.Add, at: At) -> Tex:
        expr = self.value(node).expr
        if expr.has(Index) and affine(expr) and not self.shape(node):
            return Tex(self.positions.text(expr), SUM)
        text = ""
        for term in node.terms:
            if isinstance(term, s.Neg):
                text += (" - " if text else "-") + self.spread(term.operand, node, at).within(
                    HADAMARD
                ).text
            else:
                printed = self.spread(term, node, at)
                leads = not text and not isinstance(term, s.Add)
                text += (" + " if text else "") + (
                    printed if leads else printed.within(HADAMARD)
                ).text
        return Tex(text, SUM)


def _is_unit(pick: Pick) -> bool:
    return isinstance(pick, Index) and pick.size == 1
