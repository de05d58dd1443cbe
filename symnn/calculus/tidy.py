"""Algebra on index expressions that needs no definitions: tidy, expand and collect."""

import itertools
import math
import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache

import sympy
from sympy import Expr

from ..equations.atoms import Constant, Index
from ..equations.binders import Softmax, Sum, accesses, free_indices, substitute
from ..equations.functions import exp, log
from ..equations.nodes import ONE, ZERO, Access, Apply, Compare, Delta, Inside, Where
from ..equations.sizes import affine, at_most, extremes
from ..equations.traversal import map_operands, operands, transform

_EXPANDED_TERMS = 300


@lru_cache(maxsize=1 << 16)
def tidy(expr: Expr) -> Expr:
    """`expr` with deltas resolved, constant factors out of sums, and signs in a standard form."""
    node = map_operands(expr, tidy) if not isinstance(expr, Sum) else expr
    if isinstance(node, Sum):
        with node.opened() as (body, indices):
            return summed(tidy(body), indices)
    if isinstance(node, Where):
        return _choice(*node.args)
    if isinstance(node, Apply):
        return _applied(node)
    return product([node]) if node.is_Mul or node.is_Pow else node


@lru_cache(maxsize=1 << 16)
def skeleton(expr: Expr) -> int:
    """A hash that ignores subscripts, and is the same in every process."""
    if isinstance(expr, Access):
        return zlib.crc32(expr.tensor.name.encode())
    parts = [skeleton(operand) for operand in operands(expr)]
    label = expr.args[0] if isinstance(expr, Apply | Compare) else type(expr).__name__
    if not expr.args and not isinstance(expr, Index):
        label = f"{expr.p}/{expr.q}" if expr.is_Rational else str(expr)
    ordered = sorted(parts) if expr.is_Add or expr.is_Mul else parts
    return hash((zlib.crc32(str(label).encode()), *ordered))


def content(terms: Expr) -> tuple[Expr, Expr]:
    """A sum as a number times a sum in standard form, so that `a - b` and `2*b - 2*a` share it."""
    if not terms.is_Add or terms.has(sympy.oo, -sympy.oo):
        return ONE, terms
    pairs = [term.as_coeff_Mul() for term in terms.args]
    lead = min(pairs, key=lambda pair: (pair[1] != 1, skeleton(pair[1])))[0]
    if all(abs(number) == abs(lead) for number, _ in pairs):
        return lead, terms / lead
    return (ONE, terms) if lead > 0 else (-ONE, -terms)


def product(factors: Iterable[Expr]) -> Expr:
    """The tidy product of tidy factors."""
    parts = []
    for factor in (f for group in factors for f in sympy.Mul.make_args(group)):
        base, exponent = factor.as_base_exp()
        if base.is_Add and exponent.is_Integer and abs(exponent) < 100 and accesses(base):
            number, base = content(base)
            parts += [number**exponent, base**exponent]
        elif isinstance(base, Compare | Delta | Inside) and exponent.is_positive:
            parts.append(base)
        else:
            parts.append(factor)
    return sympy.Mul(*parts)


def summed(body: Expr, indices: Iterable[Index]) -> Expr:
    """The tidy sum of a tidy body."""
    indices = tuple(indices)
    bound = frozenset(indices)
    if not indices or bound.isdisjoint(free_indices(body)):
        return product([Sum.over(body, indices)])
    number, body = content(body)
    factors = sympy.Mul.make_args(body)
    moving = [factor for factor in factors if not bound.isdisjoint(free_indices(factor))]
    fixed = [factor for factor in factors if factor not in moving]
    return product([number, *fixed, _sum_of_product(moving, indices)])


def _sum_of_product(factors: list[Expr], indices: tuple[Index, ...]) -> Expr:
    for factor in factors:
        if isinstance(factor, Delta) and (solved := _solution(factor, indices)):
            # sum(delta(k, e) * f[k], k) = f[e], where e is inside the range of k.
            index, position = solved
            rest = sympy.Mul(*(other for other in factors if other is not factor))
            inner = summed(tidy(substitute(rest, {index: position})), _without(indices, index))
            if set(indices).isdisjoint(free_indices(position)):
                return _choice(Inside(position, index.size), inner, ZERO)
            return inner
    for factor in factors:
        others = [other for other in factors if other is not factor]
        if factor.is_Add and any(_has_solvable_delta(term, indices) for term in factor.args):
            return sympy.Add(*(summed(product([term, *others]), indices) for term in factor.args))
        if isinstance(factor, Sum) and (not others or _has_solvable_delta(factor, indices)):
            body, inner_indices = factor.open()
            return summed(product([body, *others]), (*indices, *inner_indices))
    if (group := _connected(factors, indices)) != set(indices):
        # sum(a[j] * b[k], j, k) = sum(a) * sum(b)
        inner = summed(sympy.Mul(*factors), (index for index in indices if index in group))
        return summed(inner, (index for index in indices if index not in group))
    (first, *others) = factors
    if not others and isinstance(first, Softmax) and set(first.at) == set(indices):
        whole = [index.size for index in first.at] == [index.size for index in first.bound]
        if whole and free_indices(first.body).isdisjoint(indices):
            return ONE
    return Sum.over(sympy.Mul(*factors), indices)


