"""Sums of products of powers, with exact coefficients: the arithmetic under the normal form.

An atom is an index expression that is not looked into. If it is a sum, a product or a power, it
stands for that value under a negative or fractional exponent. Each rule here is an identity
wherever both of its sides are defined.
"""

import math
import zlib
from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import lru_cache

import sympy
from sympy import Expr

from ..equations import functions as f
from ..equations.atoms import Index, Leaf, Tensor
from ..equations.binders import Sum
from ..equations.nodes import Access, Apply, Compare, Delta, Inside

Number = Fraction | int
Powers = Mapping[Expr, Number]
Monomial = frozenset[tuple[Expr, Number]]
Polynomial = Mapping[Monomial, Number]
UNIT: Monomial = frozenset()
CONDITIONS = (Compare, Delta, Inside)
_COMPOSITE = (sympy.Add, sympy.Mul, sympy.Pow)


class OutOfBudget(Exception):  # noqa: N818 (an outcome, not an error)
    """The attempt at a proof has used up its work."""


def constant(number: Number) -> Polynomial:
    """A number."""
    return {UNIT: number} if number else {}


def single(atom: Expr) -> Polynomial:
    """One atom."""
    return {frozenset([(atom, 1)]): 1}


def add(*parts: Polynomial) -> Polynomial:
    """The sum."""
    total: dict[Monomial, Number] = {}
    for part in parts:
        for monomial, coefficient in part.items():
            total[monomial] = total.get(monomial, 0) + coefficient
    return {monomial: coefficient for monomial, coefficient in total.items() if coefficient}


def scale(polynomial: Polynomial, factor: Number) -> Polynomial:
    """A multiple."""
    return {monomial: c * factor for monomial, c in polynomial.items()} if factor else {}


def complement(condition: Polynomial) -> Polynomial:
    """`1 - condition`."""
    return add(constant(1), scale(condition, -1))


def atoms(polynomial: Polynomial) -> list[Expr]:
    """The distinct atoms, in an order that is the same on every run."""
    return sorted({atom for monomial in polynomial for atom, _ in monomial}, key=order)


def is_function(atom: Expr, function: object) -> bool:
    """Whether `atom` applies this function."""
    return isinstance(atom, Apply) and atom.function == function


def product_expr(powers: Iterable[tuple[Expr, Number]]) -> Expr:
    """A product of powers, as an index expression."""
    return sympy.Mul(*(atom ** sympy.Rational(exponent) for atom, exponent in powers))


def to_expr(polynomial: Polynomial) -> Expr:
    """A polynomial, as an index expression."""
    return sympy.Add(*(sympy.Rational(c) * product_expr(m) for m, c in polynomial.items()))


@lru_cache(maxsize=1 << 14)
def order(expr: Expr) -> tuple[int, int]:
    """A sort key that looks at the names of indices only to break ties."""
    if isinstance(expr, Index):
        return 0, expr.number
    if not expr.args:
        return zlib.crc32(str(expr.name if isinstance(expr, Leaf) else expr).encode()), 0
    keys = list(map(order, expr.args))
    shapes, names = zip(*(sorted(keys) if expr.is_Add or expr.is_Mul else keys), strict=True)
    return hash((zlib.crc32(type(expr).__name__.encode()), *shapes)), hash(names)


@lru_cache(maxsize=1 << 14)
def weight(expr: Expr) -> int:
    """How many nodes `expr` has, which is what it costs to rebuild."""
    return 1 + sum(map(weight, expr.args))


def leading(polynomial: Polynomial) -> Monomial:
    """The monomial of highest degree."""
    return max(
        polynomial,
        key=lambda m: (sum(e for _, e in m), sorted(((order(a), e) for a, e in m), reverse=True)),
    )


