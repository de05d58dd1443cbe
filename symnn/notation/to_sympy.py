"""Index expressions as plain SymPy: one general entry, or every entry at small sizes."""

import itertools
import math
import numbers
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import sympy
from sympy import Expr

from ..equations import binders as b
from ..equations.atoms import BATCH, SAMPLE, Constant, Index, Tensor
from ..equations.errors import ArgumentError, LimitError, ShapeError, suggestion
from ..equations.functions import exp
from ..equations.nodes import COMPARISONS, ONE, ZERO, Access, Apply, Compare, Delta, Inside, Where
from ..equations.scope import Scope
from ..equations.traversal import fill, subexpressions
from .forms.guards import stays_finite
from .forms.style import free_letters, is_gradient, taken_letters
from .matrix_form import one_sample

EXPLICIT_STEPS = 100_000  # nodes visited while writing entries out
EXPLICIT_NODES = 1_000_000  # in the entries as they would be printed
EXPLICIT_MATRIX = 4  # rows of a determinant or inverse

SYMPY_FUNCTIONS = {
    **{
        name: getattr(sympy, name) for name in "exp log sin cos tan sinh cosh tanh erf sign".split()
    },
    "abs": sympy.Abs,
}
Values = Mapping[Index, Expr]
Term = Callable[[Values], Expr]
Relation = tuple[Expr, str, Expr]


class MonomialFactor(sympy.Function):
    """The language's `monomial_factor(m, k, n)`, which has a value once all three are numbers."""

    is_integer = True

    @classmethod
    def eval(cls, monomial: Expr, place: Expr, count: Expr) -> Expr | None:
        if not (monomial.is_Integer and place.is_Integer and count.is_Integer):
            return None
        degrees = itertools.count(1)
        groups = (itertools.combinations_with_replacement(range(count), d) for d in degrees)
        factors = next(itertools.islice(itertools.chain.from_iterable(groups), int(monomial), None))
        return sympy.Integer(factors[place] if place < len(factors) else -1)


class EntryMatrix(sympy.FunctionMatrix):
    """A matrix given by its entry, which `doit` writes out once its sizes are numbers."""

    def doit(self, **hints: Any) -> sympy.MatrixExpr:
        known = all(size.is_Integer for size in self.shape)
        return self.as_explicit().doit(**hints) if known else self


class Choice(sympy.Function):
    """`Choice(c, a, b)` is `a` once `c` is 1 and `b` once it is 0, even if the other is undefined.

    It stands for `Piecewise` inside a `Sum`, which would move the condition out of an inner sum.
    """

    @classmethod
    def eval(cls, test: Expr, then: Expr, otherwise: Expr) -> Expr | None:
        return (otherwise if test.is_zero else then) if test.is_Number else None

    @staticmethod
    def _imp_(test: Any, then: Any, otherwise: Any) -> Any:
        return then if test else otherwise


