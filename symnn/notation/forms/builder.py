"""Writes an index expression as a syntax tree, leaving out the indices that are array axes.

Each free index is either `named` (it has a letter) or is one of the `axes` asked for. With no axes
the result is index form; with no letters, matrix form. The choice is made from the top down, so
that transposes end up on the leaves.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import lru_cache

import sympy
from sympy import Expr

from ...equations import syntax as s
from ...equations.atoms import BATCH, SAMPLE, Constant, Index, Placeholder, Tensor
from ...equations.binders import Binder, Sum, free_indices
from ...equations.errors import ParseError
from ...equations.nodes import Access, Apply, Compare, Delta, Inside, Partial, Where
from ...equations.parser import parse_expression
from ...equations.sizes import affine
from ...equations.syntax import call
from ...equations.system import OBJECTIVE
from ...equations.text import to_text
from ...equations.traversal import tensors
from . import binders, guards, picking, products
from .arrays import Array, Axes, NoForm, elementwise, outer, squeezed, transposed
from .style import Style, is_negative

_MIRRORED = {"<": ">", "<=": ">=", "==": "==", "!=": "!="}


@lru_cache(maxsize=4096)
def tensor_node(tensor: Tensor) -> s.Node:
    """The whole tensor. A derived one's name is its text, such as `grad(W)`."""
    if tensor.name.isidentifier():
        return s.Name(tensor.name)
    try:
        return parse_expression(tensor.name)
    except ParseError:
        return s.Name(tensor.name)


