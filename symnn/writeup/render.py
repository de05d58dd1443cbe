"""A derivation as a document."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from unicodedata import normalize

from ..calculus.derivation import Derivation
from ..equations.errors import ArgumentError, choose, suggestion
from ..equations.templates import environment
from .chapter import chapter
from .document import Block, Document
from .fonts import fonts_for
from .formats import FORMATS, formatted
from .layers import folded
from .prose import Prose
from .typesetter import Typesetter

# Line widths in ems: the whole document's, and that of LaTeX's standard classes.
_PAGE, _FRAGMENT = 39.0, 32.0
_OPTIONS = ("detail", "fragment", "figures", "title", "templates", "example")


def render(
    derivation: Derivation,
    format: str = "tex",
    language: str = "en",
    *,
    detail: str = "steps",
    fragment: bool = False,
    figures: bool = True,
    title: str | None = None,
    templates: str | os.PathLike[str] | None = None,
    example: Mapping[str, Any] | None = None,
    **unknown: Any,
) -> str:
    """The write-up's text. The manual's page on write-ups describes the options."""
    for name in unknown:
        mend = suggestion(name, _OPTIONS) or f" The options are {', '.join(_OPTIONS)}."
        raise ArgumentError(f"a write-up has no option {name!r}.{mend}")
    if isinstance(format, str) and format.lower() == "pdf":
        raise ArgumentError("a PDF is no text: model.pdf() gives its bytes.")
    format = choose("format", format, FORMATS)
    with_steps = choose("detail", detail, ("steps", "results")) == "steps"
    spec = derivation.system.spec
    title = spec.title if title is None else title
    if title is not None and not isinstance(title, str):
        raise ArgumentError(f"title must be a string, got {title!r:.80}.")
    loader = environment(_folder(templates))
    say = Prose(language, loader, environment())
    scope = derivation.system.scope
    names = "".join((*scope.tensors, *scope.sizes, *scope.constants, *scope.functions))
    # A fragment has no preamble, so it cannot ask for fonts.
    fonts = fonts_for(say, "" if fragment else normalize("NFC", f"{title} {names}"))
    unicode = format != "tex" or (fonts.charset != "ascii" and fonts.cover(names))
    page = Typesetter(derivation, say, _FRAGMENT if fragment else _PAGE, unicode)
    blocks = chapter(
        page, with_steps, figures, (spec.example or None) if example is None else example
    )
    default = (
        say("title.network", task=say(f"task.{spec.mlp['task']}"))
        if spec.mlp
        else say("title.model")
    )
    document = Document((title.strip(),) if title and title.strip() else default, tuple(blocks))
    return formatted(document, format, fragment, loader, say, fonts)


def notebook_page(derivation: Derivation) -> Typesetter:
    """A typesetter for what Jupyter displays."""
    return Typesetter(derivation, Prose("en", environment(), environment()), _PAGE, unicode=True)


def markdown(page: Typesetter, blocks: list[Block]) -> str:
    """Some blocks alone, as Markdown."""
    document, fonts = Document((), tuple(blocks)), fonts_for(page.say, "")
    return formatted(document, "md", True, environment(), page.say, fonts).strip()


def model_markdown(derivation: Derivation) -> str:
    """A model's equations as its author wrote them."""
    page = notebook_page(derivation)
    return markdown(page, [page.display(folded(list(map(page.written, page.system.statements))))])


def _folder(templates: object) -> Path | None:
    if templates is None:
        return None
    if not isinstance(templates, str | os.PathLike) or not Path(templates).is_dir():
        raise ArgumentError(f"templates must be a folder, but {str(templates)!r:.200} is none.")
    folder = Path(templates).resolve()
    if not (folder / "writeup").is_dir():
        raise ArgumentError(
            f"templates: {templates} has no folder 'writeup'. Lay it out like symnn's own"
            " templates, as in writeup/document.tex.j2."
        )
    return folder