class Ring:
    """Products and powers of polynomials, within a budget of work."""

    def __init__(self, budget: int, positive: Iterable[Tensor]) -> None:
        self.budget = budget
        self.positive_tensors = frozenset(positive)
        self.bases: dict[Expr, Polynomial] = {}  # what each composite atom stands for
        # For each condition `0 < moving + offset`, its two parts.
        self.thresholds: dict[Expr, tuple[Expr, Number]] = {}
        self._reduced: dict[Monomial, Polynomial] = {}

    def spend(self, work: int) -> None:
        """Counts work, and gives up when there is no more."""
        self.budget -= work
        if self.budget < 0:
            raise OutOfBudget

    def multiply(self, *factors: Polynomial) -> Polynomial:
        """The product."""
        result = factors[0] if factors else constant(1)
        for factor in factors[1:]:
            self.spend(len(result) * len(factor))
            terms = []
            for first, a in result.items():
                for second, b in factor.items():
                    powers = dict(first)
                    for atom, exponent in second:
                        powers[atom] = powers.get(atom, 0) + exponent
                    terms.append(scale(self.reduced(powers), a * b))
            result = add(*terms)
        return result

    def reduced(self, powers: Powers) -> Polynomial:
        """A product of powers, rewritten until no rule applies."""
        monomial = frozenset(
            (atom, 1 if isinstance(atom, CONDITIONS) and exponent > 0 else exponent)
            for atom, exponent in powers.items()
            if exponent
        )
        if monomial not in self._reduced:
            self.spend(len(monomial))
            rewritten = self._rewrite(dict(monomial))
            self._reduced[monomial] = {monomial: 1} if rewritten is None else rewritten
        return self._reduced[monomial]

    def _rewrite(self, powers: dict[Expr, Number]) -> Polynomial | None:
        steps: dict[Expr, Expr] = {}
        for atom in sorted(powers, key=order):
            exponent = powers[atom]
            if atom.is_Integer and (whole := math.floor(exponent)):
                rest = self.reduced(powers | {atom: exponent - whole})
                return scale(rest, Fraction(int(atom)) ** whole)
            if atom in self.thresholds:
                other = steps.setdefault(self.thresholds[atom][0], atom)
                if other != atom:
                    weaker = max(atom, other, key=lambda step: self.thresholds[step][1])
                    return self.reduced(powers | {weaker: 0})
            elif atom in self.bases and exponent >= 1:
                return self.multiply(self.reduced(powers | {atom: exponent - 1}), self.bases[atom])
            elif atom.is_Add and exponent < 0 and exponent == int(exponent):
                if (divided := self._partial_fractions(powers, atom)) is not None:
                    return divided
            elif is_function(atom, f.sin) and exponent >= 2:
                square = complement(self.reduced({f.cos(*atom.arguments): 2}))
                return self.multiply(self.reduced(powers | {atom: exponent - 2}), square)
        return None

    def _partial_fractions(self, powers: dict[Expr, Number], atom: Expr) -> Polynomial | None:
        """Trades one term of a denominator, where the numerator holds it, for all the others."""
        base = self.bases[atom]
        term = leading(base)
        if len(base) > 3:
            return None
        if not all(powers.get(part, 0) >= exponent for part, exponent in term):
            if len(base) > 2 or UNIT not in base or any(powers.get(p, 0) >= 0 for p, _ in term):
                return None
            term = UNIT
        quotient = powers | {part: powers[part] - exponent for part, exponent in term}
        others = {m: -c for m, c in base.items() if m != term}
        whole = self.reduced(quotient | {atom: powers[atom] + 1})
        parts = add(whole, self.multiply({frozenset(quotient.items()): 1}, others))
        return scale(parts, 1 / Fraction(base[term]))

    def is_positive(self, atom: Expr) -> bool:
        """Whether an atom, or a product of them, is certainly positive."""
        if isinstance(atom, Access):
            return atom.tensor in self.positive_tensors
        if isinstance(atom, Sum):
            return self.is_positive(atom.body)
        if atom.is_Pow:
            return self.is_positive(atom.base)
        if atom.is_Add:
            squares = [t for t in atom.args if not self.is_positive(t)]
            return len(squares) < len(atom.args) and all(map(self._not_negative, squares))
        if atom.is_Mul:
            return all(map(self.is_positive, atom.args))
        return is_function(atom, f.exp) or bool(atom.is_Atom and atom.is_positive)

    def _not_negative(self, expr: Expr) -> bool:
        if expr.is_Mul or isinstance(expr, Sum):
            return all(map(self._not_negative, expr.args if expr.is_Mul else [expr.body]))
        return bool(expr.is_Pow and expr.exp.is_even) or self.is_positive(expr)

    def factored(self, polynomial: Polynomial, signed: bool) -> tuple[Number, Powers, Polynomial]:
        """A number, powers of atoms, and a polynomial with no common factor, in one product.

        Unless `signed`, the first two are positive.
        """
        common: dict[Expr, Number] = {}
        for _ in range(2):  # clearing a denominator can lay bare another common factor
            least = {
                atom: min(dict(monomial).get(atom, 0) for monomial in polynomial)
                for atom in atoms(polynomial)
                if not isinstance(atom, CONDITIONS) and (signed or self.is_positive(atom))
            }
            least = {atom: exponent for atom, exponent in least.items() if exponent}
            if not least:
                break
            inverse = frozenset((atom, -exponent) for atom, exponent in least.items())
            polynomial = self.multiply(polynomial, {inverse: 1})
            common |= {atom: common.get(atom, 0) + exponent for atom, exponent in least.items()}
        number = polynomial[leading(polynomial)] if polynomial else 1
        number = number if signed or number > 0 else -number
        return number, common, scale(polynomial, 1 / Fraction(number))

    def power(self, polynomial: Polynomial, exponent: Number) -> Polynomial:
        """`polynomial ** exponent`."""
        self.spend(abs(int(exponent)))
        whole = exponent == int(exponent)
        if whole and exponent >= 0:
            return self.multiply(*[polynomial] * int(exponent))
        if not polynomial:
            return {} if exponent > 0 else undefined()
        number, common, rest = self.factored(polynomial, signed=whole)
        powers = {atom: own * exponent for atom, own in common.items()}
        if rest != constant(1):
            base = to_expr(rest)
            if base.is_number or not rest:
                return undefined()
            if isinstance(base, _COMPOSITE):
                self.bases[base] = rest
            powers[base] = powers.get(base, 0) + exponent
        if whole:
            return scale(self.reduced(powers), Fraction(number) ** int(exponent))
        roots = {prime: count * exponent for prime, count in primes(number).items()}
        return self.multiply(self.reduced(powers), self.reduced(roots))


def primes(number: Number) -> dict[Expr, Number]:
    """A positive number as powers of integers: of primes, as far as they are quickly found."""
    found = sympy.factorrat(sympy.Rational(number), limit=1000, use_rho=False, use_pm1=False)
    return {sympy.Integer(prime): int(count) for prime, count in found.items()}


def undefined() -> Polynomial:
    """A value that equals no other."""
    return single(sympy.Dummy())