class Builder:
    """One attempt at one formula. With `indexed`, every sum in a scalar shows its indices."""

    def __init__(
        self,
        style: Style,
        free: Mapping[Index, str],
        indexed: bool,
        arguments: Sequence[str] = (),
    ) -> None:
        self.style, self.scope = style, style.scope
        self.free, self.indexed, self.arguments = free, indexed, arguments
        self.named = dict(free)
        self.sample = SAMPLE
        # Each subscript written so far, with the size of its axis.
        self.uses: list[tuple[Expr, Expr]] = []
        self.failures: set[object] = set()

    def labels(self, *exprs: Expr) -> set[Index]:
        """The free indices that must become axes."""
        found = set[Index]().union(*map(free_indices, exprs))
        return found - self.named.keys() - {self.sample}

    def scalar(self, expr: Expr) -> s.Node:
        """An expression with no axes, such as a size or a subscript."""
        return self.array(sympy.S(expr), ()).node

    def exact(self, expr: Expr, axes: Axes) -> Array:
        """`expr` with all of `axes`."""
        return self.filled(self.array(expr, axes), axes)

    def array(self, expr: Expr, axes: Axes) -> Array:
        """`expr` as an array that broadcasts to `axes`."""
        match expr:
            case Access():
                return self.fit(picking.access(self, expr, tensor_node(expr.tensor)), axes)
            case sympy.Add():
                return self._sum(expr, axes)
            case sympy.Mul() | Sum():
                return products.product(self, [expr], (), axes)
            case sympy.Pow():
                return self._power(expr, axes)
            case Apply():
                name = expr.function.name + "'" * expr.function.order
                return self.apply(lambda *nodes: call(name, *nodes), expr.arguments, axes)
            case Compare():
                return self.comparison(expr.op, *expr.sides, axes)
            case Delta():
                return self._delta(expr, axes)
            case Where():
                return guards.choice(self, expr, axes)
            case Inside():
                return Array(guards.condition(self, expr))
            case Binder():
                return self.fit(binders.binder(self, expr, axes), axes)
            case Partial():
                return Array(self._partial(*expr.args))
            case sympy.floor():
                return Array(call("floor", self.scalar(sympy.together(expr.args[0]))))
        return Array(self._atom(expr))

    def apply(self, make: Callable[..., s.Node], operands: Iterable[Expr], axes: Axes) -> Array:
        """The node that `make` builds from the operands' nodes, entry by entry."""
        arrays = [self.array(operand, axes) for operand in operands]
        return elementwise(make(*(array.node for array in arrays)), arrays)

    def comparison(self, op: str, left: Expr, right: Expr, axes: Axes) -> Array:
        """`left op right`, with a constant on the right."""
        if not tensors(left) and not free_indices(left) and not left.has(Placeholder):
            op, left, right = _MIRRORED[op], right, left
        return self.apply(lambda *sides: s.Comparison(op, *sides), (left, right), axes)

    def fit(self, array: Array, axes: Axes) -> Array:
        """`array`, rearranged so that it broadcasts to `axes`."""
        own = array.axes
        if len(own) > 1 and own[-1] is not None and own[-1] == own[-2]:
            return self.fit(Array(call("diag", array.node), own[:-1]), axes)
        if array.broadcasts_to(axes):
            return array
        for other in (array.kept, transposed(array), array.kept and transposed(array.kept)):
            if other and other.broadcasts_to(axes):
                return other
        if None in own:
            return self.fit(squeezed(array), axes)
        if own == axes[-2:-1]:
            return outer(array, self.ones(axes[-1:]))
        raise NoForm

    def filled(self, array: Array, axes: Axes) -> Array:
        """`array`, which broadcasts to `axes`, repeated along those that it lacks."""
        if array.fills(axes):
            return array
        if array.kept and array.kept.broadcasts_to(axes) and array.kept.fills(axes):
            return array.kept
        if len(axes) == 2 and array.axes == axes[1:]:
            return outer(self.ones(axes[:1]), array)
        if array.node == s.Number(Fraction(0)):
            return Array(call("zeros", *(self.scalar(index.size) for index in axes)), axes)
        return Array(products.times(array.node, self.ones(axes).node), axes)

    def ones(self, axes: Axes) -> Array:
        """An array of ones."""
        return Array(call("ones", *(self.scalar(index.size) for index in axes)), axes)

    @contextmanager
    def naming(self, indices: Sequence[Index], within: Sequence[Expr]) -> Iterator[list[s.Node]]:
        """Gives letters to bound indices. On leaving, the list holds their declarations."""
        outside, start = self.named, len(self.uses)
        self.named = dict(outside)
        for index in indices:
            first = "ik" if picking.is_column(index, within) else "kj"
            self.named[index] = self.letter(index, within, first)
        declarations: list[s.Node] = []
        try:
            yield declarations
            fixed = set(self.free)
            for index in indices:
                declaration: s.Node = s.Name(self.named[index])
                if not self._range_is_implied(index, self.uses[start:], fixed):
                    fixed.add(index)
                    declaration = s.Comparison("<", declaration, self.scalar(index.size))
                declarations.append(declaration)
        finally:
            self.named = outside

    def letter(self, index: Index, within: Sequence[Expr], first: str) -> str:
        """A letter for `index` that means nothing else here."""
        first = "t" + first if self.style.counts_steps(index, within) else first
        if any(other.size == index.size and own == "t" for other, own in self.named.items()):
            first = "s" + first
        letters = self.style.letters(index.size, first)
        used = {*self.named.values(), *self.arguments}
        return next(letter for letter in letters if letter not in used)

    def _range_is_implied(
        self, index: Index, uses: Sequence[tuple[Expr, Expr]], fixed: set[Index]
    ) -> bool:
        """Whether lowering gives `index` its range, and 0 to each read outside an array."""
        own = [(subscript, size) for subscript, size in uses if index in free_indices(subscript)]
        return any(subscript == index for subscript, _ in own) and all(
            self.scope.same_size(size, index.size)
            if subscript == index
            else not fixed.isdisjoint(free_indices(subscript))
            for subscript, size in own
        )

    def _sum(self, total: Expr, axes: Axes) -> Array:
        if products.common_number(total) != 1:
            return products.product(self, [total], (), axes)
        if not self.labels(total) and (form := affine(total)) and not total.is_number:
            return Array(self._position(*form))
        terms = [(term, self.array(term, axes)) for term in total.args]
        for place, (term, array) in enumerate(terms):
            if is_negative(term) and not isinstance(array.node, s.Neg):  # x - (a - b)
                terms[place] = (-term, array)
        terms.sort(key=lambda pair: self.style.term_key(pair[0], pair[1].node))
        arrays = [array for _, array in terms]
        nodes = [
            part
            for array in arrays
            for part in (array.node.terms if isinstance(array.node, s.Add) else (array.node,))
        ]
        return elementwise(s.Add(tuple(nodes)), arrays)

    def _position(self, strides: Mapping[Index, Expr], offset: Expr) -> s.Node:
        """`2 * t + k - 1`, `T - K + 1`: the long-range index first, then sizes, then the number."""
        number, sizes = offset.as_coeff_Add()
        moving = [index for index in self.named if index in strides]
        moving.sort(key=lambda index: (abs(strides[index]) == 1, index.size.is_Atom))
        terms = [(sympy.factor(strides[index]), self._atom(index)) for index in moving]
        nodes = [products.times(self.scalar(stride), letter) for stride, letter in terms]
        nodes += sorted(map(self.scalar, sympy.Add.make_args(sizes) if sizes else ()), key=to_text)
        nodes.sort(key=lambda node: isinstance(node, s.Neg))
        if number:
            leads = number > 0 and isinstance(nodes[0], s.Neg)
            nodes.insert(0 if leads else len(nodes), self._atom(number))
        return s.Add(tuple(nodes)) if len(nodes) > 1 else nodes[0]

    def _power(self, power: Expr, axes: Axes) -> Array:
        base, exponent = power.args
        if exponent.is_Rational and exponent < 0:
            return products.product(self, [power], (), axes)
        if exponent.is_even and base.is_Add:
            base = self.style.oriented([power], False)[0][0].base
        if exponent.is_Rational and exponent.q == 2 and (norm := self._norm(base, axes)):
            if exponent.p == 1:
                return norm
            return Array(s.Binary("**", norm.node, self.scalar(exponent.p)), norm.axes)
        if exponent == sympy.S.Half:
            return self.apply(lambda node: call("sqrt", node), [base], axes)
        return self.apply(lambda *nodes: s.Binary("**", *nodes), (base, exponent), axes)

    def _norm(self, square: Expr, axes: Axes) -> Array | None:
        if not isinstance(square, Sum):
            return None
        array = self.array(square, axes)
        match array.node:
            case s.Call("sum", (s.Binary("**", base, s.Number(2)),), keywords):
                return Array(s.Call("norm", (base,), keywords), array.axes)
        return None

    def _delta(self, delta: Expr, axes: Axes) -> Array:
        if not self.labels(delta):
            letters = list(self.named)
            left, right = sorted(
                delta.args,
                key=lambda side: (
                    not tensors(side),
                    letters.index(side) if side in letters else len(letters),
                    not free_indices(side),
                ),
            )
            return Array(s.Comparison("==", self.scalar(left), self.scalar(right)))
        left, right = delta.args
        if {left, right} != self.labels(delta) or not self.scope.same_size(left.size, right.size):
            raise NoForm
        return self.fit(Array(call("eye", self.scalar(left.size)), (left, right)), axes)

    def _partial(self, upper: Access, lower: Access) -> s.Node:
        if self.labels(upper, lower):
            raise NoForm
        if upper.tensor == OBJECTIVE:
            return picking.access(self, lower, call("grad", tensor_node(lower.tensor))).node
        return call("diff", self.scalar(upper), self.scalar(lower))

    def _atom(self, atom: Expr) -> s.Node:
        if atom.is_Number and atom.is_extended_negative:
            return s.Neg(self._atom(-atom))
        if isinstance(atom, Index):
            if atom not in self.named:
                raise NoForm
            return s.Name(self.named[atom])
        if isinstance(atom, Constant):
            return s.Name(atom.name) if atom.name.isidentifier() else self._atom(atom.value)
        if isinstance(atom, Placeholder):
            return s.Name(self.arguments[atom.position])
        if atom.is_Rational:
            return s.Number(Fraction(atom.p, atom.q))
        if atom == BATCH:
            return call("batch_size")
        if atom.is_Symbol:
            name = s.Name(atom.name)
            return call("size", name) if atom.name in self.scope.tensors else name
        spellings = {sympy.pi: ("pi", "π"), sympy.oo: ("inf",)}[atom]
        return s.Name(next((n for n in spellings if n not in self.style.taken), spellings[0]))
