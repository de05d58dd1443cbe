"""Prints syntax trees as LaTeX that pdfLaTeX (with amsmath and amssymb), MathJax and KaTeX know."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from sympy import Expr

from ..equations import syntax as s
from ..equations.atoms import Tensor
from ..equations.calls import NAMES, index_name
from ..equations.definitions import defined_name
from ..equations.lowering import lower
from ..equations.nodes import Function
from ..equations.program import blocks
from ..equations.scope import Scope
from ..equations.subscripts import unbound_indices
from ..equations.system import System
from .matrix_form import Writer
from .symbols import Symbols
from .typeset.conditions import condition
from .typeset.typesetter import Typesetter

_CONSTANTS = frozenset(("pi", "π", "inf"))


class Printer:
    """Prints one model's formulas. A name that the model lacks is taken for a scalar.

    `symbols` adds to the model's own, and `gradients` names `grad(name)`. What `verbatim` holds is
    printed just as given. `scope` stands in for the model's, and may grow. Without `unicode` the
    output is ASCII.
    """

    def __init__(
        self,
        system: System | None,
        symbols: Mapping[str, str] | None = None,
        gradients: Mapping[str, str] | None = None,
        *,
        verbatim: Mapping[str, str] | None = None,
        scope: Scope | None = None,
        unicode: bool = False,
    ) -> None:
        self.system = system
        self.scope = scope or (system.scope.copy() if system else Scope())
        self.verbatim = verbatim or {}
        given = {f"grad({name})": markup for name, markup in (gradients or {}).items()}
        self.symbols = Symbols(system, {**(symbols or {}), **given}, unicode, self.scope)
        self._sizes: dict[Expr, str] = {}
        self._named_sizes: dict[Expr, str] = {}

    def declare(self, tensor: Tensor) -> None:
        """Makes known the shape of a tensor that is not the model's."""
        self.scope.tensors[tensor.name] = tensor

    def name_size(self, size: Expr, symbol: str) -> None:
        """Prints `size` as `symbol` from now on, also where a number is added to it."""
        self._named_sizes[size] = symbol

    def name(self, name: str) -> str:
        """The symbol of a tensor, constant or size."""
        return self.symbols[name].whole()

    def entry(self, name: str, *subscripts: str) -> str:
        """The symbol of one entry, with subscripts as they are to be printed."""
        return self.symbols[name].entry(*subscripts)

    @cached_property
    def _writer(self) -> Writer:
        return Writer(self.scope)

    def size(self, size: Expr) -> str:
        """An expression in sizes."""
        if size.is_Integer:
            return str(size)
        if size not in self._sizes:
            self._sizes[size] = self._size(size)
        return self._sizes[size]

    def _size(self, size: Expr) -> str:
        for named, symbol in self._named_sizes.items():
            if (rest := (size - named).expand()).is_Integer:
                return f"{symbol} {'-' if rest < 0 else '+'} {abs(rest)}" if rest else symbol
        return self.latex(self._writer.expression(size))

    def latex(self, node: s.Node, scalars: Iterable[str] = ()) -> str:
        """One expression. The names in `scalars` are plain numbers, whatever the model says."""
        return self.sides(s.Statement((node,)), scalars)[0]

    def statement(self, statement: s.Statement, scalars: Iterable[str] = ()) -> str:
        """A whole statement."""
        return " = ".join(self.sides(statement, scalars))

    def sides(self, statement: s.Statement, scalars: Iterable[str] = ()) -> list[str]:
        """Each side of a claim or definition."""
        left, *rights = statement.sides
        match left:
            case s.Comparison() if not rights:
                setter = self._typesetter([left], None, scalars)
                return [condition(setter, left, ())]
            case s.Call("initial", (s.Name(name),)):
                array = len(self.scope.tensors[name].shape) > 1
                first = replace(self.symbols[name], array=array).whole(self._start(name))
                return [first, *self.sides(s.Statement(tuple(rights)), scalars)]
            case s.Call(name, arguments) if rights and name.rstrip("'") not in NAMES:
                scalars = (*scalars, *(a.id for a in arguments if isinstance(a, s.Name)))
        if rights and self._defines(statement):
            return self._definition(left, rights, scalars)
        setter = self._typesetter(statement.sides, None, scalars)
        return [setter.tex(side).text for side in statement.sides]

    def _start(self, state: str) -> str:
        """The step at which a state has its initial value: 0, or T + 1 if it runs backward."""
        tensor = self.scope.tensors[state]
        backward = any(b.step < 0 and tensor in b.tensors for b in blocks(self.scope.program))
        return self.size(tensor.shape[0] + 1) if backward else "0"

    def _defines(self, statement: s.Statement) -> bool:
        name = defined_name(statement.sides[0])
        own = self.system is not None and self.system.definitions.get(name or "") == statement
        return name is not None and (own or name not in self.scope.tensors)

    def _definition(
        self, left: s.Node, rights: Sequence[s.Node], scalars: Iterable[str]
    ) -> list[str]:
        """The right side of a definition, not its left, sets the ranges of the indices."""
        items = left.items if isinstance(left, s.Subscript) else ()
        setter = self._typesetter(rights, items, scalars)
        name = defined_name(left) or ""
        rest = setter.shape(rights[0])
        symbol = replace(self.symbols[name], array=bool(items or rest))
        from_zero = not rest and name in self.symbols.from_zero
        subscripts = setter.positions.picks(setter.positions.free, from_zero)
        first = self.verbatim.get(name) or (symbol.whole if rest else symbol.entry)(*subscripts)
        return [first, *(setter.tex(right).text for right in rights)]

    def _typesetter(
        self, nodes: Sequence[s.Node], items: Sequence[s.Node] | None, scalars: Iterable[str]
    ) -> Typesetter:
        """Lowers `nodes` for their shapes: as a definition with indices `items`, or as a claim."""
        scope = self.scope.copy()
        for name in scalars:
            scope.tensors[name] = Tensor(name, (), per_sample=False)
        free = unbound_indices(scope, nodes) if items is None else items
        for part in (part for node in nodes for part in s.walk(node)):
            if isinstance(part, s.Name) and part.id not in _CONSTANTS:
                if not any(part.id in known for known in (scope.sizes, scope.constants)):
                    scope.tensors.setdefault(part.id, Tensor(part.id, (), per_sample=False))
            elif isinstance(part, s.Call) and (stem := part.name.rstrip("'")) not in NAMES:
                scope.functions.setdefault(stem, Function.named(stem, arity=len(part.args)))
        lowered = lower(scope, nodes, free, pin=items is None)
        setter = Typesetter(self, nodes, lowered.parts)
        setter.positions.free = [setter.positions.declare(item, index_name(item)) for item in free]
        return setter
