"""Reads applied functions: the built-in ones by name, and f, g or sigma as a layer's activation."""

import re
from typing import TYPE_CHECKING

from ...equations import syntax as s
from ...equations.atoms import BATCH
from ...equations.calls import NAMES, REDUCTIONS
from ...equations.errors import ParseError
from ...equations.functions import ACTIVATIONS, FUNCTIONS
from ...equations.parser import parse_expression
from ...equations.syntax import call
from . import typeset as t
from .choices import NoLayer
from .network import ARGUMENT, Layer
from .quantities import Quantity, number, total, transposed
from .scripts import Scripts, is_bracketed
from .vocabulary import Vocabulary, template

if TYPE_CHECKING:
    from .interpreter import Interpreter

_ALIASES = {
    **dict.fromkeys(("sigm", "sig", "logistic", "expit"), "sigmoid"),
    **{"ln": "log", "sgn": "sign", "swish": "silu", "lrelu": "leaky_relu", "lse": "logsumexp"},
    **{"trace": "tr", "average": "mean", "avg": "mean", "phi": "normal_cdf", "vec": "flatten"},
}
_ALONG = {
    f"{line}{name}": (name, axis)
    for name in REDUCTIONS
    for line, axis in (("row", -1), ("col", -2))
}
_FORMULAS = {
    "sech": "1 / cosh(u)",
    "logit": "log(u / (1 - u))",
    **dict.fromkeys(("step", "heaviside"), "(u > 0)"),
    **dict.fromkeys(("id", "identity"), "u"),
}
_BUILT_IN = {
    name.replace("_", ""): name for name in (*NAMES, *_ALONG, *_FORMULAS, "var")
} | _ALIASES
_NORMALISERS = ("softmax", "log_softmax", "first_max")
_OF_MATRIX = ("tr", "det", "inv", "pinv", "diag", "outer")
_VERBATIM = NAMES - {*FUNCTIONS, *REDUCTIONS, *_NORMALISERS, *_OF_MATRIX, "sqrt"}
SIGMA = r"\sigma"
GENERIC = ("f", "g", "h", r"\phi", r"\psi", SIGMA)


def built_in(glyph: str) -> str:
    """The name of the function that a word or command spells, or nothing."""
    return "" if glyph == r"\phi" else _BUILT_IN.get(re.sub(r"[-_\\]", "", glyph).lower(), "")


def may_be_function(vocabulary: Vocabulary, glyph: str) -> bool:
    """Whether a glyph can name a function."""
    if any(glyph == known for (known, _), formulas in vocabulary.functions.items() if formulas):
        return True
    return bool(built_in(glyph) or glyph in GENERIC) and not vocabulary.owns(glyph)


