"""Gives a model's large integer sizes names, so that it can be tested at small ones.

Equal numbers get the same name, and reading the equations again finds how the others are tied
(401 is 400 + 1; 27 counts monomials). A number in a formula may or may not be a size: in
`0.2 * d`, for 10 outputs, it might be 2 / 10. So each such number has several *readings*. At the
declared sizes they all say the same, so one that holds at every size settles the claim.
"""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

from sympy import Expr

from ..equations import syntax as s
from ..equations.calls import bound_indices
from ..equations.errors import ShapeError
from ..equations.parser import parse, parse_expression
from ..equations.sizes import evaluate_size
from ..equations.system import System
from ..equations.text import statement_text
from .claims import Link

Reading = Mapping[Fraction, s.Node]  # what some numbers are taken to mean
_NAME = re.compile(r"size_of_(\d+)")
_SIZE_ARGUMENTS = {"zeros": 0, "ones": 0, "eye": 0, "size": 0, "reshape": 1, "pad": 1}


def _name(size: int) -> str:
    return f"size_of_{size}"


def declared_text(text: str) -> str:
    """`text` with the declared numbers back in place of their names."""
    text = re.sub(rf"\({_NAME.pattern} - 1\)", lambda found: str(int(found[1]) - 1), text)
    return _NAME.sub(r"\1", text)


def height(number: Fraction) -> int:
    """How far from simple a positive fraction is."""
    return number.numerator * number.denominator


