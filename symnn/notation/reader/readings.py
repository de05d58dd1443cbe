"""Lists what a pair of sides can mean, the likeliest reading first."""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from ...equations import syntax as s
from ...equations.atoms import BATCH
from ...equations.errors import ParseError, SymnnError
from ...equations.sizes import shape_text
from ...equations.syntax import call
from . import limits
from . import typeset as t
from .choices import Choices, Convention, NoLayer, UnknownSymbol, Unrelated
from .derivatives import PARTIAL, is_derivative
from .functions import built_in, may_be_function
from .indices import SAMPLE
from .interpreter import Interpreter
from .quantities import ONE, Quantity, total, whole_number
from .scripts import Scripts
from .standard import CONSTANTS, LEARNING_RATES, count_placeholder
from .sums import SUM, unbound_letters
from .tokens import Token
from .vocabulary import Vocabulary

T = TypeVar("T")
IMPLIED_SUMS = Convention("sums", "it sums over repeated indices without saying so", 2)
_STEPS = ("new", "old", "t", "t1", r"\tau", r"\tau1", "k", "k1")


@dataclass(frozen=True)
class Pair:
    """`left = right`, under `conditions` that may be about its indices or its layer."""

    left: t.Box
    right: t.Box
    conditions: tuple[t.Box, ...] = ()


@dataclass(frozen=True)
class Reading:
    """One meaning of a pair, and the interpreter that found it."""

    statement: s.Statement
    reader: Interpreter
    # Whether a side is a number alone, as in a worked example or a condition.
    sets_number: bool = False
    # If it is stated under conditions, the claim that nothing meets them.
    never_met: s.Statement | None = None


@dataclass
class Context:
    """What the readings of one equation share."""

    vocabulary: Vocabulary
    adopted: Mapping[str, Convention]
    consulted: set[Convention] = field(default_factory=set)
    any_activation: bool = False

    def interpretations(
        self, sides: list[t.Box], layers: dict[str, int], read: Callable[[Interpreter], T]
    ) -> Iterator[T]:
        """`read` under each set of choices, the most usual first. Raises if none can be read."""
        waiting: deque[tuple[dict[Hashable, int], int]] = deque([({}, 0)])
        errors, succeeded = [], False
        for _ in range(limits.READINGS):
            if not waiting:
                break
            picked, settled = waiting.popleft()
            choices = Choices(self.adopted, picked, consulted=self.consulted)
            try:
                found = read(Interpreter(self.vocabulary, choices, layers, sides))
            except SymnnError as error:
                errors.append(error)
            else:
                succeeded = True
                yield found
            for place, (key, count) in enumerate(list(choices.met.items())[settled:], settled + 1):
                waiting += (({**picked, key: option}, place) for option in range(1, count))
        if not succeeded:
            raise errors[0]

    def readings(self, pair: Pair, layers: dict[str, int]) -> Iterator[Reading]:
        """The readings of a pair, with these values for the letters that number layers."""
        sides = [pair.left, pair.right]
        return self.interpretations(sides, layers, lambda reader: self._reading(reader, pair))

    def _reading(self, reader: Interpreter, pair: Pair) -> Reading:
        variable = identity_variable(self.vocabulary, pair)
        known = variable is not None and self.vocabulary.lookup(t.name_of(variable))
        if not known or reader.choices.pick("identity of functions", (True, False)):
            reader.variable, reader.any_activation = variable, self.any_activation
        if update := _as_update(self.vocabulary, pair):
            pair, reader.learning_rate = update, True
        stated = [box for box in pair.conditions if reader.indices.mentions_layer(box)]
        if any(_truth(reader, box) is False for box in stated):
            raise NoLayer("the equation is not stated for this layer.")
        left = reader.value(pair.left)
        left, right = _matched(reader, left, reader.value(_with_implied_sums(reader, pair.right)))
        if sum(letter.role == SAMPLE for letter in reader.indices.letters.values()) > 1:
            raise ParseError("an equation between different samples cannot be checked.")
        sets_number = any(not s.names_in(v.node) and not v.filler for v in (left, right))
        decimals = {b for b in t.walk(pair.right) if isinstance(b, t.Numeral) and "." in b.text}
        sets_number |= len(decimals) > 2 and reader.variable is None
        if not s.names_in(left.node) and not s.names_in(right.node):
            raise Unrelated("it holds none of the model's values.")
        nodes = [_at_class(reader, side.column) for side in (left, right)]
        truths = (_truth(reader, box) for box in pair.conditions if _restricts(reader, box))
        tests = [truth.node for truth in truths if isinstance(truth, Quantity)]

        def under_tests(*sides: s.Node) -> s.Statement:
            for test in tests:
                sides = tuple(s.Binary("*", test, side) for side in sides)
            return s.Statement(tuple(finished(reader, side) for side in sides))

        never_met = under_tests(s.Add((nodes[0], ONE)), nodes[0]) if tests else None
        return Reading(under_tests(*nodes), reader, sets_number and not tests, never_met)