class Functions:
    """The function applications of one reading."""

    def __init__(self, reader: "Interpreter") -> None:
        self._reader, self._vocabulary, self._choices = reader, reader.vocabulary, reader.choices

    def starts(self, parts: tuple[t.Box, ...], place: int) -> bool:
        """Whether the factor at `place` is a function that is applied to what follows."""
        glyph, box = t.name_of(parts[place]), t.scripted(parts[place])
        after = t.scripted(parts[place + 1]).base if parts[place + 1 :] else None
        bracketed = isinstance(after, t.Group) and after.opening in ("(", "[", r"\{")
        if glyph in GENERIC and box.primes and bracketed:
            return True
        if after is None or not may_be_function(self._vocabulary, glyph):
            return False
        if built_in(glyph):
            return bracketed or not isinstance(after, t.Operator)
        hidden_units = glyph == "h" and not self._vocabulary.functions.get(("h", ""))
        return bracketed and not (hidden_units and (box.subs or box.sups))

    def read(self, parts: tuple[t.Box, ...], place: int) -> tuple[Quantity, int]:
        """The value of the application at `place`, and the place after it."""
        head, after = t.scripted(parts[place]), t.scripted(parts[place + 1])
        name, scripts = built_in(t.name_of(head)), Scripts.of(head)
        reader = self._reader
        if name in ("max", "min") and head.subs:
            return reader.sums.read(head, t.product(parts[place + 1 :]), name), len(parts)
        if isinstance(after.base, t.Group) and after.base.opening in ("(", "[", r"\{"):
            boxes, end = t.items(after.base.inside), place + 2
            if after.subs + after.sups and name in ("log", "exp") and len(boxes) == 1:
                if self._choices.pick(id(after), (not after.subs, bool(after.subs))) is False:
                    boxes, after = (after,), t.Scripted(after.base)
            if after.primes:
                raise ParseError("a prime after a bracket does not say by what it differentiates.")
            keywords = [box for box in boxes if isinstance(box, t.Relation) and name in _VERBATIM]
            arguments = [reader.value(box) for box in boxes if box not in keywords]
        else:
            argument, end = self._bare_argument(parts, place + 1)
            arguments, keywords, after = [argument], [], t.Scripted(after.base)
        if name in _VERBATIM:
            return self._verbatim(name, arguments, keywords), end
        if name in (*REDUCTIONS, *_ALONG, *_NORMALISERS, "var") and not arguments[1:]:
            value, scripts = self._along(name, arguments[0], scripts, head.primes)
        elif name in _OF_MATRIX:
            value = self._of_matrix(name, arguments)
        else:
            value, scripts = self._elementwise(head, scripts, arguments)
        value = reader.scripted(
            value, t.Scripted(head, tuple(map(t.product, scripts.subs)), scripts.sups)
        )
        return reader.scripted(value, after), end

    def _bare_argument(self, parts: tuple[t.Box, ...], place: int) -> tuple[Quantity, int]:
        """In `\\log p \\, y` the argument may end after any factor before the next function."""
        value, end = self._reader.factor(parts, place)
        while end < len(parts) and isinstance(t.scripted(parts[end]).base, t.Glyph | t.Numeral):
            numeric = isinstance(value.node, s.Number)
            if self.starts(parts, end) or t.name_of(parts[end]) in (r"\sum", r"\partial"):
                break
            if not self._choices.pick(("argument", id(parts), end), (numeric, not numeric)):
                break
            more, end = self._reader.factor(parts, end)
            value = self._reader.algebra.times("", value, more)
        return value, end

    def _elementwise(
        self, head: t.Scripted, scripts: Scripts, arguments: list[Quantity]
    ) -> tuple[Quantity, Scripts]:
        function, scripts = self._function(t.name_of(head), scripts, arguments)
        if function == "log" and scripts.subs:
            base = t.product(scripts.subs[0])
            value = arguments[0].holding(call("log", arguments[0].node))
            if base != t.Glyph("e"):
                divisor = Quantity(call("log", self._reader.value(base).node))
                value = self._reader.algebra.binary("/", value, divisor)
            return value, Scripts((), scripts.sups)
        if any(isinstance(sup, t.Terms) and sup.negative[0] for sup in scripts.sups):
            raise ParseError("an inverse function cannot be checked.")
        if isinstance(function, str):
            named = function + "'" * head.primes
            return self._reader.algebra.elementwise(lambda *a: call(named, *a), *arguments), scripts
        if len(arguments) > 1:
            raise ParseError(f"{t.name_of(head)} takes one argument here.")
        if isinstance(function, s.Call) and "softmax" in function.name:
            return self._along(function.name, arguments[0], scripts, head.primes)
        return self._applied(function, head.primes, arguments[0]), scripts

    def _applied(self, formula: s.Node, primes: int, argument: Quantity) -> Quantity:
        if primes and formula == ARGUMENT:
            return Quantity(number(primes == 1))
        if primes:
            plain = isinstance(formula, s.Call) and formula.args[0] == ARGUMENT
            if not (plain and isinstance(formula, s.Call) and formula.name not in REDUCTIONS):
                own = s.substituted(formula, {ARGUMENT: s.Name("u")})
                formula = call(
                    self._vocabulary.helper("f", (s.Name("u"),), own, function=True), ARGUMENT
                )
            formula = s.Call(formula.name + "'" * primes, formula.args)
        value = argument.holding(s.substituted(formula, {ARGUMENT: argument.node}))
        layer = self._layer_at(argument.node)
        network = self._vocabulary.network
        takes_unit = bool(layer and network and layer.post in network.with_unit and not primes)
        return Quantity(
            value.node, value.shape, value.row, takes_unit=takes_unit and value.rank > 0
        )

    def _layer_at(self, node: s.Node) -> Layer | None:
        """The layer whose pre-activation `node` is, or is an entry of."""
        node, network = s.core(node), self._vocabulary.network
        layer = network.layer_of.get(node.id) if network and isinstance(node, s.Name) else None
        return layer if layer and s.Name(layer.pre) == node else None

    def _function(
        self, glyph: str, scripts: Scripts, arguments: list[Quantity]
    ) -> tuple[s.Node | str, Scripts]:
        """The function's name or formula, and the scripts that do not belong to its name."""
        options: list[s.Node | str] = []
        for (known, label), functions in sorted(self._vocabulary.functions.items(), reverse=True):
            if known == glyph and functions and not options:
                if (rest := scripts.without_label(label)) is not None:
                    options, scripts = list(functions), rest
        if name := built_in(glyph):
            if name in _FORMULAS:
                return s.substituted(
                    parse_expression(_FORMULAS[name]), {s.Name("u"): ARGUMENT}
                ), scripts
            if name not in (*FUNCTIONS, "sqrt"):
                raise ParseError(f"{glyph} cannot be read with these arguments.")
            # Its parameter may be left to the model: LeakyReLU(z) for leaky_relu(z, 0.2).
            own = [f for f in self._activations() if isinstance(f, s.Call) and f.name == name]
            fill = len(arguments) < FUNCTIONS[name].arity if name in FUNCTIONS else False
            options = [*options, *own * fill, name]
            if len(arguments) == 1 and not self._reader.variable:
                options = [template(option) if name != "log" else option for option in options]
        elif glyph in GENERIC:
            activations, scripts = self._generic(glyph, scripts, arguments[0])
            options = [*activations, *options] if len(arguments) == 1 else options
        if not options:
            raise ParseError(f"the function {glyph} is not one of the model's.")
        options = list(dict.fromkeys(options))
        return self._choices.pick(("function", glyph, *options), options), scripts

    def _activations(self) -> list[s.Node]:
        network = self._vocabulary.network
        return list(dict.fromkeys(layer.activation for layer in network.layers)) if network else []

    def _generic(
        self, glyph: str, scripts: Scripts, argument: Quantity
    ) -> tuple[list[s.Node | str], Scripts]:
        """What f, g or sigma can be: the activation of the layer that it or its argument names."""
        reader, vocabulary = self._reader, self._vocabulary
        found: list[s.Node] = self._activations()
        marks = [sup for sup in scripts.sups if is_bracketed(sup) or t.glyphs(sup)]
        marks += [run[0] for run in scripts.subs[:1] if t.glyphs(run[0]) <= {"l", "L", r"\ell"}]
        if marks and vocabulary.network:
            wanted = reader.lookup.layer(marks[0]) - reader.lookup.shift()
            layers = vocabulary.network.layers
            numbers = [vocabulary.numbers.get(k.pre, place) for place, k in enumerate(layers, 1)]
            if wanted not in numbers:
                raise NoLayer(f"the model has no activation at layer {wanted}.")
            found = [layers[numbers.index(wanted)].activation]
            in_sups = marks[0] in scripts.sups
            scripts = (
                scripts.without_sup(scripts.sups.index(marks[0]))
                if in_sups
                else scripts.without_first_sub()
            )
        elif layer := self._layer_at(argument.node):
            found = [layer.activation]
        elif len(found) > 1:
            found = [f for f in found if f != ARGUMENT] + [ARGUMENT] * (not reader.variable)
        usual = {SIGMA: "sigmoid", r"\phi": "normal_cdf'"}.get(glyph)
        extra: list[s.Node] = [template(usual)] if usual else []
        if reader.variable:
            found = [f for f in found if "softmax" not in getattr(f, "name", "")]
            extra += [template(f.name) for f in ACTIVATIONS] * reader.any_activation
        return [*found, *extra], scripts

    def _along(
        self, name: str, value: Quantity, scripts: Scripts, primes: int
    ) -> tuple[Quantity, Scripts]:
        """A reduction or a softmax. Numbers under it are axes, and a letter is an index."""
        if primes:
            raise NoLayer(f"{name} has no derivative entry by entry.")
        marks = [piece for run in scripts.subs for piece in run]
        axes = [
            int(box.text) - 1
            for box in marks
            if isinstance(box, t.Numeral) and box.text.isdecimal()
        ]
        if any(axis not in range(value.rank) for axis in axes):
            raise ParseError(f"{name} is given an axis that its argument lacks.")
        rest = Scripts((), scripts.sups) if axes else scripts
        if name in _NORMALISERS:
            if not value.own and marks and t.letter_of(marks[0]):
                indices = (s.Name(self._reader.indices.letter(t.letter_of(m)).name) for m in marks)
                return value.holding(call(name, value.node, *indices)), Scripts((), scripts.sups)
            if not value.own:
                return self._softmax_of_entry(name, value), rest
            keywords = {"axis": s.Items(tuple(map(number, axes)))} if axes else {}
            return value.holding(call(name, value.node, **keywords)), rest
        if name in _ALONG:
            name, axis = _ALONG[name]
            if value.rank < -axis:
                raise ParseError("a sum along rows or columns needs a matrix.")
            axes = [value.rank + axis]
        axes = axes or list(range(value.rank))
        if name == "var":
            mean = total(value, axes, "mean")
            centred = s.Binary("**", s.Add((value.node, s.Neg(mean.node))), number(2))
            value, name = value.holding(centred), "mean"
        if BATCH in value.shape and name not in ("sum", "mean"):
            raise ParseError(f"{name} cannot be taken over the samples.")
        reduced = total(value, axes, name)
        node = reduced.node
        if reduced.rank > 1 and isinstance(node, s.Call):  # it may go on to meet the whole array
            if self._choices.pick("keep axes", (False, True)):
                kept = (size**0 if k in axes else size for k, size in enumerate(value.shape))
                keep = s.Keyword("keepdims", s.Name("True"))
                reduced = Quantity(s.Call(node.name, node.args, (*node.keywords, keep)), (*kept,))
        return reduced, rest

    def _softmax_of_entry(self, name: str, value: Quantity) -> Quantity:
        """softmax(z_k), as people write for entry k of softmax(z)."""
        node = value.node
        if not isinstance(node, s.Subscript):
            raise NoLayer(f"{name} needs a vector.")
        return Quantity(s.Subscript(call(name, node.base), node.items))

    def _of_matrix(self, name: str, arguments: list[Quantity]) -> Quantity:
        first = arguments[0]
        if name == "outer" and len(arguments) == 2:
            return self._reader.algebra.times("", first, transposed(arguments[1]))
        if name == "tr" and not first.shape and not first.filler and not arguments[1:]:
            return first
        if len(arguments) > 1 or BATCH in first.shape or first.rank < 1 + (name != "diag"):
            raise ParseError(f"{name} takes one matrix.")
        front, last = first.shape[:-2], first.shape[-2:]
        diagonal = last * 2 if first.rank == 1 else last[:1]
        own = {"diag": diagonal, "inv": last, "pinv": last[::-1]}.get(name, ())
        return Quantity(call(name, first.column), (*front, *own))

    def _verbatim(
        self, name: str, arguments: list[Quantity], keywords: list[t.Relation]
    ) -> Quantity:
        """A call that mathematics has no notation for, and so is written as in the equations."""
        named = {}
        for keyword in keywords:
            inside = keyword.sides[1]
            boxes = t.items(inside.inside if isinstance(inside, t.Group) else inside)
            nodes = tuple(self._reader.value(box).node for box in boxes)
            named[t.flat_text(keyword.sides[0])] = s.Items(nodes) if nodes[1:] else nodes[0]
        node = call(name, *(argument.column for argument in arguments), **named)
        return Quantity(node, self._vocabulary.shape(node)[0])
