"""Small changes to a formula's syntax tree, one family for each kind of slip."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from ..equations import syntax as s
from ..equations.calls import bound_indices
from ..equations.functions import ACTIVATIONS
from ..equations.syntax import is_call
from .claims import DERIVATIVES

ONE = s.Number(Fraction(1))
_SIZE_CALLS = ("zeros", "ones", "eye", "size", "batch_size")
_AVERAGES = {"sum": "mean", "mean": "sum", "batch_sum": "batch_mean", "batch_mean": "batch_sum"}
_ALIKE = (
    [function.name for function in ACTIVATIONS],
    ["sin", "cos"],
    ["sinh", "cosh"],
    ["exp", "log"],
    ["max", "min"],
    ["inv", "pinv"],
    ["softmax", "log_softmax", "sigmoid"],
    ["abs", "sign"],
    ["grad", "total_grad"],
)


@dataclass(frozen=True)
class Place:
    """A node in a tree. `put` gives the whole tree with another node there."""

    node: s.Node
    parent: "Place | None"
    put: Callable[[s.Node], s.Node]

    @property
    def is_whole_term(self) -> bool:
        """Whether it is a product that is no factor of a larger one."""
        above = self.parent.node if self.parent else None
        return not (isinstance(above, s.Neg | s.Transpose) or is_product(above))

    @property
    def is_compared(self) -> bool:
        """Whether it lies within a comparison."""
        above = self.parent
        return above is not None and (isinstance(above.node, s.Comparison) or above.is_compared)


def is_product(node: s.Node | None) -> bool:
    """Whether `node` multiplies or divides."""
    return isinstance(node, s.Binary) and node.op != "**"


def _values(node: s.Node) -> Sequence[s.Node]:
    """The children of `node` that are values: no subscripts, sizes or things differentiated."""
    match node:
        case s.Call(name, args):
            first_only = bound_indices(node) or name in ("pad", "reshape", "monomials", "softmax")
            return () if name in (*DERIVATIVES, *_SIZE_CALLS) else args[:1] if first_only else args
        case s.Subscript(base):
            return () if isinstance(base, s.Name) or is_call(base, *DERIVATIVES) else (base,)
    return list(s.children(node))


def places(tree: s.Node, everywhere: bool = False) -> list[Place]:
    """The values in a tree (or all its nodes), outermost first."""

    def below(place: Place, position: int, child: s.Node) -> Place:
        def put(new: s.Node) -> s.Node:
            count = itertools.count()
            changed = s.map_children(
                place.node, lambda old: new if next(count) == position else old
            )
            return place.put(changed)

        return Place(child, place, put)

    found = [Place(tree, None, lambda new: new)]
    for place in found:
        children = list(s.children(place.node) if everywhere else _values(place.node))
        found += (below(place, position, child) for position, child in enumerate(children))
    return found


def negated(node: s.Node) -> s.Node:
    """`-node`, by changing a sign that is there if there is one."""
    match node:
        case s.Neg(operand):
            return operand
        case s.Add((first, s.Neg(second))) if not isinstance(first, s.Neg):
            return s.Add((second, s.Neg(first)))
        case s.Add(terms) if isinstance(terms[0], s.Neg):
            return s.Add(tuple(map(negated, terms)))
        case s.Binary(op, left, right) if op != "**":
            if not isinstance(turned := negated(left), s.Neg):
                return s.Binary(op, turned, right)
            if not isinstance(turned := negated(right), s.Neg):
                return s.Binary(op, left, turned)
        case s.Call("outer" | "batch_sum" | "batch_mean" | "sum" | "mean", args):
            for position, argument in enumerate(args):
                if not isinstance(turned := negated(argument), s.Neg):
                    return replace(node, args=(*args[:position], turned, *args[position + 1 :]))
    return s.Neg(node)


def transposed(node: s.Node) -> s.Node:
    """`node.T`."""
    return node.operand if isinstance(node, s.Transpose) else s.Transpose(node)


def times(first: s.Node, second: s.Node) -> s.Node:
    """`first * second`, with no needless brackets."""
    if isinstance(second, s.Neg):
        return s.Neg(times(first, second.operand))
    if isinstance(second, s.Binary) and second.op in ("*", "/"):
        return s.Binary(second.op, times(first, second.left), second.right)
    return second if first == ONE else first if second == ONE else s.Binary("*", first, second)


def plus(node: s.Node, term: s.Node) -> s.Node:
    """`node + term`."""
    if node == s.Number(Fraction(0)):
        return term
    return s.Add(tuple(t for x in (node, term) for t in (x.terms if isinstance(x, s.Add) else [x])))


def renamed(node: s.Node, names: Mapping[str, str]) -> s.Node:
    """`node` with these names changed everywhere."""
    return s.substituted(node, {s.Name(old): s.Name(new) for old, new in names.items()})


def signs(tree: s.Node) -> Iterator[s.Node]:
    """One sign changed: of the whole, a term, an argument or an exponent."""
    for place in places(tree):
        if place.is_whole_term:
            yield place.put(negated(place.node))
        if isinstance(node := place.node, s.Comparison) and node.op[0] in "<>":
            yield place.put(replace(node, op=node.op.translate(str.maketrans("<>", "><"))))


def transposes(tree: s.Node, is_array: Callable[[s.Node], bool]) -> Iterator[s.Node]:
    """One `.T` added or dropped, or two factors or subscripts exchanged."""
    found = places(tree)
    for place in found:
        match node := place.node:
            case s.Transpose(operand):
                yield place.put(operand)
            case s.Call("outer" | "diff", (left, right)):
                yield place.put(replace(node, args=(right, left)))
            case s.Subscript(_, items):
                for i, j in itertools.combinations(range(len(items)), 2):
                    order = {i: j, j: i}
                    swapped = tuple(items[order.get(k, k)] for k in range(len(items)))
                    yield place.put(replace(node, items=swapped))
    for place in reversed(found):
        turned = isinstance(place.node, s.Transpose) or (
            place.parent and isinstance(place.parent.node, s.Transpose)
        )
        if not turned and is_array(node := place.node):
            if isinstance(node, s.Binary) and isinstance(node.right, s.Transpose):
                yield place.put(s.Binary(node.op, node.right.operand, transposed(node.left)))
            yield place.put(s.Transpose(node))
    for place in found:
        if isinstance(node := place.node, s.Binary) and node.op == "@":
            left, right = node.left, node.right
            yield place.put(s.Binary("@", right, left))
            yield place.put(s.Binary("@", transposed(right), left))
            yield place.put(s.Binary("@", right, transposed(left)))
            yield place.put(s.Binary("@", transposed(left), transposed(right)))
            if isinstance(left, s.Binary) and left.op == "@":
                yield place.put(s.Binary("@", s.Binary("@", left.left, right), left.right))


def exchanged_letters(anchor: s.Node, tree: s.Node) -> Iterator[s.Node]:
    """Two of the anchor's indices exchanged throughout."""
    letters = [item.id for item in getattr(anchor, "items", ()) if isinstance(item, s.Name)]
    for first, second in itertools.combinations(letters, 2):
        yield renamed(tree, {first: second, second: first})