def finished(reader: Interpreter, node: s.Node) -> s.Node:
    """`node`, with the sizes that the letters over its sums turned out to be."""
    sizes = {count_placeholder(letter): size for letter, size in reader.sums.counts.items()}
    node = s.substituted(node, sizes) if sizes else node
    if any(name.startswith("(") for name in s.names_in(node)):
        raise UnknownSymbol("the upper limit of a sum is not a size of the model.")
    return node


def parse_side(vocabulary: Vocabulary, tokens: list[Token]) -> t.Box:
    """The tree of one side, in which letters that spell a known name are one word."""

    def is_word(word: str, in_subscript: bool) -> bool:
        function = built_in(word) and not in_subscript and word != "id"
        known = function or vocabulary.lookup(word) or vocabulary.functions.get((word, ""))
        return bool(known) and not (len(word) < 4 and all(map(vocabulary.owns, word)))

    tokens = list(tokens)
    for texts, name in sorted(vocabulary.compounds.items(), key=lambda pair: -len(pair[0])):
        for place in reversed(range(len(tokens))):
            run = slice(place, place + len(texts))
            if tuple(token.text for token in tokens[run]) == texts:
                tokens[run] = [tokens[place]._replace(kind="GLYPH", text=name, spaced=True)]
    return t.parse(tokens, is_word)


def _with_implied_sums(reader: Interpreter, right: t.Box) -> t.Box:
    """The right side, with a sum before each term that repeats an index which the left lacks."""
    free = {text for text, letter in reader.indices.letters.items() if letter.role}
    terms = []
    for term in right.terms if isinstance(right, t.Terms) else (right,):
        subscripts = (sub for box in t.symbols(term) for sub in t.scripted(box).subs)
        counts = Counter(glyph for sub in subscripts for glyph in t.glyphs(sub))
        repeated = {glyph for glyph in counts if counts[glyph] > 1} & unbound_letters(term)
        repeated = repeated.intersection("ijk") - free
        if repeated and reader.choices.follows(IMPLIED_SUMS):
            letters = t.Listed(tuple(map(t.Glyph, sorted(repeated))))
            term = t.Product((t.Scripted(t.Glyph(SUM), (letters,)), *t.factors(term)))
        terms.append(term)
    return replace(right, terms=tuple(terms)) if isinstance(right, t.Terms) else terms[0]


def _at_class(reader: Interpreter, node: s.Node) -> s.Node:
    """A side with the target as a subscript, as in -log p_y, where the model's is one-hot."""
    network = reader.vocabulary.network
    letter = next(filter(None, map(reader.indices.letters.get, ("y", "yi", "yn"))), None)
    if (
        network is None
        or network.target != "y"
        or letter is None
        or letter.name not in s.names_in(node)
    ):
        return node
    reader.choices.doubt = "it takes the target for the number of a class"
    index = s.Name(letter.name)
    return call("sum", s.Binary("*", s.Subscript(s.Name("y"), (index,)), node), index)


def _truth(reader: Interpreter, box: t.Box) -> bool | Quantity:
    """A condition beside an equation. One that cannot be read may be why the equation fails."""
    try:
        return reader.truth(box)
    except SymnnError:
        return True


def _restricts(reader: Interpreter, box: t.Box) -> bool:
    """Whether a condition bears on the equation's own indices or values."""
    if not isinstance(box, t.Relation) or reader.indices.mentions_layer(box):
        return False
    names = {t.name_of(part) for part in t.symbols(box)}
    own = {text for text, letter in reader.indices.letters.items() if letter.role} | reader.bases
    if (network := reader.vocabulary.network) and network.target:
        own.add(reader.vocabulary.glyphs[network.target])
    return bool(names) and names <= own