def _connected(factors: list[Expr], indices: tuple[Index, ...]) -> set[Index]:
    """The summed indices that factors link to those of the first factor."""
    links = [free_indices(factor).intersection(indices) for factor in factors]
    group = set(links[0])
    for _ in links:
        group.update(*(link for link in links if link & group))
    return group


def _without(indices: Iterable[Index], index: Index) -> tuple[Index, ...]:
    """`indices` without `index`."""
    return tuple(other for other in indices if other != index)


def _solution(delta: Delta, indices: tuple[Index, ...]) -> tuple[Index, Expr] | None:
    """A summed index that `delta` fixes, and its value.

    `delta(i, 2*t + k)` under a sum over both t and k stays: it is a scatter-add, and solving for
    k would turn that into a dense product.
    """
    gap = delta.args[0] - delta.args[1]
    strides = (affine(gap) or ({}, ZERO))[0]
    for index in indices:
        if strides.get(index) in (1, -1):
            position = sympy.expand_mul(index - gap / strides[index])
            free = free_indices(position).isdisjoint(indices)
            if free or Inside(position, index.size) == ONE:
                return index, position
    return None


def _has_solvable_delta(expr: Expr, indices: tuple[Index, ...]) -> bool:
    if isinstance(expr, Delta):
        solved = _solution(expr, indices)
        # An index that an inner sum still holds must be certain to stay in range.
        return solved is not None and (
            all(index.number >= 0 for index in free_indices(solved[1]))
            or Inside(solved[1], solved[0].size) == ONE
        )
    inner = expr.args if expr.is_Add or expr.is_Mul else ()
    if isinstance(expr, Sum):
        inner = tuple(f for f in sympy.Mul.make_args(expr.body) if isinstance(f, Delta))
    return any(_has_solvable_delta(part, indices) for part in inner)