def products(tree: s.Node) -> Iterator[s.Node]:
    """One product made of another kind, or one reduction taken along another axis."""
    for place in places(tree):
        match node := place.node:
            case s.Binary("*" | "@", left, right) | s.Call("outer", (left, right)):
                for first, second in ((left, right), (right, left)):
                    yield place.put(s.Call("outer", (first, second)))
                    yield place.put(s.Binary("@", first, second))
                    yield place.put(s.Binary("@", transposed(first), second))
                yield place.put(s.Binary("*", left, right))
                if isinstance(node, s.Binary) and isinstance(left, s.Binary):
                    regrouped = s.Binary(node.op, left.right, right)
                    yield place.put(s.Binary(left.op, left.left, regrouped))
            case s.Call("sum" | "mean" | "max" | "softmax" | "logsumexp", (_,)):
                keep = s.Keyword("keepdims", s.Name("True"))
                yield place.put(replace(node, keywords=()))
                for axis in (s.Neg(ONE), s.Number(Fraction(0)), s.Neg(s.Number(Fraction(2)))):
                    for more in ((), (keep,)):
                        yield place.put(replace(node, keywords=(s.Keyword("axis", axis), *more)))


def without_reduction(tree: s.Node) -> Iterator[s.Node]:
    """One sum or mean of a whole array dropped."""
    for place in places(tree):
        if isinstance(node := place.node, s.Call) and node.name in ("sum", "mean"):
            yield place.put(node.args[0])


def with_sum(left: s.Node, tree: s.Node) -> Iterator[s.Node]:
    """A sum over an index that the left side lacks, as Einstein's convention would imply."""
    items = (item for node in s.walk(tree) for item in getattr(node, "items", ()))
    for letter in dict.fromkeys(item for item in items if isinstance(item, s.Name)):
        for place in places(tree) if letter not in s.walk(left) else ():
            if place.is_whole_term and letter in s.walk(place.node):
                yield place.put(s.Call("sum", (place.node, letter)))


def summed_apart(tree: s.Node) -> Iterator[s.Node]:
    """The sum over the samples put round one term alone."""
    if isinstance(tree, s.Add):
        for name, (k, term) in itertools.product(
            ("batch_sum", "batch_mean"), enumerate(tree.terms)
        ):
            yield s.Add((*tree.terms[:k], s.Call(name, (term,)), *tree.terms[k + 1 :]))


def averages(tree: s.Node) -> Iterator[s.Node]:
    """A sum for a mean, or the reverse."""
    for place in places(tree):
        if isinstance(node := place.node, s.Call) and node.name in _AVERAGES:
            yield place.put(replace(node, name=_AVERAGES[node.name]))