def _matched(reader: Interpreter, left: Quantity, right: Quantity) -> tuple[Quantity, Quantity]:
    """The sides, after what a reader supplies unasked: a repeated vector, or the loss's sum."""
    algebra, choices = reader.algebra, reader.choices
    is_loss = bool(reader.used) and reader.used[0][1].meaning.role == "loss"
    if (
        is_loss
        and not left.shape
        and len(right.own) == 1
        and not is_derivative(t.factors(reader.sides[0])[0])
    ):
        right = total(right, list(range(right.rank)))
    misfit = choices.misfit
    if (
        right.filler
        or left.filler
        or left.rank == right.rank == 1
        or 1 in (*left.shape, *right.shape)
    ):
        left, right = algebra.aligned(left, right)
    if right.filler and right.shape and left.rank > right.rank or right.filler and 1 in right.shape:
        zeros = call("zeros", *map(whole_number, left.own))
        right = left.holding(s.Add((right.node, zeros)))
    both = BATCH in left.shape and BATCH in right.shape
    shapes = (left.shape, right.shape) if both else (left.own, right.own)
    spread = right.filler or not s.names_in(right.node) or not s.names_in(left.node)
    choices.misfit = misfit
    if not algebra.same(*shapes) and not (spread and not all(shapes)):
        choices.misfits(
            f"the left side is {shape_text(shapes[0])}, the right {shape_text(shapes[1])}"
        )
    return left, right


def identity_variable(vocabulary: Vocabulary, pair: Pair) -> t.Box | None:
    """The one variable of a pair that is only about functions, as f(u) = max(u, 0) is."""
    if vocabulary.system is None:
        return None
    boxes = [*t.symbols(pair.left), *t.symbols(pair.right)]
    functions = {t.name_of(box) for box in boxes if may_be_function(vocabulary, t.name_of(box))}
    constants = {vocabulary.glyphs[name] for name in vocabulary.scope.constants}
    fixed = {*functions, *constants, *CONSTANTS, PARTIAL, r"\alpha", r"\mathbb 1", r"\mathbb I"}
    fixed |= {glyph for glyph in "de" if not vocabulary.owns(glyph) or glyph == "d"}
    others = {
        whole.base if not whole.subs and not any(map(t.glyphs, whole.sups)) else whole
        for whole in map(t.scripted, boxes)
        if t.name_of(whole) not in fixed
    }
    if len(others) != 1 or not functions or any("softmax" in built_in(f) for f in functions):
        return None
    (variable,) = others
    return variable if isinstance(variable, t.Glyph) and len(variable.text.split()) == 1 else None


def _as_update(vocabulary: Vocabulary, pair: Pair) -> Pair | None:
    """What a step of gradient descent, `W <- W - eta G`, says: that the gradient by W is G."""
    system, right = vocabulary.system, pair.right
    if system is None or not isinstance(right, t.Terms):
        return None
    parts = t.factors(pair.left)
    change = len(parts) == 2 and parts[0] == t.Glyph(r"\Delta")
    if not change and (len(parts) > 1 or t.name_of(right.terms[0]) != t.name_of(pair.left)):
        return None
    step = t.Terms(right.terms[not change :], tuple(not n for n in right.negative[not change :]))
    rates = {t.name_of(box) for box in t.symbols(step)} & set(LEARNING_RATES)
    if not any(not vocabulary.owns(rate) for rate in rates):
        return None
    parameter = t.scripted(parts[1] if change else right.terms[0])
    scripts = Scripts.of(parameter)
    subs = [t.product(run) for run in scripts.subs if t.flat_text(t.Listed(run)) not in _STEPS[:4]]
    sups = [sup for sup in scripts.sups if t.flat_text(sup) not in _STEPS]
    parameter = replace(parameter, subs=tuple(subs), sups=tuple(sups))
    loss = next(
        g for g in ("E", "J", "C", "loss") if any(m.role == "loss" for m in vocabulary.lookup(g))
    )
    gradient = t.Product((t.Scripted(t.Glyph(r"\nabla"), (parameter,)), t.Glyph(loss)))
    return replace(pair, left=gradient, right=step)


def is_pure_derivative(box: t.Box) -> bool:
    """Whether a side is one derivative, or minus one: how an error term is defined."""
    if isinstance(box, t.Terms) and len(box.terms) == 1:
        box = box.terms[0]
    parts: Sequence[t.Box] = t.factors(box)
    names = [t.name_of(part) for part in parts]
    slashed = len(parts) == 5 and names[0] == names[3] == PARTIAL
    return (
        slashed
        or (is_derivative(parts[0]) and not parts[1:])
        or (names[0] == r"\nabla" and len(parts) == 2)
    )
