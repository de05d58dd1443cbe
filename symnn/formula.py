"""One equation of a model, forward or derived, as text, LaTeX or SymPy."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import sympy
from sympy import Expr

from .calculus.cost import cost
from .calculus.resolve import resolved
from .calculus.scalar import write_out_primes
from .calculus.tidy import tidy
from .equations import syntax as s
from .equations.atoms import Tensor, gradient_of
from .equations.calls import index_name
from .equations.derivatives import partial_equation
from .equations.errors import ModelError, SymnnError, choose
from .equations.lowering import lower_claim
from .equations.program import Program, blocks
from .equations.text import statement_text
from .equations.traversal import inline, tensors
from .equations.values import Value
from .notation.explicit import Entries
from .notation.latex import Printer
from .notation.matrix_form import FORMS, Writer
from .notation.symbols import Symbols
from .notation.to_sympy import General

if TYPE_CHECKING:
    from .calculus.derivation import Derivation

# In units of `cost`: a gradient as short as `p - y` is written out, and `expr` stays printable.
_TINY = 3.5
_LONGEST_EXPR = 200


class Formula:
    """`str(formula)` is a claim that `Model.check` accepts; `latex()` typesets it.

    `form="index"` asks for index form even where a matrix form exists.
    """

    def __init__(
        self, derivation: "Derivation", tensor: Tensor, body: Expr, program: Callable[[], Program]
    ) -> None:
        self._system, self._tensor, self._body = derivation.system, tensor, body
        self._program = program

    @cached_property
    def _writer(self) -> Writer:
        system = self._system
        return Writer(system.scope, system.assumptions, Symbols(system).bases)

    def statement(self, form: str = "matrix") -> s.Statement:
        """The syntax tree. A forward equation keeps the form in which it was typed."""
        typed = self._system.definitions.get(self._tensor.name)
        if typed and choose("form", form, FORMS) == "matrix":
            if claim := self._as_claim(typed):
                return claim
        return self._writer.statement(self._tensor, self._body, form=form)

    def _as_claim(self, definition: s.Statement) -> s.Statement | None:
        """`definition`, unless its indices would have other ranges in a claim."""
        left, right = definition.sides
        if not isinstance(left, s.Subscript):
            return definition
        sides = s.Subscript(left.base, tuple(s.Name(index_name(i)) for i in left.items)), right
        try:
            lowered = lower_claim(self._system.scope.copy(), sides)
        except SymnnError:
            return None
        value, own = lowered.values[1], self._tensor.indices[self._tensor.per_sample :]
        claimed = Value(value.expr, (*lowered.free, *value.indices))
        same = len(claimed.indices) == len(own) and claimed.at(own) == self._body
        return s.Statement(sides) if same else None

    def text(self, form: str = "matrix") -> str:
        """The formula in the equation language."""
        return statement_text(self.statement(form))

    def __str__(self) -> str:
        return self.text()

    __repr__ = __str__

    def latex(self, form: str = "matrix") -> str:
        """The formula for math mode, with indices from 1."""
        return Printer(self._system).statement(self.statement(form))

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {Printer(self._system, unicode=True).statement(self.statement())}$"

    @cached_property
    def _general(self) -> General:
        program = self._program()
        recurrent = {t for block in blocks(program) if block.step for t in block.tensors}
        named = self._system.scope.tensors
        derived = {t: e for t, e in program.items() if t.name not in named and t not in recurrent}
        body = self._body
        while (longer := inline(body, derived)) != body and cost(longer) <= _LONGEST_EXPR:
            body = longer
        letters = self._writer.letters(self._tensor)
        return General(self._system.scope, self._tensor, write_out_primes(body), letters)

    @property
    def indices(self) -> tuple[sympy.Symbol, ...]:
        """The symbols in `expr` that say which entry it is, each counting from 0."""
        return self._general.indices

    @property
    def expr(self) -> Expr:
        """The entry at `indices`, in plain SymPy over `IndexedBase` and `Sum`."""
        return self._general.expr

    def explicit(self, /, **sizes: int) -> sympy.Matrix:
        """Every entry for one sample, in inputs and parameters, at these small sizes.

        A vector is a column. With more than two axes the result is a `sympy.Array`.
        """
        program = self._program()

        def body_of(tensor: Tensor) -> Expr | None:
            return write_out_primes(program[tensor]) if tensor in program else None

        entries = Entries(self._system.scope, sizes, body_of)
        return entries.array(self._tensor, write_out_primes(self._body))


def forward_formula(derivation: "Derivation", tensor: Tensor) -> Formula:
    """The equation that defines `tensor`."""
    program = derivation.system.program
    if tensor not in program:
        kind = "an input" if tensor.per_sample else "a parameter"
        raise ModelError(
            f"{tensor.name} is {kind}, so no equation defines it."
            f" For its gradient, use gradient({tensor.name!r})."
        )
    return Formula(derivation, tensor, program[tensor], lambda: derivation.forward)


def gradient_formula(derivation: "Derivation", tensor: Tensor) -> Formula:
    """The formula for `grad(tensor)`. It names the gradients that it reads, but for tiny ones."""
    body, gradients = derivation.gradient(tensor), derivation.gradients

    def is_tiny(gradient: Expr) -> bool:
        named = derivation.system.scope.tensors
        return cost(gradient) <= _TINY and all(t.name in named for t in tensors(gradient))

    tiny = {t: gradients[t] for t in tensors(body) if t in gradients and is_tiny(gradients[t])}
    body = tidy(inline(body, tiny)) if tiny else body
    return Formula(derivation, gradient_of(tensor), body, lambda: derivation.forward | gradients)


def jacobian_formula(derivation: "Derivation", of: Tensor, wrt: Tensor) -> Formula:
    """The formula for `diff(of, wrt)`."""
    tensor, body = derivation.derivative(of, wrt)

    def program() -> Program:
        return resolved({**derivation.system.program, tensor: partial_equation(of, wrt)})

    return Formula(derivation, tensor, body, program)
