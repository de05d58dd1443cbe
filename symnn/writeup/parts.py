"""Gives names to the parts of a formula that is too long for a line and cannot be broken."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

import sympy
from sympy import Expr

from ..equations import syntax as s
from ..equations.arrays import monomial_count
from ..equations.atoms import BATCH, Tensor
from ..equations.binders import free_indices, substitute
from ..equations.nodes import Access, Inside, Where
from ..equations.traversal import map_operands, operands, transform
from ..notation.latex import Printer
from .measure import width

_LONGEST_SIZE = 15.0  # ems


@lru_cache(maxsize=4096)
def node_count(expr: Expr) -> int:
    """How large an expression is."""
    return 1 + sum(map(node_count, operands(expr)))


def with_parts(
    body: Expr, limit: int, parts: dict[Expr, Tensor], new_name: Callable[[int], str]
) -> Expr:
    """`body`, with a tensor in place of each operand that has more than `limit` nodes.

    `parts` collects those tensors by their equations, inner ones first.
    """

    def name(node: Expr) -> Expr:
        indices = sorted(free_indices(node), key=lambda index: (index.size != BATCH, index.number))
        samples = sum(index.size == BATCH for index in indices)
        if samples > 1 or node_count(node) <= limit:
            return node
        draft = Tensor("", (index.size for index in indices[samples:]), bool(samples))
        equation = substitute(node, dict(zip(indices, draft.indices, strict=True)))
        if equation not in parts:
            parts[equation] = Tensor(new_name(len(parts) + 1), draft.shape, draft.per_sample)
        return Access(parts[equation], *indices)

    return map_operands(body, lambda operand: transform(operand, name))


def without_guards(body: Expr) -> Expr:
    """`body`, with a factor 1 or 0 for each choice between an entry and the 0 outside its array."""

    def rule(node: Expr) -> Expr:
        guarded = isinstance(node, Where) and node.args[2] == 0 and node.args[0].has(Inside)
        return node.args[0] * node.args[1] if guarded else node

    return transform(body, rule)


def monomial_formula(inputs: str, degree: int) -> str:
    """How many monomials of degree 1 to `degree` there are, in LaTeX."""
    return rf"\binom{{{inputs} + {degree}}}{{{degree}}} - 1"


def name_monomial_counts(printer: Printer, statements: Iterable[s.Statement]) -> dict[str, str]:
    """Gives a symbol to each count that is a polynomial in a size. Returns their formulas."""
    counts: dict[Expr, str] = {}
    for node in (node for statement in statements for node in s.walk(statement.sides[1])):
        match node:
            case s.Call("monomials", (s.Name(name), s.Number(degree))) if degree > 1:
                if not (inputs := printer.scope.tensors[name].shape[-1]).is_Integer:
                    formula = monomial_formula(printer.size(inputs), int(degree))
                    counts[monomial_count(inputs, int(degree))] = formula
    letter = printer.symbols.unused(*"PFCG")
    symbols = (
        [f"{letter}_{{{k + 1}}}" for k in range(len(counts))] if len(counts) != 1 else [letter]
    )
    for count, symbol in zip(counts, symbols, strict=True):
        printer.name_size(count, symbol)
    return dict(zip(symbols, counts.values(), strict=True))


class LongSizes:
    """Short symbols for the sizes that striding makes, where their products grow too long."""

    def __init__(self, sizes: Iterable[Expr], latex: Callable[[Expr], str], letter: str) -> None:
        strided = [size for size in dict.fromkeys(sizes) if size.has(sympy.floor)]
        floors = {
            part: None for size in strided for part in sorted(size.atoms(sympy.floor), key=str)
        }
        if all(width(latex(size)) <= _LONGEST_SIZE for size in strided):
            floors = {}
        self.definitions: dict[str, str] = {}
        self._patterns: dict[str, str] = {}
        # Inner floors first, so that each definition can use the earlier symbols.
        for number, part in enumerate(sorted(floors, key=lambda f: f.count(sympy.floor)), 1):
            symbol, text = f"{letter}_{{{number}}}", self.shortened(latex(part))
            self.definitions[symbol] = f"{text} + 1"
            self._patterns[symbol] = r"\s*".join(map(re.escape, text.replace(" ", "")))

    def shortened(self, latex: str) -> str:
        """`latex`, with the symbols put in."""
        for symbol, floor in self._patterns.items():
            count = rf"{floor}\s*\+\s*1"
            latex = re.sub(rf"(\\left)?\(\s*{count}\s*(\\right)?\)", f" {symbol} ", latex)
            latex = re.sub(rf"(?:^|(?<=\{{)){count}(?=$|\}})", symbol, latex)
            latex = re.sub(floor, f"({symbol} - 1)", latex)
        return latex.strip()
