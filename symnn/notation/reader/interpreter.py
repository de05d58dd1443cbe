"""Gives a typeset formula one meaning, asking `Choices` wherever it could have several."""

import operator
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from functools import reduce

from ...equations import syntax as s
from ...equations.atoms import BATCH
from ...equations.errors import ParseError
from ...equations.syntax import call
from . import arrays
from . import typeset as t
from .choices import Choices, UnknownSymbol, Unrelated
from .derivatives import Derivatives, with_fractions
from .functions import Functions
from .indices import LAYER_LETTERS, Indices
from .lookup import Found, Lookup
from .quantities import ONE, Algebra, Quantity, number, total, transposed
from .scripts import Scripts
from .standard import StandardSymbols
from .sums import PRODUCT, SUM, Sums, with_whole_sums, without_dots
from .vocabulary import VARIABLE, Vocabulary

_TESTS = {
    **{"=": operator.eq, "!=": operator.ne, "<": operator.lt},
    **{"<=": operator.le, ">": operator.gt, ">=": operator.ge},
}
_INDICATORS = ("1", "I", r"\mathbb 1", r"\mathbb I", r"\chi")
Operands = list[tuple[str, Quantity]]  # each with the sign before it


class Interpreter:
    """One reading of some sides. `layers` has the values of the letters that number layers."""

    def __init__(
        self, vocabulary: Vocabulary, choices: Choices, layers: dict[str, int], sides: list[t.Box]
    ) -> None:
        self.vocabulary, self.choices, self.sides = vocabulary, choices, sides
        self.bases = {t.name_of(box) for side in sides for box in t.symbols(side)}
        self.variable: t.Box | None = None  # the symbol that is any real number
        self.any_activation = False  # whether f may be an activation that the model lacks
        self.learning_rate = False  # whether a learning rate is to be read as 1
        self.whole_arrays = False  # whether subscripts are to be passed over
        self.in_sample_sum = False
        # What the reading came across.
        self.used: list[tuple[t.Scripted, Found]] = []
        self.layer_scripts: list[t.Box | None] = []
        self.premises: list[s.Statement] = []  # what must hold for it to be a reading at all
        self.gradient_style = False  # whether it writes dW for a gradient
        self.has_jacobian = self.guessed_layer = self.sample_loss = False
        network = vocabulary.network
        self.algebra = Algebra(vocabulary.scope, choices, bool(network and network.with_unit))
        self.indices = Indices(vocabulary, choices, layers)
        self.lookup = Lookup(self)
        self.functions = Functions(self)
        self.derivatives = Derivatives(self)
        self.sums = Sums(self)
        self.standard = StandardSymbols(self)

    def value(self, box: t.Box) -> Quantity:
        """The value of any part of a formula."""
        if isinstance(box, t.Terms):
            return self._terms(box)
        if isinstance(box, t.Relation):
            truth = self.truth(box)
            return truth if isinstance(truth, Quantity) else Quantity(number(truth))
        parts = with_fractions(t.factors(box))
        operands: Operands = []
        place, sign = 0, ""
        while place < len(parts):
            if isinstance(part := parts[place], t.Operator):
                place, sign = place + 1, part.text
            else:
                value, place = self.factor(parts, place)
                operands.append((sign, value))
                sign = ""
        if sign or not operands or operands[0][0]:
            raise ParseError("an operator lacks an operand.")
        return self._product(operands, id(box))

    def _terms(self, box: t.Terms) -> Quantity:
        if t.Dots() in box.terms:
            box = without_dots(box)
        box = with_whole_sums(box, {text for text, k in self.indices.letters.items() if k.role})
        terms = [
            value.holding(s.Neg(value.node)) if minus else value
            for value, minus in zip(map(self.value, box.terms), box.negative, strict=True)
        ]
        return self.algebra.add(terms) if terms[1:] else terms[0]

    def _product(self, operands: Operands, key: int) -> Quantity:
        """Juxtaposition binds first and the elementwise product last, in the usual reading."""
        for place in reversed(range(1, len(operands))):
            if operands[place][0] == "/":
                end = place + 1
                while end < len(operands) and not operands[end][0]:
                    if not self.choices.pick(("divisor", key, end), (False, True)):
                        break
                    end += 1
                divisor = self._folded(operands[place:end])
                sign, dividend = operands[place - 1]
                operands[place - 1 : end] = [(sign, self.algebra.binary("/", dividend, divisor))]
        arrays_in_it = sum(bool(value.shape) for _, value in operands)
        orders = ("usual", "from the left", "from the right")
        order = self.choices.pick(("order", key), orders) if arrays_in_it > 2 else "usual"
        if order == "from the right":
            value = operands[-1][1]
            for (_, left), (sign, _) in zip(operands[-2::-1], operands[:0:-1], strict=True):
                value = self.algebra.times(sign, left, value)
            return value
        for looser in (("cdot", "times", "otimes", "odot"), ("odot",)) * (order == "usual"):
            runs: list[Operands] = []
            for operand in operands:
                runs += [[]] * (not runs or operand[0] in looser)
                runs[-1].append(operand)
            operands = [(run[0][0], self._folded(run)) for run in runs]
        return self._folded(operands)

    def _folded(self, operands: Operands) -> Quantity:
        value = operands[0][1]
        for sign, right in operands[1:]:
            value = self.algebra.times(sign, value, right)
        return value

    def factor(self, parts: tuple[t.Box, ...], place: int) -> tuple[Quantity, int]:
        """The factor that starts at `place`, with what it is applied to, and the place after it."""
        box = t.scripted(parts[place])
        glyph, rest = t.name_of(box), parts[place + 1 :]
        if self.variable is not None and box == t.scripted(self.variable):
            return Quantity(VARIABLE), place + 1
        if glyph in (SUM, PRODUCT) or (glyph == r"\Sigma" and box.subs and rest):
            if not rest:
                raise ParseError("a sum has nothing after it.")
            return self.sums.read(box, t.product(rest)), len(parts)
        if derivative := self.derivatives.read(parts, place):
            return derivative
        if (glyph or t.flat_text(box.base)) in _INDICATORS:
            tests = [*box.subs, *rest[:1]]
            inner = (
                tests[0].inside
                if tests and isinstance(tests[0], t.Group)
                else next(iter(box.subs), None)
            )
            if isinstance(inner, t.Relation):
                return self.value(inner), place + 1 + (not box.subs)
        if (output := self.standard.network_output(parts, place)) is not None:
            return output, place + 2
        if (named := self.standard.named_result(parts)) is not None:
            return named, len(parts)
        if self.functions.starts(parts, place):
            return self.functions.read(parts, place)
        if self.has_arguments(parts, place):
            return self.scripted(self._symbol(box), t.scripted(rest[0])), place + 2
        if glyph:
            return self._symbol(box), place + 1
        return self._enclosed(box), place + 1

    def has_arguments(self, parts: tuple[t.Box, ...], place: int) -> bool:
        """Whether a bracket says what the symbol before it depends on: E(W, b), not y(1 - y)."""
        after = t.scripted(parts[place + 1]) if parts[place + 1 :] else None
        meanings = self.vocabulary.lookup(t.name_of(parts[place]))
        if not (
            meanings and after and isinstance(after.base, t.Group) and after.base.opening in "(["
        ):
            return False
        inside = after.base.inside
        if "|" in getattr(inside, "signs", ()) or "|" in getattr(t.items(inside)[0], "signs", ()):
            raise Unrelated("it is about a conditional probability.")
        if isinstance(inside, t.Listed):
            return True
        system, glyph = self.vocabulary.system, t.name_of(inside)
        if not glyph or system is None or any(t.name_of(sup) == "T" for sup in after.sups):
            return False
        given = {s.Name(tensor.name) for tensor in (*system.inputs, *system.params)}

        def is_given(text: str) -> bool:
            found = self.vocabulary.lookup(text)
            return bool(found) and not given.isdisjoint(found[0].members.values())

        computed = all(
            getattr(node, "id", "") in system.definitions for node in meanings[0].members.values()
        )
        if meanings[0].role == "loss":
            return True
        return computed and (is_given(glyph) or not self.vocabulary.lookup(glyph))

    def _symbol(self, box: t.Scripted) -> Quantity:
        if self.variable is not None and box.base == self.variable and not box.subs:
            return self.scripted(Quantity(VARIABLE), box)
        if (standard := self.standard.before_model(box)) is not None:
            return standard
        try:
            found = self.lookup.find(box)
        except UnknownSymbol:
            if (standard := self.standard.after_model(box)) is None:
                raise
            return standard
        if found.meaning.role == "loss":
            return self.derivatives.loss(box, found)
        return self.lookup.value(box, found)

    def _enclosed(self, box: t.Scripted) -> Quantity:
        """A factor that is no symbol, with its scripts."""
        if box.primes:
            raise ParseError("a prime after a bracket does not say by what it differentiates.")
        match box.base:
            case t.Group("(" | "[", inside) if box.subs == (t.Glyph("+"),):
                value, box = self.value(inside), replace(box, subs=())
                value = value.holding(call("relu", value.node))
            case t.Numeral("1", True):
                return self.standard.filled(box, "ones")
            case t.Numeral("0", True):
                return Quantity(number(0))
            case t.Numeral(text):
                value = Quantity(s.Number(Fraction(Decimal(text)), text))
            case t.Quotient(above, below):
                value = self.algebra.binary("/", self.value(above), self.value(below))
            case t.Group("||" | "|" as bars, inside):
                return self._norm(bars, self.value(inside), box)
            case t.Group("root" | "floor" as kind, inside):
                value = self.value(inside)
                value = value.holding(call("sqrt" if kind == "root" else kind, value.node))
            case t.Group("<", t.Listed((left, right))):
                value = self.algebra.binary("*", self.value(left), self.value(right))
                value = total(value, list(range(value.rank)))
            case t.Group("(" | "[", t.Listed(cells)) if t.name_of(self.sides[0]):
                value = self._listed(cells)
            case t.Group(_, inside) if not isinstance(inside, t.Listed):
                value = self.value(inside)
            case t.Array(environment, rows) if environment.endswith("cases"):
                value = arrays.read_cases(self, rows)
            case t.Array(environment, rows) if environment.lower()[0] != "v":
                value = arrays.read_matrix(self, [list(row.items) for row in rows])
            case _:
                raise Unrelated("it lists things, and is no formula.")
        return self.scripted(value, box)

    def _listed(self, cells: tuple[t.Box, ...]) -> Quantity:
        """`(x_1, ..., x_n)` or `[h, x]`: a vector, which is as often meant a column as a row."""
        self.choices.doubt = "a list in brackets need not be a vector"
        value = arrays.read_matrix(self, [[cell] for cell in cells])
        return transposed(value) if self.choices.pick(id(cells), (False, True)) else value

    def _norm(self, bars: str, value: Quantity, box: t.Scripted) -> Quantity:
        kind, sups = "".join(map(t.flat_text, box.subs)), box.sups
        axes = list(range(value.rank))
        if bars == "|" and not kind:
            square = value.rank == 2 and self.algebra.same(value.shape[:1], value.shape[1:])
            other = "det" if square else "norm" if value.shape else "abs"
            if (
                name := self.choices.pick(id(box.base), ("abs", other)[: 1 + bool(axes)])
            ) != "norm":
                result = Quantity(call(name, value.node), value.shape if name == "abs" else ())
                return self.scripted(result, box)
        if kind in ("1", r"\infty"):
            result = total(
                value.holding(call("abs", value.node)), axes, "sum" if kind == "1" else "max"
            )
        elif kind not in ("", "2", "F"):
            raise ParseError(f"the norm {kind} cannot be checked.")
        elif BATCH in value.shape or sups[:1] == (t.Numeral("2"),):
            result = total(value.holding(s.Binary("**", value.column, number(2))), axes)
            squared = sups[:1] == (t.Numeral("2"),)
            result, sups = (
                (result, sups[1:]) if squared else (Quantity(call("sqrt", result.node)), sups)
            )
        else:
            result = Quantity(call("norm", value.column))
        return reduce(self.raised, sups, result)

    def scripted(self, value: Quantity, box: t.Scripted) -> Quantity:
        """`value` with the subscripts and then the superscripts of `box`."""
        scripts = Scripts.of(box)
        sups = scripts.sups
        if scripts.subs and not self.whole_arrays:
            if value.rank == 2 and sups and t.name_of(sups[0]) == "T":
                value, sups = transposed(value), sups[1:]
            value = self.lookup.entry(value, scripts.entries(value.rank))
        return reduce(self.raised, sups, value)

    def is_exponent(self, box: t.Box) -> bool:
        """Whether a superscript in brackets is a power after all, as in p^{(1 - y)}."""
        inside = box.inside if isinstance(box, t.Group) else box
        owned = any(self.vocabulary.owns(t.name_of(part)) for part in t.symbols(inside))
        return owned and not t.letter_of(inside) and "t" not in t.glyphs(inside)

    def raised(self, value: Quantity, sup: t.Box) -> Quantity:
        """`value` with one superscript: a transpose, an inverse or a power."""
        mark, matrix = t.name_of(sup), value.rank > 1 and BATCH not in value.shape
        if mark == "T" and t.letter_of(sup):
            return transposed(value)
        if matrix and mark in ("+", r"\dagger"):
            return Quantity(call("pinv", value.node), transposed(value).shape)
        if matrix and isinstance(sup, t.Terms) and sup.negative == (True,):
            if sup.terms[0] == t.Numeral("1") or t.name_of(sup.terms[0]) == "T":
                inverse = value.holding(call("inv", value.node))
                return transposed(inverse) if t.name_of(sup.terms[0]) else inverse
        if mark in ("times", "+", "-", r"\dagger"):
            raise UnknownSymbol("a symbol with a star or a sign on it is not one of the model's.")
        exponent = self.value(sup)
        if matrix and exponent.node == number(2) and self.algebra.same(*zip(value.shape[-2:])):
            if self.choices.pick(id(sup), (False, True)):
                return value.holding(s.Binary("@", value.node, value.node))
        return self.algebra.binary("**", value, exponent)

    def truth(self, box: t.Box) -> bool | Quantity:
        """Whether a condition on the layer holds, or else the condition as a 0 or 1."""
        listed = t.items(box)
        first = listed[0]
        if not isinstance(first, t.Relation):
            raise ParseError("a condition cannot be read.")
        if self.indices.mentions_layer(first) and all(not t.scripted(b).subs for b in first.sides):
            if t.glyphs(first) <= {*self.indices.layers, *LAYER_LETTERS, *"LJKMN"}:
                return self._layer_truth(first, listed[1:])
        if listed[1:] or not set(first.signs) <= set(_TESTS):
            raise Unrelated("it is about a set or a probability.")
        if (label := self.standard.class_test(first)) is not None:
            return label
        sides = [self.standard.compared(side) for side in first.sides]
        truth = Quantity(ONE)
        for sign, left, right in zip(first.signs, sides, sides[1:], strict=False):
            op = "==" if sign == "=" else sign
            test = self.algebra.elementwise(lambda a, b, op=op: _comparison(op, a, b), left, right)
            truth = self.algebra.binary("*", truth, test)
        return truth

    def _layer_truth(self, relation: t.Relation, more: tuple[t.Box, ...]) -> bool:
        layer = self.lookup.layer
        if more or relation.signs == ("in",):
            last = relation.sides[-1]
            cells = (*t.items(last.inside if isinstance(last, t.Group) else last), *more)
            values = [layer(cell) for cell in cells if cell != t.Dots()]
            if not values:
                raise ParseError("a range of layers has no ends.")
            ranged = t.Dots() in cells or getattr(last, "opening", "") == "["
            return layer(relation.sides[0]) in (
                range(min(values), max(values) + 1) if ranged else values
            )
        if not set(relation.signs) <= set(_TESTS):
            raise ParseError("a condition cannot be read.")
        numbers = list(map(layer, relation.sides))
        pairs = zip(relation.signs, numbers, numbers[1:], strict=False)
        return all(_TESTS[sign](left, right) for sign, left, right in pairs)


def _comparison(op: str, left: s.Node, right: s.Node) -> s.Node:
    """`left op right`, without the 1 that each side has if both are indices."""
    if isinstance(left, s.Add) and isinstance(right, s.Add):
        if left.terms[1:] == right.terms[1:] == (ONE,):
            left, right = left.terms[0], right.terms[0]
    return s.Comparison(op, left, right)