class Shrinker:
    """Rewrites a model and its claims, with a name for each integer size above `limit`."""

    def __init__(self, system: System, limit: int) -> None:
        self.declared, self.constants = system, system.scope.constants
        given = (*system.inputs, *system.params)
        self.sizes = {int(n) for t in given for n in t.shape if n.is_Integer and n > limit}
        assumed = [statement for text in system.spec.assume for statement in parse(text)]
        self._statements = (*system.statements, *assumed)
        stated = self._numbers(self._statements, sizes=True)
        self.sizes |= {int(n) for n in stated if n > limit and self._as_size(n) is None}
        self._systems: dict[frozenset[tuple[Fraction, s.Node]], System] = {}
        while self.sizes and (stuck := self._misfits()):
            self.sizes.remove(min(stuck))
        self.numbers = self._numbers(self._statements, sizes=False)

    def _misfits(self) -> set[int]:
        """Sizes of which one must stay a number, because the equations do not hold for any size."""
        self._systems.clear()
        try:
            scope = self.system({}).scope
        except ShapeError as error:
            return {int(n) for n in _NAME.findall(error.reason)} & self.sizes or self.sizes
        declared = {_name(size): size for size in self.sizes}
        wrong: list[Expr] = []
        for name, tensor in self.declared.scope.tensors.items():
            for old, new in zip(tensor.shape, scope.tensors[name].shape, strict=True):
                if old.is_Integer and evaluate_size(new, declared) != old:
                    wrong.append(new)
        for stated in scope.requirements:
            gap = stated.left - stated.right
            if evaluate_size(gap, declared).is_number and not stated.holds(declared):
                wrong.append(gap)
        named = {int(n) for size in wrong for n in _NAME.findall(str(size))}
        return (named or self.sizes) if wrong else set()

    def system(self, reading: Reading) -> System:
        """The model with named sizes, under a reading of its numbers."""
        if not self.sizes:
            return self.declared
        key = frozenset(reading.items())
        if key not in self._systems:
            declared = self.declared

            def shape(sizes: Sequence[Expr]) -> str:
                return " ".join(
                    _name(n) if n in self.sizes else str(n).replace(" ", "") for n in sizes
                )

            def text(statements: Sequence[s.Statement]) -> str:
                return "\n".join(statement_text(self.rewritten(st, reading)) for st in statements)

            # A size exists only if some shape holds it.
            holders = {f"of_{_name(size)}": _name(size) for size in sorted(self.sizes)}
            spec = replace(
                declared.spec,
                equations=text(declared.statements),
                inputs={t.name: shape(t.shape) for t in declared.inputs},
                params={t.name: shape(t.shape) for t in declared.params} | holders,
                assume=tuple(text(parse(line)) for line in declared.spec.assume),
            )
            self._systems[key] = system = System(spec)
            for holder in holders:
                del system.scope.tensors[holder]
            system.params = tuple(t for t in system.params if t.name not in holders)
        return self._systems[key]

    def readings(self, statements: Sequence[s.Statement]) -> Iterator[tuple[Reading, Reading]]:
        """Readings of the model's numbers and of those in `statements`, likeliest first."""
        ours, theirs = (
            {n: options for n in sorted(numbers) if (options := self._as_multiples(n))}
            for numbers in (self.numbers, self._numbers(statements, sizes=False))
        )
        slots = [*ours.items(), *theirs.items()]
        choices = itertools.product(*(range(len(options) + 1) for _, options in slots))
        # Whole numbers are most often sizes, and others most often not.
        likely = tuple(int(number.denominator == 1) for number, _ in slots)
        first = [likely, (0,) * len(slots), (1,) * len(slots)]
        for choice in dict.fromkeys((*first, *itertools.islice(choices, 24))):
            picked = [
                (n, options[k - 1] if k else None)
                for (n, options), k in zip(slots, choice, strict=True)
            ]
            mine, yours = picked[: len(ours)], picked[len(ours) :]
            yield {n: node for n, node in mine if node}, {n: node for n, node in yours if node}

    def has_numbers(self, link: Link) -> bool:
        """Whether the model or the claim holds a number that could be made of sizes."""
        numbers = self.numbers | self._numbers(link.statements, sizes=False)
        return any(height(number) > 1 for number in numbers)

    def rewritten(self, statement: s.Statement, reading: Reading) -> s.Statement:
        """`statement` with names for sizes, under a reading of its other numbers."""
        if not self.sizes:
            return statement

        def change(number: Fraction, is_size: bool) -> s.Node | None:
            return self._as_size(number) if is_size else reading.get(number)

        return replace(
            statement, sides=tuple(self._visit(x, change, False) for x in statement.sides)
        )

    def _numbers(self, statements: Sequence[s.Statement], sizes: bool) -> set[Fraction]:
        found: set[Fraction] = set()

        def note(number: Fraction, is_size: bool) -> None:
            if is_size == sizes and (number.denominator == 1 or not sizes):
                found.add(number)

        for side in (side for statement in statements for side in statement.sides):
            self._visit(side, note, False)
        return found

    def _visit(
        self, node: s.Node, change: Callable[[Fraction, bool], s.Node | None], is_size: bool
    ) -> s.Node:
        """`node` with `change` applied to each number, which is told if it stands for a size."""

        def each(nodes: Sequence[s.Node], sizes: bool) -> tuple[s.Node, ...]:
            return tuple(self._visit(part, change, sizes) for part in nodes)

        match node:
            case s.Number(value):
                return change(value, is_size) or node
            case s.Name(name) if name in self.constants:
                value = self.constants[name].value
                return change(Fraction(value.p, value.q), is_size) or node
            case s.Subscript(base, items):
                return replace(node, base=each([base], is_size)[0], items=each(items, True))
            case s.Binary("**", base, s.Number()):
                return replace(node, left=each([base], is_size)[0])
            case s.Call("monomials", (value, *degree)):
                return replace(node, args=(*each([value], is_size), *degree))
            case s.Call(name, args):
                first = 1 if bound_indices(node) else _SIZE_ARGUMENTS.get(name, len(args))
                return replace(node, args=each(args[:first], is_size) + each(args[first:], True))
        return s.map_children(node, lambda child: self._visit(child, change, is_size))

    def _as_size(self, number: Fraction) -> s.Node | None:
        near = (f"{_name(int(number) + k)} - {k}" for k in (0, 1) if number + k in self.sizes)
        text = next(near, None)
        return parse_expression(f"size({text.removesuffix(' - 0')})") if text else None

    def _as_multiples(self, number: Fraction) -> list[s.Node]:
        """Simpler ways to write a number, as a small multiple of a power of sizes."""
        plain = sorted(self.sizes)
        units = {Fraction(n): _name(n) for n in plain}
        for n in plain:
            units.setdefault(Fraction(n - 1), f"({_name(n)} - 1)")
            if math.isqrt(n) ** 2 == n > 9:
                units.setdefault(Fraction(math.isqrt(n)), f"sqrt({_name(n)})")
        for first, second in itertools.combinations_with_replacement(plain[:12], 2):
            units.setdefault(Fraction(first * second), f"({_name(first)} * {_name(second)})")
        options = [
            (height(rest), f"{rest.numerator} {op} {text} / {rest.denominator}")
            for unit, text in units.items()
            for op, rest in (("*", number / unit), ("/", number * unit))
            if 0 < height(rest) < min(5, height(number)) and height(number) > 2
        ]
        return [parse_expression(text) for _, text in sorted(options)[:3]]