class _Converter(ABC):
    """What both views share. They differ in how they run over an index, and read a tensor."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    @abstractmethod
    def size(self, size: sympy.Symbol) -> Expr:
        """A named size."""

    @abstractmethod
    def read(self, tensor: Tensor, subscripts: Sequence[Expr]) -> Expr:
        """An entry of a tensor; the sample's subscript is first."""

    @abstractmethod
    def total(self, bound: Sequence[Index], values: Values, term: Term) -> Expr:
        """The sum of `term` over `bound`."""

    @abstractmethod
    def matrix(self, node: b.Binder, values: Values) -> Any:
        """The matrix that `node` is a function of."""

    @abstractmethod
    def greatest(self, node: b.Binder, values: Values) -> Expr:
        """The greatest entry of the array of `node`."""

    @abstractmethod
    def is_first(self, node: b.Binder, there: Values) -> Expr:
        """1 if no entry is greater than the one `there`, and no earlier one equals it; else 0."""

    def leaf(self, tensor: Tensor, subscripts: Sequence[Expr]) -> Expr:
        """An entry as a symbol. A derived tensor gets a plain name: `grad_y`."""
        name = tensor.name
        if name not in self.scope.tensors:
            name = re.sub(r"\W+", "_", name).strip("_")
            while name in self.scope.tensors:
                name += "_"
        return sympy.IndexedBase(name)[tuple(subscripts)] if subscripts else sympy.Symbol(name)

    def convert(self, expr: Expr, values: Values) -> Expr:
        """`expr`, with `values` for its free indices."""
        match expr:
            case Index():
                return values[expr]
            case Constant():
                return expr.value
            case sympy.Symbol():
                return self.size(expr)
            case Access():
                return self.read(expr.tensor, [self.convert(k, values) for k in expr.subscripts])
            case Apply():
                return self._applied(expr, values)
            case Delta():
                return sympy.KroneckerDelta(*(self.convert(side, values) for side in expr.args))
            case Compare() | Inside():
                return self._choice(expr, ONE, ZERO, values)
            case Where():
                return self._choice(*expr.args, values)
            case b.Det() | b.Inverse() | b.PseudoInverse():
                return self._of_matrix(expr, values)
            case b.Binder():
                return self._over(expr, values)
        return expr.func(*(self.convert(part, values) for part in expr.args)) if expr.args else expr

    def _relations(self, test: Expr, values: Values) -> list[Relation]:
        """What must hold for a 0-or-1 expression to be 1."""
        if test.is_Mul or test.is_Pow:
            parts = test.args if test.is_Mul else test.args[:1]
            return [relation for part in parts for relation in self._relations(part, values)]
        first, second = (self.convert(side, values) for side in test.args[-2:])
        if isinstance(test, Inside):
            return [(ZERO, "<=", first), (first, "<", second)]
        return [(first, test.op if isinstance(test, Compare) else "==", second)]

    def _choice(self, test: Expr, then: Expr, otherwise: Expr, values: Values) -> Expr:
        relations = []
        for left, op, right in self._relations(test, values):
            if not (left.is_number and right.is_number):
                relations.append((left, op, right))
            elif not COMPARISONS[op](left, right):
                return self.convert(otherwise, values)
        if not relations:
            return self.convert(then, values)
        branches = self.convert(then, values), self.convert(otherwise, values)
        return self.choose(relations, *branches, stays_finite(then) and stays_finite(otherwise))

    def choose(self, relations: list[Relation], then: Expr, otherwise: Expr, finite: bool) -> Expr:
        """`then` where all `relations` hold. `finite` if both branches are always numbers."""
        tests = (sympy.Rel(left, right, op, evaluate=False) for left, op, right in relations)
        condition = sympy.And(*tests, evaluate=False) if len(relations) > 1 else next(tests)
        return sympy.Piecewise((then, condition), (otherwise, True), evaluate=False)

    def _applied(self, node: Apply, values: Values) -> Expr:
        function = node.function
        if function.definition is not None and function.name not in SYMPY_FUNCTIONS:
            return self.convert(fill(function.definition, node.arguments), values)
        arguments = [self.convert(argument, values) for argument in node.arguments]
        known = {**SYMPY_FUNCTIONS, "monomial_factor": MonomialFactor}
        if function.name in known:
            return known[function.name](*arguments, evaluate=all(a.is_number for a in arguments))
        abstract, u = sympy.Function(function.name), sympy.Dummy("u")
        if not function.order:
            return abstract(*arguments)
        return sympy.Subs(abstract(u).diff(u, function.order), u, arguments[0])

    def _over(self, node: b.Binder, values: Values) -> Expr:
        def term(inner: Values) -> Expr:
            return self.convert(node.body, inner)

        if isinstance(node, b.Sum):
            return self.total(node.bound, values, term)
        if isinstance(node, b.Max):
            return self.greatest(node, values)
        at = (self.convert(subscript, values) for subscript in node.at)
        there = {**values, **dict(zip(node.bound, at, strict=False))}
        if isinstance(node, b.FirstMax):
            return self.is_first(node, there)
        total = self.total(node.bound, values, lambda inner: self.convert(exp(node.body), inner))
        if isinstance(node, b.Softmax):
            return self.convert(exp(node.body), there) / total
        return sympy.log(total) if isinstance(node, b.LogSumExp) else term(there) - sympy.log(total)

    def _of_matrix(self, node: b.Binder, values: Values) -> Expr:
        matrix = self.matrix(node, values)
        if isinstance(node, b.Det):
            return self.determinant(matrix)
        at = tuple(self.convert(subscript, values) for subscript in node.at)
        if isinstance(node, b.Inverse):
            return self.inverse(matrix)[at]
        spare = matrix.shape[0] - matrix.shape[1]  # full rank is taken for granted
        tall = sympy.Heaviside(spare, 1)
        left = (self.inverse(matrix.T * matrix) * matrix.T)[at] if tall != 0 else ZERO
        right = (matrix.T * self.inverse(matrix * matrix.T))[at] if tall != 1 else ZERO
        return Choice(tall, left, right)

    determinant: Callable[[Any], Expr] = sympy.Determinant
    inverse: Callable[[Any], Any] = sympy.Inverse


