"""Reads a document's own definitions: of a symbol, at one layer or all, and of a function."""

from dataclasses import dataclass

from ...equations import syntax as s
from ...equations.errors import ParseError
from . import typeset as t
from .choices import LayerLetter, NoLayer, UnknownSymbol
from .indices import AXIS, LAYER_LETTERS, SAMPLE, is_count
from .interpreter import Interpreter
from .quantities import ZERO
from .readings import Context, finished
from .scripts import Scripts, is_bracketed
from .vocabulary import VARIABLE, Meaning


@dataclass(frozen=True)
class Member:
    """What a symbol is defined to be at one layer, or without one."""

    layer: int | None
    label: str
    node: s.Node
    reader: Interpreter


def symbol_members(context: Context, left: t.Scripted, right: t.Box) -> list[Member]:
    """The values that `left = right` gives to a new symbol."""

    def at(layers: dict[str, int]) -> Member:
        found = list(
            context.interpretations([left, right], layers, lambda r: _member(r, left, right))
        )
        return next((member for member in found if member is not None), None) or _ill_shaped()

    try:
        return [at({})]
    except LayerLetter as signal:
        letter = signal.args[0]
    members = []
    for layer in range(context.vocabulary.last_layer + 3):
        try:
            members.append(at({letter: layer}))
        except NoLayer:
            continue
        except LayerLetter:
            raise ParseError("a definition may have one letter for the layer.") from None
    if not members:
        raise NoLayer("it applies at no layer of the model.")
    return members


def _ill_shaped() -> Member:
    raise ParseError("the shapes in this definition do not fit, or it does not say its layer.")


def _member(reader: Interpreter, left: t.Scripted, right: t.Box) -> Member | None:
    value = reader.value(right)
    if reader.choices.misfit or reader.choices.doubt:
        return None
    scripts, letters = Scripts.of(left), reader.indices.letters
    layer, label, indices = None, "", []
    for piece in (*scripts.sups, *(piece for run in scripts.subs for piece in run)):
        letter = letters.get(t.letter_of(piece.inside if isinstance(piece, t.Group) else piece))
        counts = all(g in LAYER_LETTERS or g == "L" for g in t.glyphs(piece))
        if letter and letter.role:
            indices += [s.Name(letter.name)] * (letter.role == AXIS)
        elif layer is None and (counts or reader.indices.mentions_layer(piece)):
            layer = reader.lookup.layer(piece) - reader.lookup.shift()
        elif is_bracketed(piece) and not all(map(is_count, t.glyphs(piece))):
            raise UnknownSymbol("a script on the left is no index of the right side.")
        else:
            label += t.flat_text(piece)
    if sum(letter.role == SAMPLE for letter in letters.values()) > 1:
        raise ParseError("a definition between different samples cannot be checked.")
    node = finished(reader, value.column)
    if not s.names_in(node):
        raise UnknownSymbol("it holds none of the model's values.")
    if isinstance(node, s.Subscript) and node.items == (ZERO,) and not indices:
        node = node.base if reader.vocabulary.shape(node.base)[0] == (1,) else node
    whole = _whole(node, tuple(indices))
    if whole is None:
        stem = t.name_of(left) + label + ("" if layer is None else str(abs(layer)))
        whole = s.Name(reader.vocabulary.helper(stem, tuple(indices), node))
    return Member(layer, label, whole, reader)


def _whole(node: s.Node, indices: tuple[s.Node, ...]) -> s.Node | None:
    """The model's own array, or its gradient, if `node` is just that at these indices."""
    if indices and not (isinstance(node, s.Subscript) and node.items == indices):
        return None
    array = node.base if indices and isinstance(node, s.Subscript) else node
    inner = array.args[0] if isinstance(array, s.Call) and array.name == "grad" else array
    return array if isinstance(inner, s.Name) else None


def state_symbol(context: Context, glyph: str, members: list[Member], line: int) -> Meaning:
    """Gives `glyph` these values from now on."""
    nodes = {member.layer: member.node for member in members}
    error = all(isinstance(node, s.Call) for node in nodes.values())
    meaning = Meaning(nodes, members[0].label, role="error" * error, line=line)
    return context.vocabulary.state(glyph, meaning)


def function_head(left: t.Box) -> tuple[str, t.Glyph] | None:
    """The glyph and the argument of a left side such as f(u)."""
    match left:
        case t.Product((t.Glyph(glyph), t.Group("(", t.Glyph() as argument))):
            return glyph, argument
    return None


def state_function(context: Context, glyph: str, argument: t.Glyph, right: t.Box) -> None:
    """Lets `glyph` be the function of `argument` that `right` gives, besides what it was."""

    def formula(reader: Interpreter) -> s.Node:
        reader.variable = argument
        return s.substituted(reader.value(right).node, {VARIABLE: s.Name("u")})

    node = next(context.interpretations([right], {}, formula))
    name = context.vocabulary.helper(glyph, (s.Name("u"),), node, function=True)
    context.vocabulary.functions[glyph, ""].append(name)
