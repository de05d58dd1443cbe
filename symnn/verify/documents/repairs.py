"""Prints a repaired equation as LaTeX, in the document's own letters and layer scripts."""

from dataclasses import replace

from ...equations import syntax as s
from ...notation.latex import Printer
from ...notation.reader import typeset as t
from ...notation.reader.indices import is_count
from ...notation.reader.interpreter import Interpreter
from ...notation.reader.network import BATCH_SIZE, substituted
from ...notation.reader.readings import Reading
from ...notation.reader.tokens import glyph_latex
from ...notation.reader.vocabulary import OWN, VARIABLE, Meaning, Vocabulary
from ..result import Result
from .links import Link

_BRACKETS = {"(": "({})", "[": "[{}]"}


def readable(result: Result) -> Result:
    """`result`, with the variable of an identity between functions called u."""
    if result.repair is None:
        return result
    sides = (substituted(side, {VARIABLE: s.Name("u")}) for side in result.repair.sides)
    return replace(result, repair=s.Statement(tuple(sides)))


def repaired(vocabulary: Vocabulary, link: Link, reading: Reading, repair: s.Statement) -> str:
    """The LaTeX of `repair`. A left side that needs no change stays as it was typed."""
    reader, sides = reading.reader, list(repair.sides)
    same_left = sides[0] == reading.statement.sides[0] and reader.sides[0] is link.first.tree
    if same_left and all(isinstance(side, s.Call) and side.name == "where" for side in sides):
        if len({side.args[::2] for side in sides if isinstance(side, s.Call)}) == 1:
            sides = [side.args[1] for side in sides if isinstance(side, s.Call)]
    symbols, gradients = _letters(vocabulary, reader)
    sides, gradients = _with_error_terms(reader, sides, gradients, start=int(same_left))
    printer = Printer(vocabulary.system, symbols, gradients, scope=vocabulary.scope.copy())
    printed = printer.sides(s.Statement(tuple(sides)))
    return " = ".join([link.first.text if same_left else printed[0], *printed[1:]])


def _layer_script(reader: Interpreter, layer: int) -> str:
    """The script of a layer as the line writes such scripts: `^{(l+1)}`, `^{[2]}` or `_{L}`."""
    scripts = reader.layer_scripts
    anchors = dict(reader.indices.layers)
    for glyph in (g for script in scripts if script for g in t.glyphs(script) if is_count(g)):
        anchors.setdefault(glyph, reader.vocabulary.last_layer + reader.lookup.shift())
    letter, value = next(iter(anchors.items()), ("", 0))
    text = f"{letter}{layer - value:+}".removesuffix("+0") if letter else str(layer)
    if scripts and scripts[0] is None:
        return f"_{{{text}}}"
    opening = getattr(scripts[0], "opening", "") if scripts else "("
    return f"^{{{_BRACKETS.get(opening, '{}').format(text)}}}"


def _letters(vocabulary: Vocabulary, reader: Interpreter) -> tuple[dict[str, str], dict[str, str]]:
    """The symbols of values, and of the gradients that the line has a letter for."""
    symbols: dict[str, str] = {}
    gradients: dict[str, str] = {}
    pairs: list[tuple[str, Meaning]] = [
        (glyph, meaning)
        for glyph, meanings in vocabulary.meanings.items()
        for meaning in meanings
        if meaning.line or (meaning.rank == OWN and meaning.layered and len(glyph.strip("\\")) != 2)
    ]
    pairs += [(t.name_of(box), found.meaning) for box, found in reader.used if t.name_of(box)]
    for glyph, meaning in pairs:
        if meaning.role == "entry" or meaning.role.startswith("batch"):
            continue
        if meaning.rank == OWN and (meaning.label or not meaning.layered):
            continue
        for layer, node in meaning.members.items():
            script = f"_{{{meaning.label}}}" * bool(meaning.label)
            if layer is not None:
                shared = isinstance(node, s.Name) and not vocabulary.shape(node)[1]
                script += _layer_script(reader, layer + reader.lookup.shift(of_params=shared))
            match node:
                case s.Name(name) if name:
                    is_source = layer is not None and name not in vocabulary.numbers
                    if not is_source or meaning.line or reader.indices.layers:
                        symbols[name] = glyph_latex(glyph) + script
                case s.Call("grad", (s.Name(name),)):
                    gradients[name] = glyph_latex(glyph) + script
    if reader.variable is not None:
        symbols[VARIABLE.id] = glyph_latex(t.name_of(reader.variable))
    return symbols, gradients


def _with_error_terms(
    reader: Interpreter, sides: list[s.Node], gradients: dict[str, str], start: int
) -> tuple[list[s.Node], dict[str, str]]:
    """Where delta is N times the gradient, or minus it, only those multiples are printed as delta."""
    if not any(found.meaning.rank > OWN and found.meaning.role == "error" for _, found in reader.used):
        return sides, gradients
    terms = {
        reader.derivatives.error_term(plain, signed=True): plain
        for plain in (s.Call("grad", (s.Name(name),)) for name in gradients)
    }
    hidden = [substituted(side, dict.fromkeys(terms, BATCH_SIZE)) for side in sides[start:]]
    if any(part in terms.values() for side in hidden for part in s.walk(side)):
        return sides, {}
    return [substituted(side, dict(terms)) for side in sides], gradients