class General(_Converter):
    """The entry `expr` at `indices`. Only a formula that mixes samples gives them an axis."""

    def __init__(self, scope: Scope, tensor: Tensor, body: Expr, letters: Sequence[str]) -> None:
        super().__init__(scope)
        self.depth = 0  # of sums around what is being converted
        self.taken = taken_letters(scope) | set(letters)
        if is_gradient(tensor) and not tensor.per_sample:
            term = one_sample(body)
            body = body if term is None or _mixes_samples(term) else term
        self.batched = _mixes_samples(body)
        values = {SAMPLE: self._symbol(SAMPLE) if self.batched else sympy.S.Zero}
        own = tensor.indices[tensor.per_sample :]
        values |= {i: sympy.Symbol(x, integer=True) for i, x in zip(own, letters, strict=True)}
        self.indices = tuple(values[index] for index in (tensor.indices if self.batched else own))
        self.expr = self.convert(body, values)

    def _symbol(self, index: Index) -> sympy.Symbol:
        letter = next(free_letters(self.taken, index.size, "nm" if index.size == BATCH else "k"))
        self.taken.add(letter)
        return sympy.Symbol(letter, integer=True)

    def size(self, size: sympy.Symbol) -> Expr:
        if size == BATCH:
            names = itertools.chain(["N"], ("batch_size" + "_" * k for k in itertools.count()))
            return sympy.Symbol(next(name for name in names if name not in self.taken))
        return size if size.name in self.scope.tensors else sympy.Symbol(size.name)

    def read(self, tensor: Tensor, subscripts: Sequence[Expr]) -> Expr:
        return self.leaf(tensor, subscripts[tensor.per_sample and not self.batched :])

    def total(self, bound: Sequence[Index], values: Values, term: Term) -> Expr:
        inner = {index: self._symbol(index) for index in bound}
        limits = [(inner[index], 0, self.convert(index.size, values) - 1) for index in bound]
        self.depth += 1
        body = term({**values, **inner})
        self.depth -= 1
        self.taken -= {symbol.name for symbol in inner.values()}
        return sympy.Sum(body, *limits)

    def choose(self, relations: list[Relation], then: Expr, otherwise: Expr, finite: bool) -> Expr:
        test = sympy.Mul(*(_indicator(*relation) for relation in relations))
        if (then, otherwise) == (1, 0):
            return test
        if not self.depth:
            return super().choose(relations, then, otherwise, finite)
        return test * then + (1 - test) * otherwise if finite else Choice(test, then, otherwise)

    def greatest(self, node: b.Binder, values: Values) -> Expr:
        # SymPy has no maximum over a range: this is the sum that picks the first greatest entry.
        def term(at: Values) -> Expr:
            first, entry = self.is_first(node, at), self.convert(node.body, at)
            return first * entry if stays_finite(node.body) else Choice(first, entry, 0)

        return self.total(node.bound, values, term)

    def is_first(self, node: b.Binder, there: Values) -> Expr:
        def place(at: Values) -> Expr:
            count = ZERO
            for index in node.bound:
                count = count * self.convert(index.size, at) + at[index]
            return count

        def beats(other: Values) -> Expr:
            rival, own = self.convert(node.body, other), self.convert(node.body, there)
            earlier = _indicator(place(other), "<", place(there))
            return _indicator(own, "<", rival) + earlier * _indicator(own, "==", rival)

        return sympy.KroneckerDelta(self.total(node.bound, there, beats), 0)

    def matrix(self, node: b.Binder, values: Values) -> Any:
        inner = {index: self._symbol(index) for index in node.bound}
        self.depth += 1
        entry = sympy.Lambda(tuple(inner.values()), self.convert(node.body, {**values, **inner}))
        self.depth -= 1
        return EntryMatrix(*(self.convert(index.size, values) for index in node.bound), entry)


def _indicator(left: Expr, op: str, right: Expr) -> Expr:
    if op in ("<", "<="):
        return sympy.Heaviside(right - left, int(op == "<="))
    equal = sympy.KroneckerDelta(left, right)
    return equal if op == "==" else 1 - equal


def _mixes_samples(expr: Expr) -> bool:
    sums = (part for part in subexpressions(expr) if isinstance(part, b.Binder))
    return any(index.size == BATCH for part in sums for index in part.bound)


