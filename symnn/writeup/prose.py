"""The sentences of a write-up, which `templates/writeup/prose/` holds in one file a language."""

import re
import tomllib
from collections.abc import Iterable
from functools import lru_cache

from jinja2 import Environment

from ..equations.errors import ArgumentError, choose
from .document import Math, Text

_FOLDER = "writeup/prose/"
_SLOT = re.compile(r"\{(\w+)\}")
Filling = str | int | Math | Text


class Prose:
    """One language's sentences. Those that a user's file leaves out are the built-in ones."""

    def __init__(self, language: str, templates: Environment, built_in: Environment) -> None:
        names = templates.list_templates(["toml"])
        known = [name[len(_FOLDER) : -len(".toml")] for name in names if name.startswith(_FOLDER)]
        self.language = choose("language", language, known)
        own = f"{_FOLDER}{self.language}.toml"
        base = own if own in built_in.list_templates(["toml"]) else f"{_FOLDER}en.toml"
        self.sentences = _read(built_in, base) | _read(templates, own)

    def __call__(self, key: str, **fillings: Filling) -> Text:
        """The sentence under `key`, with each `{slot}` filled."""
        text: list[str | Math] = []
        for place, part in enumerate(_SLOT.split(self.sentences[key])):
            if place % 2 and part not in fillings:
                slots = ", ".join(f"{{{name}}}" for name in fillings) or "none"
                raise ArgumentError(
                    f"{_FOLDER}{self.language}.toml: {key} has no slot {{{part}}}; it has {slots}."
                )
            filling = fillings[part] if place % 2 else part
            if isinstance(filling, tuple):
                text += filling
            else:
                text.append(filling if isinstance(filling, Math) else str(filling))
        return tuple(part for part in text if part != "")

    def __contains__(self, key: str) -> bool:
        return key in self.sentences

    def listed(self, items: Iterable[Filling]) -> Text:
        """`a, b and c`."""
        first, *others = items
        text = self("list.one", item=first)
        for place, item in enumerate(others, 1):
            text += self("list.last" if place == len(others) else "list.next", item=item)
        return text

    def joined(self, sentences: Iterable[Text]) -> Text:
        """Sentences as one paragraph."""
        gap = self("language.sentence_gap")
        return tuple(part for text in sentences if text for part in gap + text)[len(gap) :]


def _read(templates: Environment, name: str) -> dict[str, str]:
    assert templates.loader is not None
    try:
        return _sentences(templates.loader.get_source(templates, name)[0])
    except ValueError as error:
        raise ArgumentError(f"{name}: {error}") from None


@lru_cache(maxsize=8)
def _sentences(source: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for section, table in tomllib.loads(source).items():
        if not isinstance(table, dict) or not all(isinstance(x, str) for x in table.values()):
            raise ValueError(f"expected [{section}] to be a table of strings.")
        found |= {f"{section}.{key}": sentence for key, sentence in table.items()}
    return found
