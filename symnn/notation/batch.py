"""Prints an equation for a whole batch, with one column for each sample: Z = W X + b 1^T."""

import re
from collections.abc import Mapping
from dataclasses import replace

from sympy import Expr

from ..equations import syntax as s
from ..equations.atoms import BATCH, SAMPLE, Index, Tensor, size_symbol
from ..equations.calls import bound_indices
from ..equations.nodes import Access
from ..equations.scope import Scope
from ..equations.system import System
from ..equations.traversal import tensors
from .latex import Printer
from .markup import GREEK
from .matrix_form import Writer
from .symbols import Symbol, given_symbol

# No name in the language is spelled like this one.
_COUNT = size_symbol("batch size")


class BatchPrinter:
    """Takes the options of `Printer`. A vector's letter becomes a capital, if that is free."""

    def __init__(
        self,
        system: System,
        symbols: Mapping[str, str] | None = None,
        gradients: Mapping[str, str] | None = None,
        *,
        scope: Scope | None = None,
        unicode: bool = False,
    ) -> None:
        single = Printer(system, symbols, gradients, scope=scope, unicode=unicode)
        old = single.symbols
        batched = single.scope.copy()
        batched.tensors = {name: _batched(tensor) for name, tensor in batched.tensors.items()}
        batched.program |= {_batched(t): body for t, body in batched.program.items()}
        batched.sizes[_COUNT.name] = _COUNT
        given = {**old.given, _COUNT.name: old.batch_size}
        arrays = {symbol.base for symbol in old.table.values() if symbol.array}
        for name, tensor in single.scope.tensors.items():
            if tensor.per_sample and len(tensor.shape) == 1:
                given[name] = _capital(old[name], arrays)
                if (gradient := f"grad({name})") in given:
                    given[gradient] = _capital(given_symbol(given[gradient]), arrays)
        self.printer = Printer(system, given, scope=batched, unicode=unicode)
        self.writer = Writer(batched)

    def sides(self, tensor: Tensor, body: Expr) -> list[str] | None:
        """Both sides of `tensor = body`; None if that has no matrix form for a batch."""
        if any(t.per_sample and len(t.shape) > 1 for t in (tensor, *tensors(body))):
            return None
        result = _batched(tensor)
        statement = self.writer.statement(result, _with_columns(body, len(tensor.shape) + 1))
        calls = (part for part in s.walk(statement.sides[1]) if isinstance(part, s.Call))
        if isinstance(statement.sides[0], s.Subscript) or any(map(bound_indices, calls)):
            return None
        return self.printer.sides(statement)


def _capital(symbol: Symbol, arrays: set[str]) -> str:
    base = symbol.base
    letter = re.search(r"\\[a-z]+(?![a-z{])|(?<![A-Za-z\\])[a-z](?![A-Za-z])", base)
    if letter:
        capital = letter[0].upper() if len(letter[0]) == 1 else "\\" + letter[0][1:].capitalize()
        changed = base[: letter.start()] + capital + base[letter.end() :]
        if (len(capital) == 1 or capital[1:] in GREEK) and changed not in arrays:
            base = changed
    return replace(symbol, base=base, array=False).whole()


def _batched(tensor: Tensor) -> Tensor:
    return Tensor(tensor.name, (*tensor.shape, _COUNT), False) if tensor.per_sample else tensor


def _with_columns(expr: Expr, sample_axis: int) -> Expr:
    """`expr`, with the samples along an ordinary last axis of each tensor."""
    if isinstance(expr, Index) and expr.size == BATCH:
        return Index(sample_axis if expr == SAMPLE else expr.number, _COUNT)
    if expr == BATCH:
        return _COUNT
    parts = [_with_columns(part, sample_axis) for part in expr.args]
    if isinstance(expr, Access) and expr.tensor.per_sample:
        return Access(_batched(expr.tensor), *parts[2:], parts[1])
    return expr.func(*parts) if parts else expr
