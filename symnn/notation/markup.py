"""The LaTeX that may stand for a name: mathematical markup, and nothing that acts."""

import re
import unicodedata
from collections.abc import Iterator

from ..equations.errors import ModelError

MARKUP_LENGTH = 200

GREEK = frozenset(
    """alpha beta gamma delta epsilon varepsilon zeta eta theta vartheta iota kappa lambda mu nu xi
    pi varpi rho varrho sigma varsigma tau upsilon phi varphi chi psi omega
    Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega""".split()
)
ACCENTS = frozenset(
    "hat bar tilde dot ddot check breve vec widehat widetilde overline underline".split()
)
_SIGNS = frozenset(
    """ell nabla partial infty prime top ast star dagger circ bullet cdot times odot otimes oplus pm
    mid to rightarrow leftarrow parallel perp hbar imath jmath aleph langle rangle lvert rvert lVert
    rVert log exp max min , ; ! | { } _""".split()
)
_FONTS = frozenset("mathbf mathrm mathit mathsf mathtt mathcal mathbb mathfrak boldsymbol".split())
_WORDS = frozenset(("text", "textrm", "operatorname"))
_ARGUMENTS = dict.fromkeys(ACCENTS | _FONTS | {"sqrt"}, 1) | {"frac": 2}
_TOKEN = re.compile(r"\\[A-Za-z]+|\\.|\S", re.DOTALL)
_WORD = re.compile(r"\s*\{(?:[A-Za-z0-9 .,-]|\\_)+\}")


def greek_command(character: str) -> str | None:
    r"""`\theta` for θ; None for a character that LaTeX has no such name for."""
    name = unicodedata.name(unicodedata.normalize("NFKC", character)[0], "")
    found = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", name)
    letter = found[2].lower().replace("lamda", "lambda") if found else ""
    letter = letter.capitalize() if found and found[1] == "CAPITAL" else letter
    return "\\" + letter if letter in GREEK else None


def check_markup(text: object, what: str) -> str:
    """`text` in the commands that every renderer knows, if it is plain mathematical markup."""
    if not isinstance(text, str) or not text.strip() or len(text) > MARKUP_LENGTH:
        raise ModelError(
            rf'{what}: expected LaTeX of 1 to {MARKUP_LENGTH} characters, such as r"\hat{{y}}";'
            f" got {text!r:.80}."
        )
    spelled = "".join(f"{command} " if (command := greek_command(c)) else c for c in text)
    spelled = re.sub(r"\\bm(?![A-Za-z])", r"\\boldsymbol", spelled).strip(" ")
    try:
        if not spelled.isprintable():
            raise ModelError('it holds a control character. Use a raw string, as in r"\\theta".')
        reader = _Reader(spelled)
        list(reader.atoms())
        if reader.next:
            raise ModelError("a '}' closes nothing.")
    except ModelError as error:
        raise ModelError(f"{what}: {text!r} is not mathematical markup: {error}") from None
    return spelled


def split_scripts(markup: str) -> tuple[str, str, str]:
    """The base, subscript and superscript of valid markup. Only its last atom's scripts count."""
    try:
        *_, (end, scripts) = _Reader(markup).atoms()
    except (ModelError, ValueError):  # the program's own markup may use more than a user's
        return markup, "", ""
    return markup[:end].strip(), scripts.get("_", ""), scripts.get("^", "")


class _Reader:
    """Reads markup as TeX would, and refuses all that is not on the lists above."""

    def __init__(self, text: str) -> None:
        self.text, self.position = text, 0

    @property
    def next(self) -> str:
        found = _TOKEN.search(self.text, self.position)
        return found[0] if found else ""

    def take(self) -> str:
        token = self.next
        self.position = self.text.index(token, self.position) + len(token)
        return token

    def atoms(self) -> Iterator[tuple[int, dict[str, str]]]:
        """For each atom up to a closing brace: where its nucleus ends, and its scripts."""
        while self.next not in ("", "}"):
            self.nucleus()
            end, scripts = self.position, dict[str, str]()
            while self.next in ("^", "_", "'"):
                mark = self.take()
                primed = not scripts.get("^", "x").replace(r"\prime ", "") and "_" not in scripts
                if mark.replace("'", "^") in scripts and (mark == "_" or not primed):
                    raise ModelError("a symbol has two subscripts or two superscripts.")
                script = r"\prime " if mark == "'" else self.argument()
                mark = mark.replace("'", "^")
                scripts[mark] = scripts.get(mark, "") + script
            yield end, {mark: script.strip() for mark, script in scripts.items()}

    def argument(self) -> str:
        start, token = self.position, self.next
        if token[1:] in _ARGUMENTS.keys() - _FONTS or token in (r"\boldsymbol", r"\operatorname"):
            raise ModelError(f"put {token}{{...}} in braces.")
        self.nucleus()
        text = self.text[start : self.position].strip()
        return text[1:-1] if token == "{" else text

    def nucleus(self) -> None:
        token = self.take()
        name = token[1:] if token.startswith("\\") else ""
        if token == "{":
            list(self.atoms())
            if self.take() != "}":
                raise ModelError("a '{' is never closed.")
        elif name in _WORDS:
            word = _WORD.match(self.text, self.position)
            if not word:
                raise ModelError(f"{token} takes plain letters and digits in braces.")
            self.position = word.end()
        elif name in _ARGUMENTS:
            if name == "sqrt" and self.next == "[":
                raise ModelError(r"\sqrt takes no option here.")
            for _ in range(_ARGUMENTS[name]):
                self.argument()
        elif token in ("", "}", "^", "_", "'"):
            raise ModelError(f"expected a letter before {repr(token) if token else 'the end'}.")
        elif name not in GREEK | _SIGNS and not re.fullmatch(r"[A-Za-z0-9+\-*/=()\[\]|,.]", token):
            raise ModelError(
                f"{token} is not allowed. Use letters, Greek letters, fonts, accents and scripts."
            )
