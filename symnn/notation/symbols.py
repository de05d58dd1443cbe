"""How each name is typeset: `Theta1`, `x_hat` and `eps` as a mathematician would write them."""

import itertools
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from ..equations import syntax as s
from ..equations.errors import ModelError, UnknownNameError, suggestion
from ..equations.parser import normal_text
from ..equations.scope import Scope
from ..equations.spec import Spec
from ..equations.system import System
from .markup import ACCENTS, GREEK, check_markup, greek_command, split_scripts

_SHORT = {"eps": "epsilon", "lam": "lambda", "lambda_": "lambda", "lmbda": "lambda"}
_SUFFIXES = ("hat", "bar", "tilde", "dot")
_BOLD = re.compile(r"\\(?:mathbf|boldsymbol|vec)(?![A-Za-z])\s*(?:\{((?:[^{}]|\{[^{}]*\})*)\})?")
_COMMAND = re.compile(r"\\([A-Za-z]+)")
_ATOM = re.compile(r"(?:\\[A-Za-z]+\s*)?\{(?:[^{}]|\{[^{}]*\})*\}|\\[A-Za-z]+|\w")


@dataclass(frozen=True)
class Symbol:
    """A name in LaTeX. `array` makes the whole bold; `small` gives its entries a small letter."""

    base: str
    sub: str = ""
    sup: str = ""
    array: bool = False
    small: bool = False

    def whole(self, *subscripts: str) -> str:
        """The symbol, or that of the part that `subscripts` pick if it is still an array."""
        return self._scripted(_bold(self.base) if self.array else self.base, subscripts)

    def entry(self, *subscripts: str) -> str:
        """The symbol of one entry."""
        base = _BOLD.sub(lambda found: found[1] or "", self.base) if self.array else self.base
        return self._scripted(base.lower() if self.small else base, subscripts)

    def _scripted(self, base: str, subscripts: Sequence[str]) -> str:
        sub = ",".join(filter(None, (self.sub, subscript_list(subscripts))))
        return base + (f"^{{{self.sup}}}" if self.sup else "") + (f"_{{{sub}}}" if sub else "")


def subscript_list(subscripts: Sequence[str]) -> str:
    """`ji`, or `t-1,j` where running together could be misread."""
    single = all(len(item) == 1 and item != ":" for item in subscripts)
    alike = len({item.isdigit() for item in subscripts}) < 2 or subscripts[0].isalpha()
    return ("" if single and alike else ",").join(subscripts)


def _bold(base: str) -> str:
    if _BOLD.search(base):
        return base
    if base.startswith(r"\mathrm{") and _ATOM.fullmatch(base):
        return r"\mathbf" + base.removeprefix(r"\mathrm")
    latin = set(_COMMAND.findall(base)) <= ACCENTS
    return rf"\{'mathbf' if latin else 'boldsymbol'}{{{base}}}"


def word(name: str, unicode: bool) -> str:
    """`name` as upright text. Without `unicode`, letters that pdfLaTeX lacks are spelled out."""
    if not name.isascii() and unicode:
        return r"\text{" + name.replace("_", "-") + "}"
    return r"\mathrm{" + "".join(map(_spelled, name)).replace("_", r"\_") + "}"


def _spelled(character: str) -> str:
    if character.isascii():
        return character
    plain = unicodedata.normalize("NFKD", character)[0]
    if plain.isascii() and plain.isalnum():
        return plain
    found = re.search(r"(CAPITAL )?(?:LETTER|SYLLABLE) ([A-Z ]+)", unicodedata.name(character, ""))
    if found is None:
        return f"U{ord(character):04X}"
    sound = found[2].split(" WITH ")[0].split()[-1]
    return sound.capitalize() if found[1] else sound.lower()


def _letter(text: str) -> str | None:
    """The one Latin or Greek letter that `text` is or names."""
    if len(text) == 1:
        return text if text.isascii() and text.isalpha() else greek_command(text)
    name = _SHORT.get(text, text)
    return "\\" + name if name in GREEK else None


@lru_cache(maxsize=4096)
def default_symbol(name: str, unicode: bool = False, layered: bool = True) -> Symbol:
    """The symbol that `name` suggests. A trailing number is a layer's if `layered`."""
    stem, *labels = name.rstrip("_").split("_")
    stem, number = re.fullmatch(r"(.*?)([0-9]*)", stem, re.DOTALL).groups()  # type: ignore[union-attr]
    if not number and labels and (last := re.fullmatch(r"([^0-9]+)([0-9]+)", labels[-1])):
        if last[1] in _SUFFIXES:
            labels[-1], number = last.groups()
    accent = labels.pop(0) if labels and labels[0] in _SUFFIXES else ""
    for suffix in ("hat", "tilde"):
        if not accent and _letter(stem.removesuffix(suffix)) and not _letter(stem):
            stem, accent = stem.removesuffix(suffix), suffix
    if not _letter(stem) and re.fullmatch(r"[A-Z][a-z]|[UW][a-z]{2}", stem):  # Wq, Whh
        stem, labels = stem[0], [stem[1:], *labels]
    base = _letter(stem)
    if not stem or "" in labels or (base is None and labels):
        return Symbol(word(name, unicode))
    base = base or word(stem, unicode)
    subs = [
        label if label.isascii() and label.isdigit() else _label(label, unicode) for label in labels
    ]
    subs += [number] if number and not layered else []
    sup = f"({number})" if number and layered else ""
    return Symbol(rf"\{accent}{{{base}}}" if accent else base, ",".join(subs), sup)


def _label(text: str, unicode: bool) -> str:
    """A part of a name, upright so that it is not taken for an index."""
    letter = _letter(text)
    return letter if letter and letter != text else word(text, unicode)


