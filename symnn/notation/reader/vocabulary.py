"""What each glyph can stand for: by the document, the model file, the model, and then custom."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ...equations import syntax as s
from ...equations.atoms import Shape, Tensor
from ...equations.calls import NAMES
from ...equations.definitions import add_definition
from ...equations.errors import ModelError, SymnnError
from ...equations.lowering import lower
from ...equations.parser import parse_expression
from ...equations.scope import Scope
from ...equations.syntax import call
from ...equations.system import System
from ..symbols import Symbols
from . import typeset as t
from .markup import meaningful
from .network import ARGUMENT, Network
from .tokens import tokenize

K = TypeVar("K")
V = TypeVar("V")

# By rank: the first kind that fits a symbol is its meaning. Only customary ones compete.
STATED, OWN, CUSTOMARY = range(3)
DELTA = r"\delta"
# The real number in an identity between functions, such as the u of f(u) = max(u, 0).
VARIABLE = s.Name("any_number_")
LOSS_GLYPHS = (
    *("E", "L", "J", "C", r"\ell", r"\mathcal L", r"\mathcal J", r"\mathcal E", r"\mathcal C"),
    *("loss", "Loss", "cost", "Cost"),
)
_PLACEHOLDER = re.compile(r"\{\s*l\s*([-+]\s*\d{1,3})?\s*\}")


@dataclass(frozen=True, eq=False)
class Meaning:
    """A value, or one for each layer, that a glyph stands for when its scripts hold `label`."""

    members: Mapping[int | None, s.Node]
    label: str = ""
    rank: int = OWN
    # "error" for delta, "loss", "weights", "entry" for w of W, "batch" for X of x, or nothing.
    role: str = ""
    # A guess that gives way when a document sets the glyph equal to something else.
    weak: bool = False
    line: int = 0  # of the document's definition, if it has one

    @property
    def layered(self) -> bool:
        """Whether it carries a layer number."""
        return None not in self.members


def spelling(box: t.Box) -> tuple[str, str, int | None] | None:
    """The glyph, label and layer number of a symbol, if it has that form."""
    whole = t.scripted(box)
    if not t.name_of(whole) or whole.primes:
        return None
    texts = [t.flat_text(item) for script in whole.sups + whole.subs for item in t.items(script)]
    number = next((text for text in texts if text.isdecimal()), None)
    if number is not None:
        texts.remove(number)
    return t.name_of(whole), "".join(texts), None if number is None else int(number)


def other_case(glyph: str) -> str:
    """`w` for `W`, `\\Theta` for `\\theta`, `\\hat Y` for `\\hat y`; empty for a word."""
    found = re.fullmatch(r"(.* )?(?:([A-Za-z])|\\([A-Za-z])([a-z]+))", glyph)
    if not found:
        return ""
    accent, letter, initial, rest = found.groups("")
    return accent + (letter.swapcase() or f"\\{initial.swapcase()}{rest}")


class Vocabulary:
    """The symbols of one model, and those that a document has added so far."""

    def __init__(self, system: System | None) -> None:
        self.system = system
        self.scope = system.scope.copy() if system else Scope()
        self.network = Network(system) if system else None
        self.meanings: dict[str, list[Meaning]] = defaultdict(list)
        # A function's formulas in ARGUMENT, or its name, by glyph and label.
        self.functions: dict[tuple[str, str], list[s.Node | str]] = defaultdict(list)
        self.sizes: dict[tuple[str, str], s.Node] = {}
        self.numbers: dict[str, int] = {}  # each tensor's layer number
        self.glyphs: dict[str, str] = {}  # and its glyph
        self.compounds: dict[tuple[str, ...], str] = {}  # symbols of several tokens, as names
        self.helpers: dict[str, s.Statement] = {}
        self._shapes: dict[s.Node, tuple[Shape, bool]] = {}
        self.last_layer = 0
        self.in_rows = False  # whether the model writes x @ W
        if system and self.network:
            self._add_model(system, self.network)
            self._add_custom(system, self.network)
            for key, value in system.spec.document.items():
                try:
                    self._add_stated(key, value)
                except SymnnError as error:
                    raise ModelError(f"document: {key!r:.60}: {error.reason}") from None
        self.scope.tensors[VARIABLE.id] = Tensor(VARIABLE.id, (), per_sample=False)
        self._at_start = _copied(self.meanings), _copied(self.functions)

    def restart(self) -> None:
        """Forgets the document's definitions, to read it again. Helpers keep their names."""
        self.meanings, self.functions = _copied(self._at_start[0]), _copied(self._at_start[1])

    def initial(self, state: s.Node) -> s.Node | None:
        """The value of a recurrent state before its first step."""
        statements = self.system.statements if self.system and self.scope.initials else []
        return next(
            (st.sides[1] for st in statements if st.sides[0] == call("initial", state)), None
        )

    def shape(self, node: s.Node) -> tuple[Shape, bool]:
        """The shape of a value in the equation language, and whether it differs between samples."""
        if node not in self._shapes:
            (value,) = lower(self.scope.copy(), [node]).values
            self._shapes[node] = value.shape, value.per_sample
        return self._shapes[node]

    def lookup(self, glyph: str) -> list[Meaning]:
        """The meanings of a glyph, the firmest first."""
        found = self.meanings.get(glyph, [])
        found = found or self.meanings.get(glyph.casefold() if len(glyph) > 2 else "", [])
        return sorted(found, key=lambda meaning: (meaning.rank, -len(meaning.label)))

    def owns(self, glyph: str) -> bool:
        """Whether the glyph alone is a value by the model's or the document's own word."""
        return any(m.rank < CUSTOMARY and not m.label for m in self.lookup(glyph))

    def state(self, glyph: str, meaning: Meaning) -> Meaning:
        """Gives a glyph a meaning that outranks all earlier ones."""
        self.meanings[glyph].insert(0, stated := replace(meaning, rank=STATED))
        return stated

    def helper(
        self, stem: str, arguments: tuple[s.Node, ...], right: s.Node, function: bool = False
    ) -> str:
        """The name of a new tensor with these indices, or of a function of these arguments."""
        make = s.Call if function else lambda name, items: s.Subscript(s.Name(name), items)

        def statement(name: str) -> s.Statement:
            return s.Statement((make(name, arguments) if arguments else s.Name(name), right))

        stem, scope = re.sub(r"\W", "", stem)[:20], self.scope.copy()
        taken = (scope.tensors, scope.constants, scope.sizes, scope.functions, NAMES, ("pi", "inf"))
        for name in (stem + "_" * count for count in itertools.count()):
            if self.helpers.get(name) == statement(name):
                break
            if not any(name in names for names in taken):
                add_definition(scope, statement(name))
                self.scope, self.helpers[name] = scope, statement(name)
                break
        return name

    def _add_model(self, system: System, network: Network) -> None:
        scope, symbols = self.scope, Symbols(system)
        families: dict[tuple[str, str, bool], dict[int | None, s.Node]] = defaultdict(dict)
        for name in dict.fromkeys(
            [*scope.tensors, *scope.constants, *scope.functions, *scope.sizes]
        ):
            symbol = symbols.function(name) if name in scope.functions else symbols[name]
            for glyph, label, number in dict.fromkeys(_spellings(name, symbol.whole())):
                self.glyphs.setdefault(name, glyph)
                if name in scope.sizes:
                    self.sizes[glyph, label] = size_node(name, scope)
                if name in scope.functions:
                    self.functions[glyph, label + str(number or "")].append(name)
                if name in scope.tensors or name in scope.constants:
                    families[glyph, label, number is None].setdefault(number, s.Name(name))
                    if number is not None:
                        self.numbers.setdefault(name, number)
        weights = {layer.weights for layer in network.layers}
        for (glyph, label, _), members in families.items():
            names = {node.id for node in members.values() if isinstance(node, s.Name)}
            role = "loss" if system.loss and names == {system.loss.name} else ""
            _add_source(members, network)
            self.meanings[glyph].append(
                Meaning(members, label, OWN, role or "weights" * bool(names & weights))
            )
        for name, markup in symbols.given.items():
            if name.startswith("grad("):
                self._add_stated(markup, name)
            elif name in scope.tensors and (texts := _compound(markup)):
                self.compounds[texts] = name
        for place, layer in enumerate(network.layers, 1):
            right = s.walk(system.definitions[layer.pre].sides[-1])
            product = s.Binary("@", s.Name(layer.source or ""), s.Name(layer.weights))
            self.in_rows |= product in right and len(scope.tensors[layer.weights].shape) > 1
            self.last_layer = self.numbers.get(layer.pre, self.numbers.get(layer.post, place))
        self.last_layer = self.last_layer or max(self.numbers.values(), default=0)

    def _by_layer(self, network: Network, part: str) -> dict[int | None, s.Node]:
        numbered = all(layer.pre in self.numbers for layer in network.layers)
        return {
            self.numbers[layer.pre] if numbered else place: s.Name(getattr(layer, part))
            for place, layer in enumerate(network.layers, 1)
        }

    def _add_custom(self, system: System, network: Network) -> None:
        def add(glyphs: Iterable[str], members: Mapping[int | None, s.Node], **how: Any) -> None:
            for glyph in glyphs:
                if members and not self.owns(glyph) and (glyph, "") not in self.functions:
                    self.meanings[glyph].append(Meaning(members, rank=CUSTOMARY, **how))

        pre, post = self._by_layer(network, "pre"), self._by_layer(network, "post")
        _add_source(post, network)
        errors = {number: s.Call("grad", (node,)) for number, node in pre.items()}
        add([DELTA], errors, role="error")
        for name in (name for name in self.scope.tensors if len(name) == 1 and name not in "ijkln"):
            if name in system.definitions and name != "t":  # as in delta_z
                add([DELTA], {None: call("grad", s.Name(name))}, role="error", label=name)
        add(["z", "u", "net"], pre, weak=True)
        add(["a", "h"], post, weak=True)
        output: dict[int | None, s.Node] = {None: s.Name(system.output.name)}
        if network.layers:
            add([r"\hat y", "y"], output)
            add(["o", "p"], output, weak=True)
        if network.target:
            add(["t", "d"], {None: s.Name(network.target)}, weak=True)
            if not self.owns("y"):
                add(["y"], {None: s.Name(network.target)})
        loss = s.Name(system.loss.name if system.loss else "")
        for glyph in LOSS_GLYPHS:
            add([glyph], {None: loss}, role="loss")
        for glyph, meanings in list(self.meanings.items()):
            for meaning in (m for m in meanings if m.role != "loss" and other_case(glyph)):
                lower_case = other_case(glyph).split()[-1].lstrip("\\")[0].islower()
                sample = next(iter(meaning.members.values()))
                shape, per_sample = self.shape(sample)
                if len(shape) > 1 if lower_case else per_sample and len(shape) < 2:
                    role = "entry" if lower_case else f"batch {meaning.role}".strip()
                    variant = replace(meaning, rank=CUSTOMARY, role=role)
                    self.meanings[other_case(glyph)].append(variant)

    def _add_stated(self, key: str, value: str) -> None:
        """One entry of the model file's `[document]` table."""
        if not isinstance(value, str):
            raise ModelError(f"expected text in the equation language, got {value!r:.60}.")
        found = spelling(t.parse_text(key))
        if found is None:
            raise ModelError(r"expected one symbol, such as '\hat{y}' or 'h^{(l)}'.")
        glyph, label, number = found
        value = value.strip()
        if value in NAMES or value in self.scope.functions:
            self.functions[glyph, label].insert(0, value)
            return
        members = dict(self._stated_members(value))
        if None not in members:
            label = re.sub(r"l|\\ell", "", label, count=1)
        elif number is not None:
            members = {number: members[None]}
        loss = self.system and self.system.loss and s.Name(self.system.loss.name)
        self.state(glyph, Meaning(members, label, role="loss" * (members.get(None) == loss)))

    def _stated_members(self, value: str) -> Iterator[tuple[int | None, s.Node]]:
        if not _PLACEHOLDER.search(value):
            self.shape(node := parse_expression(value))
            yield None, node
            return
        errors = []
        numbers = range(max(self.numbers.values(), default=0) + 3)
        for number in numbers:

            def at_layer(match: re.Match[str], number: int = number) -> str:
                return str(number + int((match[1] or "0").replace(" ", ""))).replace("-", "_")

            try:
                self.shape(node := parse_expression(_PLACEHOLDER.sub(at_layer, value)))
                yield number, node
            except SymnnError as error:
                errors.append(error)
        if len(errors) == len(numbers):
            raise errors[1]


