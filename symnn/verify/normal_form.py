"""Reduces an index expression to a polynomial in atoms, so that equal values look the same.

Every defined function is written out. Exponentials split over sums, a choice becomes a polynomial
in its condition, and a condition inside a function's argument is decided both ways.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction

import sympy
from sympy import Expr

from ..calculus.scalar import derivative_formula
from ..equations import binders as b
from ..equations import functions as f
from ..equations import nodes as n
from ..equations.atoms import Constant, Index, fresh_index
from ..equations.sizes import affine, at_most, extremes
from ..equations.traversal import fill, tensors
from . import polynomials as p
from .facts import Facts
from .polynomials import Polynomial, add, complement, constant, scale, single, to_expr
from .summation import summed

_ODD = (f.sin, f.erf)


class Normaliser(p.Ring):
    """The normal forms of one proof."""

    def __init__(self, facts: Facts, budget: int) -> None:
        super().__init__(budget, facts.positive)
        self.facts = facts
        self._known: dict[Expr, Polynomial] = {}
        self._rules: list[tuple[Expr, Expr]] = []
        for gap in facts.equalities:
            self._add_rule(self.normal(gap))
        self._known.clear()

    def normal(self, expr: Expr) -> Polynomial:
        """The normal form of `expr`."""
        if expr not in self._known:
            self.spend(5)
            self._known[expr] = self._normal(expr)
        return self._known[expr]

    def open(self, binder: b.Binder) -> tuple[Expr, tuple[Index, ...]]:
        """A binder's body over fresh indices, with one spelling for each size."""
        self.spend(20 + p.weight(binder))
        indices = tuple(fresh_index(self.facts.scope.resolved(i.size)) for i in binder.bound)
        return binder.body_at(indices), indices

    def _normal(self, expr: Expr) -> Polynomial:
        match expr:
            case sympy.Rational():
                return constant(Fraction(expr.p, expr.q))
            case Constant():
                return self.normal(expr.value)
            case sympy.Add():
                return add(*map(self.normal, expr.args))
            case sympy.Mul():
                return self.multiply(*sorted(map(self.normal, expr.args), key=len))
            case sympy.Pow():
                return self._power(expr.base, self.normal(expr.exp))
            case n.Access():
                return self._access(expr)
            case n.Where():
                condition, then, otherwise = map(self.normal, expr.args)
                chosen = self.multiply(condition, then)
                return add(chosen, self.multiply(complement(condition), otherwise))
            case n.Compare():
                return self._compare(expr.op, expr.sides[1] - expr.sides[0])
            case n.Inside():
                position, size = expr.args
                return self.multiply(*map(self._at_least_zero, (position, size - 1 - position)))
            case n.Delta():
                return self._delta(self._subscript(expr.args[0] - expr.args[1]))
            case n.Apply():
                return self._apply(expr.function, expr.arguments)
            case b.Binder():
                return self._binder(expr)
        if expr == -sympy.oo:
            return scale(single(sympy.oo), -1)
        plain = self._subscript(expr)
        return single(expr) if plain == expr else self.normal(plain)

    def _subscript(self, expr: Expr) -> Expr:
        only = {index: 0 for index in b.free_indices(expr) if index.size == 1}
        return self.facts.scope.resolved(b.substitute(expr, only))

    def _access(self, access: n.Access) -> Polynomial:
        at = tuple(map(self._subscript, access.subscripts))
        if access.tensor in self.facts.symmetric:
            # The mean of the two entries is the one spelling that no renaming of indices changes.
            mirrored = (n.Access(access.tensor, *at[:-2], *at[-2:][::way]) for way in (1, -1))
            return scale(add(*map(single, mirrored)), Fraction(1, 2))
        return self.assumed(n.Access(access.tensor, *at))

    def _add_rule(self, gap: Polynomial) -> None:
        """Solves an assumed `gap == 0` for a sum or an entry that stands alone in it."""
        indices = b.free_indices(to_expr(gap))
        for atom in p.atoms(gap):
            holding = [monomial for monomial in gap if atom in dict(monomial)]
            sizes = [(a, e) for a, e in holding[0] if a != atom]
            exponent = dict(holding[0])[atom]
            if (
                isinstance(atom, b.Sum | n.Access)
                and b.free_indices(atom) == indices
                and len(holding) == 1
                and all(size.is_Symbol for size, _ in sizes)
                and exponent in (1, Fraction(1, 2))
            ):
                rest = to_expr({m: -c for m, c in gap.items() if m != holding[0]})
                value = rest / (sympy.Rational(gap[holding[0]]) * p.product_expr(sizes))
                if set(tensors(value)).isdisjoint(tensors(atom)):
                    self._rules.append((atom, value ** int(1 / exponent)))
                    return

    def assumed(self, atom: Expr) -> Polynomial:
        """The value that an assumption gives `atom`, or else the atom itself."""
        for pattern, value in self._rules:
            if type(pattern) is type(atom) and set(tensors(pattern)) == set(tensors(atom)):
                for renaming in self.facts.renamings(pattern, atom):
                    self.spend(20)
                    body = b.substitute(pattern, renaming)
                    if atom == (body.rebuilt(b.Sum) if isinstance(body, b.Sum) else body):
                        return self.normal(b.substitute(value, renaming))
        return single(atom)

    def _by_cases(
        self, argument: Polynomial, build: Callable[[Polynomial], Polynomial]
    ) -> Polynomial:
        """`build(argument)`, with each condition in the argument decided both ways."""
        conditions = [atom for atom in p.atoms(argument) if isinstance(atom, p.CONDITIONS)]
        if not conditions:
            return build(argument)
        factor, test = (conditions[0], 1), single(conditions[0])
        false = {m: c for m, c in argument.items() if factor not in m}
        true = add(*({m - {factor}: c} for m, c in argument.items()))
        return add(
            self.multiply(test, self._by_cases(true, build)),
            self.multiply(complement(test), self._by_cases(false, build)),
        )

    def _power(self, base: Expr, exponent: Polynomial) -> Polynomial:
        if exponent.keys() - {p.UNIT}:
            return self.normal(f.exp(to_expr(exponent) * f.log(base)))
        number = exponent.get(p.UNIT, 0)
        if number >= 0 and number == int(number):
            return self.power(self.normal(base), number)
        return self._by_cases(self.normal(base), lambda u: self.power(u, number))

    def _apply(self, function: n.Function, arguments: Sequence[Expr]) -> Polynomial:
        if function == f.monomial_factor:
            return single(function(*map(self._subscript, arguments)))
        if (formula := derivative_formula(function)) is not None:
            return self.normal(fill(formula, tuple(arguments)))
        (u,) = arguments
        if function in (f.absolute, f.sign):
            sign = n.Compare(">", u, 0) - n.Compare("<", u, 0)
            return self.normal(sign * u if function == f.absolute else sign)
        special = {f.exp: self._exp, f.log: self._log}.get(function)
        return self._by_cases(self.normal(u), special or (lambda v: self._opaque(function, v)))

    def _opaque(self, function: n.Function, argument: Polynomial) -> Polynomial:
        if function in (*_ODD, f.cos):
            if not argument:
                return constant(int(function == f.cos))
            if argument[p.leading(argument)] < 0:
                mirrored = self._opaque(function, scale(argument, -1))
                return scale(mirrored, -1 if function in _ODD else 1)
        return single(function(to_expr(argument)))

    def _exp(self, argument: Polynomial) -> Polynomial:
        factors = []
        for monomial, count in argument.items():
            term = p.product_expr(monomial)
            if sympy.oo in dict(monomial):
                vanishes = count < 0 and all(
                    self.is_positive(a) or a == sympy.oo for a, _ in monomial
                )
                return {} if vanishes else p.undefined()
            if p.is_function(term, f.log):
                factors.append(self._power(term.arguments[0], constant(count)))
            else:
                factors.append(self.reduced({f.exp(term): count}))
        return self.multiply(*factors)

    def _log(self, argument: Polynomial) -> Polynomial:
        if not argument:
            return scale(single(sympy.oo), -1)
        number, common, rest = self.factored(argument, signed=False)
        parts = [] if rest == constant(1) else [single(f.log(to_expr(rest)))]
        for atom, count in (*common.items(), *p.primes(number).items()):
            plain = self.normal(atom.arguments[0]) if p.is_function(atom, f.exp) else None
            parts.append(scale(single(f.log(atom)) if plain is None else plain, count))
        return add(*parts)

    def _compare(self, op: str, gap: Expr) -> Polynomial:
        """The condition `0 op gap`."""
        if op in ("==", "!="):
            unequal = add(self._compare("<", gap), self._compare("<", -gap))
            return unequal if op == "!=" else complement(unequal)
        form = affine(gap)
        if form is not None and all(part.is_integer for part in (*form[0].values(), form[1])):
            return self._at_least_zero(gap if op == "<=" else gap - 1)
        if op == "<=":
            return complement(self._compare("<", -gap))
        return self._by_cases(self.normal(gap), self._above_zero)

    def _above_zero(self, gap: Polynomial) -> Polynomial:
        gap = self.factored(gap, signed=False)[2]
        expr = to_expr(gap)
        if self.is_positive(expr) or not gap or self.is_positive(-expr):
            return constant(int(self.is_positive(expr)))
        if gap[p.leading(gap)] < 0 and self.facts.is_seldom_zero(expr):
            return complement(self._above_zero(scale(gap, -1)))
        test, offset = n.Compare("<", 0, expr), gap.get(p.UNIT, 0)
        self.thresholds[test] = (expr - sympy.Rational(offset), offset)
        return single(test)

    def _at_least_zero(self, gap: Expr) -> Polynomial:
        """The condition `0 <= gap`, between whole numbers."""
        gap = self._subscript(gap)
        form, ends = affine(gap), extremes(gap)
        if form is None or ends is None:
            return single(n.Compare("<=", 0, gap))
        low, high = map(self.facts.scope.resolved, ends)
        if at_most(0, low) or at_most(high, -1):
            return constant(int(at_most(0, low)))
        if len(form[0]) == 1 and (high == 0 or low == -1):
            return self._delta(gap) if high == 0 else complement(self._delta(gap + 1))
        if len(form[0]) == 1 and next(iter(form[0].values())).is_negative:
            return complement(self._at_least_zero(-gap - 1))
        test, (offset, moving) = n.Compare("<=", 0, gap), gap.as_coeff_Add()
        self.thresholds[test] = (moving, Fraction(offset.p, offset.q) + Fraction(1, 2))
        return single(test)

    def _delta(self, gap: Expr) -> Polynomial:
        ends = extremes(gap)
        if gap.is_Number or (ends and (at_most(1, ends[0]) or at_most(ends[1], -1))):
            return constant(int(gap == 0))
        if ends == (-1, 0) and len(b.free_indices(gap)) == 1 and gap.as_coeff_Add()[0] == -1:
            return complement(self._delta(gap + 1))  # an index of size 2 is 0 or 1
        if len(gap.args) == 2 and gap.is_Add and all(map(b.free_indices, gap.args)):
            first, second = sorted(gap.args, key=lambda term: term.could_extract_minus_sign())
            return single(n.Delta(first, -second))
        return single(n.Delta(-gap if gap.could_extract_minus_sign() else gap, 0))

    def _binder(self, node: b.Binder) -> Polynomial:
        body, indices = self.open(node)
        if isinstance(node, b.Sum):
            return summed(self, self.normal(body), indices)
        if isinstance(node, b.Softmax | b.LogSoftmax | b.LogSumExp):
            total = b.Sum.over(f.exp(body), indices)
            if isinstance(node, b.LogSumExp):
                return self.normal(f.log(total))
            own = node.body_at(node.at)
            return self.normal(
                f.exp(own) / total if isinstance(node, b.Softmax) else own - f.log(total)
            )
        body, at = to_expr(self.normal(body)), tuple(map(self._subscript, node.at))
        plain = type(node).over(body, indices, at)
        if isinstance(node, b.Max | b.FirstMax):
            return single(plain)
        # A matrix function commutes with transposition.
        turned = type(node).over(body, indices[::-1], at[::-1])
        if plain.args[:2] == turned.args[:2]:
            return scale(add(single(plain), single(turned)), Fraction(1, 2))
        return single(min(plain, turned, key=lambda m: p.order(m.body)))