def numbers(tree: s.Node, exponents: bool) -> Iterator[s.Node]:
    """One number (or one exponent) changed to a near one."""
    for place in places(tree):
        above = place.parent
        while above and not (isinstance(above.node, s.Binary) and above.node.op == "**"):
            above = above.parent if isinstance(above.node, s.Neg) else None
        if isinstance(place.node, s.Number) and exponents == bool(above):
            value = place.node.value
            near = (
                Fraction(f"{float(min(value, Fraction(10**9))):.1g}"),
                value * 2,
                value / 2,
                value + 1,
                value - 1,
                1,
            )
            yield from (
                place.put(s.Number(Fraction(other)))
                for other in near
                if other >= 0 and not (exponents and other == 1)
            )


def thresholds(tree: s.Node) -> Iterator[s.Node]:
    """One number that is compared with something, rounded."""
    for place in places(tree):
        if isinstance(place.node, s.Number) and place.is_compared:
            yield place.put(s.Number(Fraction(round(place.node.value))))


def powers(tree: s.Node) -> Iterator[s.Node]:
    """A power, root or absolute value added or dropped, or a quotient for a product."""
    for place in places(tree):
        match node := place.node:
            case s.Binary("*" | "/" as op, left, right):
                yield place.put(s.Binary("/" if op == "*" else "*", left, right))
            case s.Binary("**", base) | s.Call(_, (base,)):
                yield place.put(base)
        if isinstance(node, s.Name | s.Call | s.Subscript | s.Add):
            yield place.put(s.Binary("**", node, s.Number(Fraction(2))))
            yield from (place.put(s.Call(name, (node,))) for name in ("sqrt", "abs"))


def without_factor(tree: s.Node, wanted: Callable[[s.Node], bool]) -> Iterator[s.Node]:
    """One `wanted` factor or divisor dropped."""
    for place in places(tree):
        if isinstance(node := place.node, s.Binary) and node.op != "**":
            if wanted(node.right):
                yield place.put(node.left)
            if wanted(node.left):
                rest = s.Binary("/", ONE, node.right) if node.op == "/" else node.right
                yield place.put(s.Neg(rest) if isinstance(node.left, s.Neg) else rest)


def without_term(tree: s.Node) -> Iterator[s.Node]:
    """One term dropped."""
    for place in places(tree):
        if isinstance(node := place.node, s.Add):
            for rest in itertools.combinations(node.terms, len(node.terms) - 1):
                yield place.put(s.Add(rest) if len(rest) > 1 else rest[0])


def without_clamp(tree: s.Node) -> Iterator[s.Node]:
    """One mask, special case or clamp dropped, the last at one end or both."""

    def branches(node: s.Node) -> Iterator[s.Node]:
        match node:
            case s.Call("where", (_, *both)) | s.Call("max" | "min", (*both,)) if len(both) == 2:
                yield from both
                for branch in both:
                    yield from branches(branch)

    for place in places(tree):
        yield from map(place.put, branches(place.node))
    yield from without_factor(tree, lambda node: isinstance(node, s.Comparison))


def other_names(tree: s.Node, rivals: Callable[[str], Sequence[str]]) -> Iterator[s.Node]:
    """One name for one of its `rivals`, everywhere or in one place; the best rivals first."""
    named = [place for place in places(tree, True) if isinstance(place.node, s.Name)]
    names = list(dict.fromkeys(place.node.id for place in named if isinstance(place.node, s.Name)))
    for row in itertools.zip_longest(*map(rivals, names)):
        for name, rival in zip(names, row, strict=True):
            if rival is not None:
                yield renamed(tree, {name: rival})
                yield from (p.put(s.Name(rival)) for p in named if p.node == s.Name(name))


def other_steps(tree: s.Node) -> Iterator[s.Node]:
    """One subscript moved a step, or changed to another index; or `<` for `<=`."""
    found = places(tree, True)
    items = [p for p in found if p.parent and p.node in getattr(p.parent.node, "items", ())]
    letters = list(dict.fromkeys(place.node for place in items if isinstance(place.node, s.Name)))
    for place in items:
        node = place.node
        if isinstance(node, s.Add):
            yield place.put(node.terms[0])
            yield place.put(s.Add((node.terms[0], *map(negated, node.terms[1:]))))
        elif isinstance(node, s.Name):
            yield from map(place.put, (plus(node, ONE), plus(node, s.Neg(ONE)), *letters))
    for place in found:
        if isinstance(node := place.node, s.Comparison) and node.op[0] in "<>":
            yield place.put(replace(node, op=node.op[0] + "=" * (len(node.op) == 1)))


def other_functions(tree: s.Node, is_tensor: Callable[[s.Node], bool]) -> Iterator[s.Node]:
    """One function for a similar one or its derivative, or a value for its gradient."""
    for place in places(tree):
        if isinstance(node := place.node, s.Call):
            stem = node.name.rstrip("'")
            primes = node.name.removeprefix(stem)
            alike = [other + primes for family in _ALIKE if stem in family for other in family]
            if stem not in DERIVATIVES:
                alike.insert(0, stem if primes else f"{stem}'")
            yield from (place.put(replace(node, name=name)) for name in alike)
            if node.name == "grad":
                yield place.put(node.args[0])
        elif is_tensor(node):
            yield place.put(s.Call("grad", (node,)))
