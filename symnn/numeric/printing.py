"""Prints an array program as Python, for `lambdify` to make a function of."""

import builtins
import inspect
import itertools
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import sympy
from sympy import Expr
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from ..equations.atoms import BATCH, Leaf
from .graph import FLOAT_TYPE, SAMPLE_COUNT, Function, Node, Span, leaves
from .names import Names
from .statements import overwritable, statements

_OPERATORS = {
    **{"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "matmul": "@"},
    **{"less": "<", "less_equal": "<=", "equal": "==", "not_equal": "!=", "logical_and": "&"},
}
_COMMUTING = ("add", "multiply")
_SYMBOL_NAMES = {BATCH: "n", SAMPLE_COUNT: "batch_size", FLOAT_TYPE: "dtype"}
_LAMBDIFY_NAME = "_lambdifygenerated"
_lambdify_lock = threading.Lock()  # lambdify numbers its functions with a global counter


class _Assignment(Leaf):
    """The right side of a statement, and the updates in place that follow it."""

    __slots__ = ("nodes",)
    nodes: tuple[Node, ...]


class NumberPrinter(StrPrinter):
    """Prints sizes and constants as Python numbers, which leave an array's type alone."""

    printmethod = "_array_code"

    def __init__(self, symbols: Iterable[sympy.Symbol], reserved: Iterable[str]) -> None:
        super().__init__()
        self.names = Names({*reserved, *vars(builtins)})
        self.symbols = {s: self.names.new(_SYMBOL_NAMES.get(s, s.name)) for s in symbols}

    def whole(self, size: Expr) -> str:
        """A size, in exact integer arithmetic."""
        if size.is_Atom:
            return str(self._print(size))
        if isinstance(size, sympy.floor):
            return self.whole(size.args[0])
        above, below = size.as_numer_denom()
        if below == 1:
            return str(self._print(above))
        parts = (self.parenthesize(part, PRECEDENCE["Mul"]) for part in (above, below))
        return "//".join(parts)

    def number(self, value: Expr) -> str:
        """Any real number; a constant one with all its digits."""
        if not value.is_number or (value.is_Integer and abs(value) < 2**53):
            return self._print(value)
        digits = value if value.is_Rational else value.evalf(25)
        text = repr(float(digits)) if digits.is_extended_real else "nan"
        return text.replace("inf", "np.inf").replace("nan", "np.nan")

    def _print_Symbol(self, symbol: sympy.Symbol) -> str:
        return self.symbols.get(symbol, symbol.name)

    def _print_floor(self, floor: sympy.floor) -> str:
        return f"({self.whole(floor.args[0])})"

    def _print_Pow(self, power: sympy.Pow, rational: bool = False) -> str:
        return self.number(power) if power.is_number else str(super()._print_Pow(power, True))

    def _print_Pi(self, constant: Expr) -> str:
        return self.number(constant)

    _print_Exp1 = _print_Infinity = _print_NegativeInfinity = _print_Pi


class ArrayPrinter(NumberPrinter):
    """Prints one function. An operation that `helpers` lacks is NumPy's."""

    def __init__(self, function: Function, helpers: Mapping[str, Any], in_place: bool) -> None:
        super().__init__(function.symbols, helpers)
        self.helpers = helpers
        self.overwritten = overwritable(function) if in_place else {}
        self.statements = statements(function, self.overwritten)
        self.items: dict[Node, dict[int, Node]] = {}
        for node in (node for node in function.steps if node.op == "item"):
            self.items.setdefault(node.args[0], {})[node.args[1]] = node
        self.variables = {node: self.names.new(node.name) for node in function.parameters}
        self._name_variables()

    def _name_variables(self) -> None:
        """An array that the next statements overwrite has the name of what it becomes."""
        nodes = [statement.node for statement in self.statements]
        names = {node: node.name for node in nodes}
        for new, old in itertools.pairwise(reversed(nodes)):
            if self.overwritten.get(new) is old:
                names[old] = old.name or names[new]
        for node in nodes:
            old = self.overwritten.get(node, node)
            if node.op == "floats":
                self.variables[node] = self.variables[node.args[0]]
            elif node in self.items:
                self.variables |= {i: self.names.new(i.name) for i in self.items[node].values()}
            elif old is not node and old.name is None and names.get(old) == names[node]:
                self.variables[node] = self.variables[old]
            else:
                self.variables[node] = self.names.new(names[node])

    def equations(self) -> list[tuple[sympy.Symbol, Expr | None]]:
        """The statements as `lambdify` takes them from `cse`; None deletes the variables."""
        rows: list[tuple[str, list[Node], list[str]]] = []
        for statement in self.statements:
            node = statement.node
            target = self._target(node)
            if not (rows and self._update(node)):
                rows.append((target, [], []))
            rows[-1][1].append(node)
            rows[-1][2].extend({self.variables[n] for n in statement.freed} - {target})
        result: list[tuple[sympy.Symbol, Expr | None]] = []
        for target, nodes, freed in rows:
            result.append((sympy.Symbol(target), _Assignment(tuple(nodes))))
            if freed:
                result.append((sympy.Symbol(", ".join(sorted(freed))), None))
        return result

    def _target(self, node: Node) -> str:
        if node not in self.items:
            return self.variables[node]
        places = range(len(node.args[0].results))
        names = (self.variables.get(self.items[node].get(place, node), "_") for place in places)
        return f"[{', '.join(names)}]"

    def _print__Assignment(self, assignment: _Assignment) -> str:
        first, *updates = assignment.nodes
        return "\n    ".join([self._operation(first), *filter(None, map(self._update, updates))])

    def _update(self, node: Node) -> str | None:
        """`node` as an augmented assignment, if it is one."""
        old = self.overwritten.get(node)
        if old is None or node.op not in _OPERATORS or self.variables[old] != self.variables[node]:
            return None
        if node.args[0] is not old and node.op not in _COMMUTING:
            return None
        other = node.args[node.args[0] is old]
        return f"{self.variables[node]} {_OPERATORS[node.op]}= {self.text(other)}"

    def text(self, arg: Any) -> str:
        """Any argument of a node."""
        match arg:
            case Node():
                return self.variables.get(arg) or self._operation(arg)
            case Function():
                return f"_{arg.name}"
            case Span():
                parts = ("" if part is None else self.whole(part) for part in arg)
                return ":".join(parts).removesuffix(":")
            case tuple():
                return f"({', '.join(map(self.text, arg))}{',' * (len(arg) == 1)})"
            case Expr():
                return self.whole(arg)
        return repr(arg)

    def _operand(self, node: Node) -> str:
        text = self.text(node)
        if node.is_number:
            return text if node.args[0].is_Atom and text[0] != "-" else f"({text})"
        loose = node not in self.variables and node.op in (*_OPERATORS, "negative")
        return f"({text})" if loose else text

    def _operation(self, node: Node) -> str:
        op, args = node.op, node.args
        if op == "number":
            return self.whole(args[0]) if node.kind == "i" else self.number(args[0])
        if op == "index":
            return f"{self._operand(args[0])}[{', '.join(map(self.text, args[1]))}]"
        if op == "permute" and args[1] == (1, 0):
            return f"{self._operand(args[0])}.T"
        if op == "dot":
            return f"{self._operand(args[0])}.dot({self.text(args[1])})"
        if op == "across":
            return f"across(np.{args[0]}, {', '.join(map(self.text, args[1:]))})"
        arguments = []
        if node in self.overwritten:
            arguments.append(f"out={self.text(self.overwritten[node])}")
        elif op in _OPERATORS:
            return f" {_OPERATORS[op]} ".join(map(self._operand, args))
        elif op == "negative":
            return f"-{self._operand(args[0])}"
        name = op if op in self.helpers else f"np.{op}"
        return f"{name}({', '.join([*map(self.text, args), *arguments])})"


def make_function(
    arguments: Sequence[str], value: Any, printer: NumberPrinter, **options: Any
) -> Callable[..., Any]:
    """`lambdify`, with the identifiers and the printer that we chose."""
    symbols = list(map(sympy.Symbol, arguments))
    with _lambdify_lock:
        made: Callable[..., Any] = sympy.lambdify(
            symbols, value, printer=printer, use_imps=False, docstring_limit=0, **options
        )
    return made


class Code:
    """An array program as a Python function of `function.symbols`, then its parameters.

    `namespace` holds `np` and the helpers, so another library's can stand in for them.
    """

    def __init__(self, function: Function, namespace: Mapping[str, Any], in_place: bool) -> None:
        self.function = function
        callees = (
            leaf for n in function.steps for leaf in leaves(n.args) if type(leaf) is Function
        )
        self.callees = [Code(callee, namespace, in_place) for callee in callees]
        printer = ArrayPrinter(function, namespace, in_place)
        parameters = [*printer.symbols.values(), *map(printer.text, function.parameters)]
        self.run: Callable[..., Any] = make_function(
            parameters,
            [sympy.Symbol(printer.text(result)) for result in function.results],
            printer,
            modules=[{**namespace, **{f"_{c.function.name}": c.run for c in self.callees}}],
            cse=lambda results: (printer.equations(), results),
        )

    def sources(self) -> list[str]:
        """The text of the function, then of those that it calls."""
        own = inspect.getsource(self.run).replace(_LAMBDIFY_NAME, f"_{self.function.name}", 1)
        return [own, *(text for callee in self.callees for text in callee.sources())]

    def bound(self, sizes: Mapping[str, int], dtype: Any) -> tuple[Any, ...]:
        """The values of the function's symbols."""
        known = {**sizes, SAMPLE_COUNT.name: sizes[BATCH.name], FLOAT_TYPE.name: dtype}
        return tuple(known[symbol.name] for symbol in self.function.symbols)
