"""The scalar nodes of index expressions.

An index expression is a SymPy expression made of rationals, `pi`, `oo`, sizes (which may hold
`floor`), `Add`, `Mul`, `Pow`, the atoms of `atoms`, the binders of `binders`, and the nodes here.
SymPy's own functions never occur: they evaluate slowly and assume complex arguments.
"""

import operator
from typing import Any

import sympy
from sympy import Expr
from sympy.core.symbol import Str

from .atoms import Index, Leaf, Tensor
from .sizes import always_inside, never_inside

ZERO, ONE = sympy.S.Zero, sympy.S.One
COMPARISONS = {"<": operator.lt, "<=": operator.le, "==": operator.eq, "!=": operator.ne}


class Scalar(Expr):
    """A node that SymPy's arithmetic treats as an opaque number."""

    __slots__ = ()
    is_commutative = True
    is_number = False

    def __new__(cls, *args: Any) -> Expr:
        return Expr.__new__(cls, *(sympy.Integer(a) if isinstance(a, int) else a for a in args))

    def _sympystr(self, printer: Any) -> str:
        return f"{type(self).__name__}({', '.join(map(printer.doprint, self.args))})"


class Access(Scalar):
    """One entry of a tensor, with a subscript for each of its `axes`.

    A subscript is affine in indices, or is an integer entry of an input (a gather). It stays
    inside its axis, unless an enclosing `Where` does not choose the branch that holds it.
    """

    __slots__ = ()

    @property
    def tensor(self) -> Tensor:
        """The tensor that is read."""
        tensor: Tensor = self.args[0]
        return tensor

    @property
    def subscripts(self) -> tuple[Expr, ...]:
        """The position on each axis."""
        return tuple(self.args[1:])

    def _sympystr(self, printer: Any) -> str:
        subscripts = ", ".join(map(printer.doprint, self.subscripts))
        return f"{self.tensor.name}[{subscripts}]" if subscripts else self.tensor.name


def entry(tensor: Tensor) -> Access:
    """The entry of `tensor` at its own indices."""
    return Access(tensor, *tensor.indices)


class Function(Leaf):
    """A named scalar function, or its derivative of some `order` by the first argument.

    `definition` is a formula in `Placeholder`s for the function itself, whatever the order.
    Primitives (`exp`) and abstract functions (`f`) have none.
    """

    __slots__ = ("name", "arity", "_definition", "order")
    name: str
    arity: int
    _definition: sympy.Tuple
    order: int

    @classmethod
    def named(cls, name: str, definition: Expr | None = None, arity: int = 1) -> "Function":
        """A function with this defining formula."""
        return cls(name, arity, sympy.Tuple(*([] if definition is None else [definition])), 0)

    @property
    def definition(self) -> Expr | None:
        """The defining formula, if there is one."""
        return self._definition.args[0] if self._definition.args else None

    def derivative(self, order: int) -> "Function":
        """The same function, differentiated `order` times in all."""
        return Function(self.name, self.arity, self._definition, order)

    def __call__(self, *arguments: Expr | int) -> Expr:
        return Apply(self, *arguments)

    def _sympystr(self, printer: object) -> str:
        return self.name + "'" * self.order


class Apply(Scalar):
    """A named function of scalar arguments."""

    __slots__ = ()

    @property
    def function(self) -> Function:
        """The function that is applied."""
        function: Function = self.args[0]
        return function

    @property
    def arguments(self) -> tuple[Expr, ...]:
        """What it is applied to."""
        return tuple(self.args[1:])

    def _sympystr(self, printer: Any) -> str:
        return f"{self.function}({', '.join(map(printer.doprint, self.arguments))})"


class Compare(Scalar):
    """1 where `left op right`, else 0. `op` is `<`, `<=`, `==` or `!=`; `>` and `>=` are turned."""

    __slots__ = ()

    def __new__(cls, op: str | Str, left: Expr | int, right: Expr | int) -> Expr:
        name = op if isinstance(op, str) else op.name
        if ">" in name:
            name, left, right = name.replace(">", "<"), right, left
        first, second = sympy.S(left), sympy.S(right)
        if first.is_Number and second.is_Number:
            return ONE if COMPARISONS[name](first, second) else ZERO
        return super().__new__(cls, Str(name), first, second)

    @property
    def op(self) -> str:
        """The comparison."""
        return str(self.args[0].name)

    @property
    def sides(self) -> tuple[Expr, Expr]:
        """What is compared."""
        return self.args[1], self.args[2]


class Delta(Scalar):
    """Kronecker's delta of two subscripts: `args` are the two."""

    __slots__ = ()

    def __new__(cls, left: Expr | int, right: Expr | int) -> Expr:
        first, second = sympy.S(left), sympy.S(right)
        gap = first - second
        gap = gap.xreplace({index: ZERO for index in gap.atoms(Index) if index.size == 1})
        if gap.is_Number:
            return ONE if gap == 0 else ZERO
        ordered = sorted((first, second), key=lambda side: not isinstance(side, Index))
        if isinstance(ordered[1], Index) and ordered[0].compare(ordered[1]) > 0:
            ordered.reverse()
        return super().__new__(cls, *ordered)


class Inside(Scalar):
    """1 where `0 <= position < size`, else 0: `args` are `(position, size)`.

    `Where(Inside(i - 1, T), x[i - 1], other)` is the one idiom for padding, joining, the bias
    unit and a recurrence's initial state.
    """

    __slots__ = ()

    def __new__(cls, position: Expr, size: Expr) -> Expr:
        if always_inside(position, size):
            return ONE
        return ZERO if never_inside(position, size) else super().__new__(cls, position, size)


class Where(Scalar):
    """A choice: `args` are `(condition, then, otherwise)`, and the condition is 0 or 1.

    The branch that is not chosen has no effect, even if it is NaN or reads outside a tensor.
    """

    __slots__ = ()

    def __new__(cls, condition: Expr, then: Expr | int, otherwise: Expr | int) -> Expr:
        if condition == ONE or then == otherwise:
            return sympy.S(then)
        if condition == ZERO:
            return sympy.S(otherwise)
        if then == ONE and otherwise == ZERO:
            return condition
        return super().__new__(cls, condition, then, otherwise)


class Partial(Scalar):
    """The derivative of one entry by another, not yet worked out: `args` are two `Access`es.

    It is the response of the first when the second is nudged and all that reads it is computed
    again. In a program it only ever forms the whole body of an equation. In a recorded step it
    may be a factor, and then stands for the direct dependence alone: the first entry's own
    equation, with the other tensors that it reads held fixed.
    """

    __slots__ = ()
