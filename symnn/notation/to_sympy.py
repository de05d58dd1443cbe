"""Index expressions as plain SymPy, over `IndexedBase` and `Sum`."""

import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import sympy
from sympy import Expr
from sympy.matrices.expressions.matexpr import MatrixElement

from ..equations import binders as b
from ..equations.atoms import BATCH, SAMPLE, Constant, Index, Tensor, fresh_index, fresh_indices
from ..equations.functions import exp, maximum, minimum, relu
from ..equations.nodes import COMPARISONS, ONE, ZERO, Access, Apply, Compare, Delta, Inside, Where
from ..equations.scope import Scope
from ..equations.traversal import fill, subexpressions
from .forms.guards import stays_finite
from .forms.style import free_letters, is_gradient, taken_letters
from .matrix_form import one_sample

SYMPY_FUNCTIONS = {
    **{
        name: getattr(sympy, name) for name in "exp log sin cos tan sinh cosh tanh erf sign".split()
    },
    "abs": sympy.Abs,
}
_EXTREMES = {relu: sympy.Max, maximum: sympy.Max, minimum: sympy.Min}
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
    """A matrix given by its entry. At numeric sizes `doit` expands its determinant and inverse."""

    def _eval_determinant(self) -> Expr | None:
        return determinant(self.as_explicit().doit()) if self.rows.is_Integer else None

    def _eval_inverse(self) -> sympy.MatrixExpr:
        return inverse(self.as_explicit().doit()) if self.rows.is_Integer else sympy.Inverse(self)


def determinant(matrix: Any) -> Expr:
    """By cofactors. SymPy's own methods simplify at each step, which can take minutes."""
    terms = (matrix[0, j] * _cofactor(matrix, 0, j) for j in range(matrix.cols))
    return sympy.Add(*terms) if matrix.rows else ONE


def _cofactor(matrix: Any, row: int, column: int) -> Expr:
    return (-1) ** (row + column) * determinant(matrix.minor_submatrix(row, column))


@lru_cache(maxsize=16)
def inverse(matrix: Any) -> Any:
    """By cofactors."""
    whole = determinant(matrix)
    return sympy.ImmutableMatrix(*matrix.shape, lambda i, j: _cofactor(matrix, j, i) / whole)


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


class Converter(ABC):
    """Converts the scalar nodes. Subclasses say how to run over an index and read a tensor."""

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
                return self._choice(expr.args[0], expr.args[1], expr.args[2], values)
            case b.Det() | b.Inverse() | b.PseudoInverse():
                return self._of_matrix(expr, values)
            case b.Binder():
                return self._over(expr, values)
        parts = [self.convert(part, values) for part in expr.args]
        if expr.is_Mul and ZERO in parts:  # SymPy would first ask, slowly, if the rest is finite
            return ZERO
        return expr.func(*parts) if parts else expr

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
        if not self.suits_piecewise(relations):
            test = sympy.Mul(*(_indicator(*relation) for relation in relations))
            if not finite:
                return Choice(test, then, otherwise)
            return test * then if otherwise == 0 else test * then + (1 - test) * otherwise
        tests = (sympy.Rel(left, right, op, evaluate=False) for left, op, right in relations)
        condition = sympy.And(*tests, evaluate=False) if len(relations) > 1 else next(tests)
        return sympy.Piecewise((then, condition), (otherwise, True), evaluate=False)

    def suits_piecewise(self, relations: list[Relation]) -> bool:
        """SymPy multiplies out a `Piecewise` that it finds in another's condition."""
        return not any(
            left.has(sympy.Piecewise) or right.has(sympy.Piecewise) for left, _, right in relations
        )

    def _applied(self, node: Apply, values: Values) -> Expr:
        function = node.function
        if function in _EXTREMES:
            first, second = (*(self.convert(u, values) for u in node.arguments), ZERO)[:2]
            return _EXTREMES[function](first, second, evaluate=first.is_number and second.is_number)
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
        if isinstance(node, b.PseudoInverse):
            outside = {index: fresh_index(index.size) for index in b.free_indices(node)}
            values = {fresh: values[index] for index, fresh in outside.items()}
            node = b.substitute(node, outside)  # so that the new sums capture nothing
            rows, columns = (self.convert(index.size, values) for index in node.bound)
            tall = sympy.Heaviside(rows - columns, 1)
            left = self.convert(_by_normal_equations(node, 1), values) if tall != 0 else ZERO
            right = self.convert(_by_normal_equations(node, -1), values) if tall != 1 else ZERO
            return Choice(tall, left, right)
        matrix = self.matrix(node, values)
        lazy = isinstance(matrix, EntryMatrix)
        if isinstance(node, b.Det):
            return sympy.Determinant(matrix) if lazy else determinant(matrix)
        at = tuple(self.convert(subscript, values) for subscript in node.at)
        return MatrixElement(sympy.Inverse(matrix), *at) if lazy else inverse(matrix)[at]


def _by_normal_equations(node: b.Binder, order: int) -> Expr:
    """pinv(A) = inv(A.T @ A) @ A.T at full rank; with `order` -1, the same for A.T."""
    long, short = (index.size for index in node.bound[::order])
    k, i, j, m = fresh_indices((long, short, short, short))
    row, column = node.at[::order]

    def entry(*subscripts: Expr) -> Expr:
        return node.body_at(subscripts[::order])

    gram = b.Sum.over(entry(k, i) * entry(k, j), [k])
    return b.Sum.over(b.Inverse.over(gram, (i, j), (row, m)) * entry(column, m), [m])


class General(Converter):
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

    def suits_piecewise(self, relations: list[Relation]) -> bool:
        return not self.depth and super().suits_piecewise(relations)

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
        return sympy.Heaviside(gap := right - left, int(op == "<="), evaluate=gap.is_number)
    equal = sympy.KroneckerDelta(left, right)
    return equal if op == "==" else 1 - equal


def _mixes_samples(expr: Expr) -> bool:
    sums = (part for part in subexpressions(expr) if isinstance(part, b.Binder))
    return any(part.over_samples for part in sums)
