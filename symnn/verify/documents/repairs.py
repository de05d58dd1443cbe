"""Prints a repaired equation as LaTeX, in the document's own letters and layer scripts."""

from dataclasses import replace

from ...equations import syntax as s
from ...notation.latex import Printer
from ...notation.reader import typeset as t
from ...notation.reader.indices import is_count
from ...notation.reader.interpreter import Interpreter
from ...notation.reader.network import BATCH_SIZE
from ...notation.reader.readings import Reading
from ...notation.reader.tokens import glyph_latex
from ...notation.reader.vocabulary import OWN, VARIABLE, Meaning, Vocabulary
from ..result import Result
from .links import Link

_BRACKETS = {"(": "({})", "[": "[{}]"}


def readable(result: Result) -> Result:
    """`result`, with the variable of an identity between functions called u."""
    result = replace(result, message=result.message.replace(VARIABLE.id, "u"))
    if result.repair is None:
        return result
    sides = (s.substituted(side, {VARIABLE: s.Name("u")}) for side in result.repair.sides)
    return replace(result, repair=s.Statement(tuple(sides)))


def repaired(vocabulary: Vocabulary, link: Link, reading: Reading, repair: s.Statement) -> str:
    """The LaTeX of `repair`. A left side that needs no change stays as it was typed."""
    reader, sides = reading.reader, list(repair.sides)
    same_left = sides[0] == reading.statement.sides[0] and reader.sides[0] is link.first.tree
    same_left &= not reader.learning_rate
    match sides:  # a condition beside the equation stays there
        case [s.Binary("*", s.Comparison() as test, left), s.Binary("*", again, right)]:
            sides = [left, right] if same_left and test == again else sides
    symbols, gradients = _letters(vocabulary, reader, link.line)
    verbatim = {}
    if reader.gradient_style:
        namer = Printer(vocabulary.system, symbols)
        verbatim = {f"grad({name})": f"d{namer.entry(name)}" for name in namer.scope.tensors}
    sides = _in_error_terms(reader, sides, gradients)
    scope = vocabulary.scope.copy()
    printer = Printer(vocabulary.system, symbols, gradients, verbatim=verbatim, scope=scope)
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


def _letters(
    vocabulary: Vocabulary, reader: Interpreter, line: int
) -> tuple[dict[str, str], dict[str, str]]:
    """The symbols of values, and of the gradients that the line has a letter for."""
    symbols: dict[str, str] = {}
    gradients: dict[str, str] = {}
    pairs: list[tuple[str, Meaning]] = [
        (glyph, meaning)
        for glyph, meanings in vocabulary.meanings.items()
        for meaning in meanings
        if (0 < meaning.line <= line and not _is_power(meaning))
        or (meaning.rank == OWN and meaning.layered and len(glyph.strip("\\")) != 2)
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
                case s.Name(name) if name and not (meaning.role == "loss" and reader.sample_loss):
                    is_source = layer is not None and name not in vocabulary.numbers
                    if not is_source or meaning.line or reader.indices.layers:
                        symbols[name] = glyph_latex(glyph) + script
                case s.Call("grad", (s.Name(name),)):
                    gradients[name] = glyph_latex(glyph) + script
    if reader.variable is not None:
        symbols[VARIABLE.id] = glyph_latex(t.name_of(reader.variable))
    return symbols, gradients


def _is_power(meaning: Meaning) -> bool:
    """Whether the one number on a document's symbol may be no layer, as in `\\sigma^2`."""
    return meaning.layered and len(meaning.members) == 1 and meaning.role != "error"


def _in_error_terms(
    reader: Interpreter, sides: list[s.Node], gradients: dict[str, str]
) -> list[s.Node]:
    """Where the line's delta or dz is N times the gradient, or minus it, that is what prints so."""
    customary = any(f.meaning.rank > OWN and f.meaning.role == "error" for _, f in reader.used)
    tensors = reader.vocabulary.scope.tensors
    names = [name for name in tensors if tensors[name].per_sample] if reader.gradient_style else []
    changes: dict[s.Node, s.Node] = {}
    for name in names or [*gradients] * customary:
        plain = s.Call("grad", (s.Name(name),))
        term = reader.derivatives.error_term(plain, signed=not names)
        inverse = s.Binary("/", plain, BATCH_SIZE) if BATCH_SIZE in s.walk(term) else plain
        changes |= {plain: s.Neg(inverse) if isinstance(term, s.Neg) else inverse, term: plain}
    return [s.substituted(side, changes) for side in sides]