def given_symbol(markup: str) -> Symbol:
    """The symbol for someone's own markup."""
    base, sub, sup = split_scripts(markup)
    bare = re.sub(r"\{(?:[^{}]|\{[^{}]*\})*\}|\([^()]*\)", "", base)
    if re.search(r"[-+=/*]", bare):
        return Symbol(f"({markup})")
    return Symbol(f"{{{base}}}" if re.search(r"[_^']$", bare) else base, sub, sup)


def check_symbols(spec: Spec) -> dict[str, str]:
    """`spec.symbols`, once each key is a name of the model and each value is mere markup."""
    if not isinstance(spec.symbols, Mapping):
        raise ModelError(f"symbols must be a table of names, got {spec.symbols!r:.80}.")
    if not spec.symbols:
        return {}
    shapes = map(str, (*spec.inputs.values(), *spec.params.values()))
    declared = (*spec.inputs, *spec.params, *spec.constants, *spec.functions)
    text = normal_text(" ".join((spec.equations, *shapes, *declared)))
    names = set(re.findall(r"[^\s\x21-\x2f\x3a-\x40\[\]^]+", text))
    checked = {}
    for key, markup in spec.symbols.items():
        name = normal_text(str(key)).strip()
        inner = name[5:-1] if name.startswith("grad(") and name.endswith(")") else name
        if inner not in names:
            raise UnknownNameError(f"symbols: unknown name {key!r}.{suggestion(inner, names)}")
        checked[name] = check_markup(markup, f"symbols: {name}")
    return checked


class Symbols:
    """The symbols of one model. No two names share one, unless a caller gives them the same."""

    def __init__(
        self,
        system: System | None,
        given: Mapping[str, str] | None = None,
        unicode: bool = False,
        scope: Scope | None = None,
    ) -> None:
        self.system, self.unicode = system, unicode
        self.scope = scope or (system.scope if system else Scope())
        self.given = {**(check_symbols(system.spec) if system else {}), **(given or {})}

    @cached_property
    def table(self) -> dict[str, Symbol]:
        """The symbol of each tensor, constant and size."""
        scope = self.scope
        names = dict.fromkeys((*scope.tensors, *scope.constants, *scope.sizes))
        table = {name: self._own(name) for name in names if name in self.given}
        used = {symbol.whole() for symbol in table.values()}
        for name in (name for name in names if name not in self.given):
            table[name] = next(x for x in self._spellings(name) if x.whole() not in used)
            used.add(table[name].whole())
        bases = {symbol.base for symbol in table.values()}
        for name, tensor in scope.tensors.items():
            symbol, given = table[name], not tensor.per_sample and tensor not in scope.program
            if given and len(tensor.shape) > 1 and re.fullmatch("[A-CU-Z]", symbol.base):
                table[name] = replace(symbol, small=symbol.base.lower() not in bases)
        return table

    def __getitem__(self, name: str) -> Symbol:
        return self.table.get(name) or self._own(name)

    def size(self, name: str) -> Symbol:
        """The symbol of a size, which may share its name with a tensor."""
        return (
            default_symbol(name, self.unicode, False) if name in self.scope.tensors else self[name]
        )

    def index(self, name: str) -> str:
        """The letter of an index."""
        return default_symbol(name, self.unicode, False).whole()

    def function(self, name: str) -> Symbol:
        """The symbol of a function that the model defines or declares."""
        if name in self.given:
            return given_symbol(self.given[name])
        return default_symbol(name, self.unicode)

    def _own(self, name: str) -> Symbol:
        tensor = self.scope.tensors.get(name)
        array = tensor is not None and bool(tensor.shape)
        if name in self.given:
            return replace(given_symbol(self.given[name]), array=array)
        return replace(default_symbol(name, self.unicode, tensor is not None), array=array)

    def _spellings(self, name: str) -> Iterator[Symbol]:
        """The natural symbol, then others in case that one is taken."""
        symbol = self._own(name)
        yield symbol
        for primes in itertools.count():
            yield Symbol(word(name, self.unicode), sup=r"\prime" * primes, array=symbol.array)

    @cached_property
    def bases(self) -> set[str]:
        """The letters in use, in the form in which entries have them."""
        symbols = (*self.table.values(), *map(given_symbol, self.given.values()))
        return {replace(symbol, sub="", sup="", array=True).entry() for symbol in symbols}

    def unused(self, *letters: str) -> str:
        """The first of `letters` that no name prints as."""
        return next((letter for letter in letters if letter not in self.bases), letters[-1])

    @cached_property
    def objective(self) -> str:
        """What `grad` differentiates."""
        loss = self.system.loss if self.system else None
        if loss is None:
            return self.unused(r"\mathcal{L}", r"\mathcal{J}")
        return self[loss.name].entry()

    @cached_property
    def batch_size(self) -> str:
        """The number of samples."""
        return self.unused("N", "M", "B", r"N_{\mathrm{batch}}")

    @cached_property
    def sample(self) -> str:
        """The index of a sample."""
        return self.unused("n", r"\nu", r"\ell")

    @cached_property
    def from_zero(self) -> set[str]:
        """The names whose last axis is printed from 0, as it starts with the bias unit."""
        names: set[str] = set()
        for name, statement in self.system.definitions.items() if self.system else ():
            for node in s.walk(statement.sides[1]):
                match node:
                    case s.Call("with_bias") if node is statement.sides[1]:
                        names.add(name)
                    case s.Binary("@", s.Name(matrix), s.Call("with_bias")):
                        names.add(matrix)
                    case s.Binary("@", s.Name(matrix), s.Name(vector)) if vector in names:
                        names.add(matrix)
        return names