def _copied(table: dict[K, list[V]]) -> dict[K, list[V]]:
    return defaultdict(list, {key: list(values) for key, values in table.items()})


def size_node(name: str, scope: Scope) -> s.Node:
    """A named size as a number."""
    return s.Call("size", (s.Name(name),)) if name in scope.tensors else s.Name(name)


def template(function: s.Node | str) -> s.Node:
    """A function of one argument as a formula in ARGUMENT."""
    return s.Call(function, (ARGUMENT,)) if isinstance(function, str) else function


def _compound(latex: str) -> tuple[str, ...]:
    """The tokens of a symbol that is more than a glyph with scripts, such as `\\Delta b`."""
    try:
        if spelling(t.parse_text(latex)) is None:
            return tuple(token.text for token in meaningful(list(tokenize(latex))))
    except SymnnError:
        pass
    return ()


def _spellings(name: str, latex: str) -> Iterator[tuple[str, str, int | None]]:
    """How a name is typeset, and then the other ways in which people would write it."""
    try:
        found = spelling(t.parse_text(latex))
    except SymnnError:
        found = None
    if found:
        yield found
    if len(name) > 1:
        yield name, "", None
        stem = name.rstrip("0123456789")
        number = int(name[len(stem) :]) if stem != name else None
        if 1 < len(stem.replace("_", "")) < 4 and stem.isascii():
            yield stem[0], stem[1:].replace("_", ""), number
    elif name.isascii() and (not found or found[0] != name):
        yield name, "", None


def _add_source(members: dict[int | None, s.Node], network: Network) -> None:
    """Makes the first layer's input the activation before the first: a^(0) is x."""
    first = network.layers[0] if network.layers else None
    for number, node in list(members.items()):
        if first and first.source and number and node == s.Name(first.post):
            members.setdefault(number - 1, s.Name(first.source))