def _choice(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    then, otherwise = _given(then, condition, ONE), _given(otherwise, condition, ZERO)
    if then == ZERO and isinstance(condition, Inside):
        # Where only one position lies outside, "outside" is a delta.
        position, size = condition.args
        low, high = extremes(position) or (None, None)
        for edge, alone in ((-ONE, low == -1 and at_most(high, size - 1)), (size, high == size)):
            if alone and (edge == -1 or at_most(0, low)):
                return product([Delta(position - edge, 0), otherwise])
    if otherwise == ZERO:
        factors = sympy.Mul.make_args(then)
        safe = [f for f in factors if isinstance(f, Delta) and not accesses(f) or f.is_Rational]
        rest = sympy.Mul(*(factor for factor in factors if factor not in safe))
        return product([*safe, Where(condition, rest, ZERO)])
    return Where(condition, then, otherwise)


def _given(expr: Expr, condition: Expr, truth: Expr) -> Expr:
    """`expr` in a branch where `condition` is known."""
    if condition.is_Number or not expr.has(condition):
        return expr

    def settle(node: Expr) -> Expr:
        return truth if node == condition else node

    return tidy(transform(expr, settle)) if not condition.is_Mul else expr


def _applied(node: Apply) -> Expr:
    argument = node.arguments[0]
    if (node.function, argument) in ((exp, ZERO), (log, ONE)):
        return ONE - argument
    if node.function == log and isinstance(argument, Apply) and argument.function == exp:
        return argument.arguments[0]
    return node


def expand(expr: Expr, splits: Callable[[Expr], bool] = lambda terms: True) -> Expr:
    """Tidy `expr` as a sum of products, opening each sum of terms that `splits` accepts.

    Arguments of functions stay as they are, and so does an expression with too many terms.
    """
    return _expanded(expr, splits) if _term_count(expr) <= _EXPANDED_TERMS else expr


@lru_cache(maxsize=1 << 16)
def _term_count(expr: Expr) -> int:
    if expr.is_Add:
        return sum(map(_term_count, expr.args))
    if expr.is_Mul or isinstance(expr, Sum):
        return min(math.prod(map(_term_count, operands(expr))), _EXPANDED_TERMS + 1)
    if _is_power_of_terms(expr):
        return int(_term_count(expr.base) ** int(expr.exp))
    return 1


def _is_power_of_terms(expr: Expr) -> bool:
    return bool(expr.is_Pow and expr.base.is_Add and expr.exp.is_Integer and 1 < expr.exp < 9)


def _expanded(expr: Expr, splits: Callable[[Expr], bool]) -> Expr:
    if expr.is_Add:
        return sympy.Add(*(_expanded(term, splits) for term in expr.args))
    factors = []
    for factor in sympy.Mul.make_args(expr):
        if isinstance(factor, Sum) and (not factor.body.is_Add or splits(factor.body)):
            body, indices = factor.open()
            terms = sympy.Add.make_args(_expanded(body, splits))
            factors.append(sympy.Add(*(summed(term, indices) for term in terms)))
        else:
            factors += [factor.base] * int(factor.exp) if _is_power_of_terms(factor) else [factor]
    sums = [k for k, factor in enumerate(factors) if factor.is_Add and splits(factor)]
    if not sums:
        return product(factors)
    # Quotients open first, so that their denominators cancel before those are opened too.
    chosen = factors.pop(max(sums, key=lambda k: len(denominators(factors[k]))))
    parts = (product([term, *factors]) for term in chosen.args)
    return sympy.Add(*(_expanded(part, splits) for part in parts))


@lru_cache(maxsize=1 << 16)
def denominators(expr: Expr) -> frozenset[int]:
    """The skeletons of what `expr` divides by, leaving out what is never 0."""
    found = frozenset[int]().union(*map(denominators, operands(expr)))
    if not (expr.is_Pow and expr.exp.could_extract_minus_sign()):
        return found
    divisor = expr.base.value if isinstance(expr.base, Constant) else expr.base
    never_zero = divisor.is_Symbol or (divisor.is_number and divisor != 0)
    return found if never_zero else found | {skeleton(expr.base)}


@lru_cache(maxsize=1 << 16)
def collect(expr: Expr) -> Expr:
    """Tidy `expr` with shared factors taken out of its sums of terms."""
    if isinstance(expr, Sum):
        with expr.opened() as (body, indices):
            return summed(collect(body), indices)
    if expr.is_Mul:
        return product(map(collect, expr.args))
    if isinstance(expr, Where):
        return _choice(expr.args[0], collect(expr.args[1]), collect(expr.args[2]))
    if not expr.is_Add:
        return expr
    return _factored(list(sympy.Add.make_args(sympy.Add(*map(collect, expr.args)))))


def _merged(first: Expr, second: Expr) -> Expr | None:
    """sum(a * x) + sum(b * x) = sum((a + b) * x), where a and b are entries of like arrays."""
    (a, left), (b, right) = first.as_coeff_Mul(), second.as_coeff_Mul()
    if not (isinstance(left, Sum) and isinstance(right, Sum)):
        return None
    if [index.size for index in left.bound] != [index.size for index in right.bound]:
        return None
    body, indices = left.open()
    other = right.body_at(indices)
    ours, theirs = (set(sympy.Mul.make_args(part)) for part in (body, other))
    shared, differing = sympy.Mul(*(ours & theirs)), ours ^ theirs
    alike = len(differing) == 2 and len(ours) == len(theirs)
    if not alike or len(set(map(free_indices, differing))) > 1:
        return None
    return summed(product([shared, a * (body / shared) + b * (other / shared)]), indices)


def _factored(terms: list[Expr]) -> Expr:
    for first, second in itertools.combinations(terms if len(terms) < 20 else (), 2):
        if (merged := _merged(first, second)) is not None:
            return _factored([merged, *(term for term in terms if term not in (first, second))])
    powers = [_powers(term) for term in terms]
    counts = Counter(key for term in powers for key in term)
    # A size is taken out only if all terms have it, so that means stay means.
    shared = [k for k, n in counts.items() if n == len(terms) or (n > 1 and accesses(k[0]))]
    if len(terms) < 2 or not shared:
        return sympy.Add(*terms)
    base, sign = key = max(shared, key=lambda k: (counts[k], skeleton(k[0])))
    least = min(own[key] for own in powers if key in own)
    common = base ** (sign * least)
    inside = [
        sympy.Mul(*(f for f in sympy.Mul.make_args(term) if key not in _powers(f)))
        * base ** (sign * (own[key] - least))
        for term, own in zip(terms, powers, strict=True)
        if key in own
    ]
    outside = [t for t, own in zip(terms, powers, strict=True) if key not in own]
    grouped = product([common, _factored(list(sympy.Add.make_args(sympy.Add(*inside))))])
    return grouped + _factored(outside)


def _powers(term: Expr) -> dict[tuple[Expr, int], Expr]:
    """How often each base multiplies (1) or divides (-1) `term`."""
    found = {}
    for factor in sympy.Mul.make_args(term):
        base, exponent = factor.as_base_exp()
        if not exponent.is_Rational:
            base, exponent = factor, ONE
        if not factor.is_number:
            found[base, 1 if exponent > 0 else -1] = abs(exponent)
    return found