class Entries(_Converter):
    """Writes entries out, down to inputs and parameters, for one sample at given sizes."""

    def __init__(
        self, scope: Scope, sizes: Mapping[str, int], body_of: Callable[[Tensor], Expr | None]
    ) -> None:
        super().__init__(scope)
        for name, value in sizes.items():
            if name not in scope.sizes:
                mend = (
                    suggestion(name, scope.sizes) or f" It has {', '.join(scope.sizes) or 'none'}."
                )
                raise ArgumentError(f"the model has no size {name!r}.{mend}")
            if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < 1:
                raise ArgumentError(
                    f"the size {name} must be a whole number from 1, got {value!r}."
                )
        for need in scope.requirements:
            known = {size.name for size in (need.left - need.right).free_symbols} <= sizes.keys()
            if known and not need.holds(sizes):
                raise ShapeError(f"{need.reason} needs {need.left} {need.op} {need.right}.")
        self.sizes, self.body_of = sizes, cache(body_of)
        self.done: dict[tuple[Tensor, tuple[Expr, ...]], Expr] = {}
        self.steps, self.nodes = 0, _node_counter()

    def array(self, tensor: Tensor, body: Expr) -> Any:
        """All entries of `tensor`, whose equation is `body`."""
        try:
            entries = [self.convert(body, at) for at in self._points(tensor.indices, {})]
            if sum(map(self.nodes, entries)) > EXPLICIT_NODES:
                raise _too_large()
        except RecursionError:
            raise _too_large() from None
        shape = [self.convert(size, {}) for size in tensor.shape]
        if len(shape) > 2:
            return sympy.Array(entries, shape)
        return sympy.Matrix(*(*shape, 1, 1)[:2], entries)

    def _points(self, indices: Sequence[Index], values: Values) -> list[Values]:
        counts = [int(self.convert(index.size, values)) for index in indices]
        if math.prod(counts) > EXPLICIT_STEPS - self.steps:
            raise _too_large()
        points = itertools.product(*(map(sympy.Integer, range(count)) for count in counts))
        return [{**values, **dict(zip(indices, point, strict=True))} for point in points]

    def convert(self, expr: Expr, values: Values) -> Expr:
        self.steps += 1
        if self.steps > EXPLICIT_STEPS:
            raise _too_large()
        return super().convert(expr, values)

    def size(self, size: sympy.Symbol) -> Expr:
        if size == BATCH or size.name in self.sizes:
            return sympy.Integer(1 if size == BATCH else self.sizes[size.name])
        if size in self.scope.aliases:
            return self.convert(self.scope.aliases[size], {})
        raise ArgumentError(f"explicit needs the size {size}, as in explicit({size}=2).")

    def read(self, tensor: Tensor, subscripts: Sequence[Expr]) -> Expr:
        key = tensor, tuple(subscripts)
        if key not in self.done:
            body = self.body_of(tensor)
            if body is None:
                self.done[key] = self.leaf(tensor, subscripts[tensor.per_sample :])
            else:
                self.done[key] = self._looked_up(
                    body, dict(zip(tensor.indices, subscripts, strict=True))
                )
            if self.nodes(self.done[key]) > EXPLICIT_NODES // 10:
                raise _too_large()
        return self.done[key]

    def _looked_up(self, body: Expr, at: Values) -> Expr:
        """`body` at subscripts of which some may be entries of an input."""
        unknown = [index for index, value in at.items() if not value.is_Integer]

        def term(point: Values) -> Expr:
            picks = (sympy.KroneckerDelta(at[index], point[index]) for index in unknown)
            return sympy.Mul(*picks, self.convert(body, point))

        return self.total(unknown, at, term)

    def total(self, bound: Sequence[Index], values: Values, term: Term) -> Expr:
        return sympy.Add(*map(term, self._points(bound, values)))

    def greatest(self, node: b.Binder, values: Values) -> Expr:
        entries = (self.convert(node.body, at) for at in self._points(node.bound, values))
        return sympy.Max(*entries, evaluate=False)

    def is_first(self, node: b.Binder, there: Values) -> Expr:
        own, op, relations = self.convert(node.body, there), "<", list[Relation]()
        for at in self._points(node.bound, there):
            if at == there:
                op = "<="
            else:
                relations.append((self.convert(node.body, at), op, own))
        return self.choose(relations, ONE, ZERO, finite=True) if relations else ONE

    def matrix(self, node: b.Binder, values: Values) -> Any:
        shape = [self.convert(index.size, values) for index in node.bound]
        if min(shape) > EXPLICIT_MATRIX:
            raise _too_large()
        entries = [self.convert(node.body, at) for at in self._points(node.bound, values)]
        return sympy.ImmutableMatrix(*shape, entries)

    determinant = staticmethod(lambda matrix: matrix.det(method="laplace"))
    inverse = staticmethod(lambda m: m.adjugate(method="laplace") / m.det(method="laplace"))


def _node_counter() -> Callable[[Expr], int]:
    """Counts the nodes of an expression as printed, visiting each shared part once."""

    @cache
    def count(expr: Expr) -> int:
        return 1 if isinstance(expr, sympy.Indexed) else 1 + sum(map(count, expr.args))

    return count


def _too_large() -> LimitError:
    return LimitError(
        "the entries are too large to write out. Use smaller sizes, or expr for one general entry."
    )
