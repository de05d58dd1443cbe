"""Sets a document in one format, through the templates."""

import base64
import html
import re
import unicodedata
from collections.abc import Callable
from functools import partial

from jinja2 import Environment, TemplateError, TemplateSyntaxError

from ..equations.errors import ArgumentError
from . import escaping
from .document import Document, Figure, Math, Text
from .fonts import Fonts
from .prose import Prose

FORMATS = ("tex", "md", "rst", "html")
# reStructuredText needs an escaped space around a formula only where a letter touches it.
_NEEDLESS_JOINT = re.compile(r"(?<!\S)\\ (?=:math:)|(?<=`)\\ (?![^\s.,:;)])")


class _Setter:
    """What the templates call `text`: it turns a sentence into markup."""

    def __init__(self, format: str, templates: Environment, fonts: Fonts) -> None:
        self._templates = templates
        self._macros = templates.get_template(f"writeup/blocks.{format}.j2").module
        escapes: dict[str, Callable[[str], str]] = {
            "tex": partial(escaping.tex, charset=fonts.charset),
            "md": escaping.markdown,
            "rst": escaping.rst,
            "html": html.escape,
        }
        self._format, self._escape = format, escapes[format]
        self._math = self.mathml if format == "html" else partial(self._macro, "math")

    def _macro(self, name: str, *arguments: object) -> str:
        if not hasattr(self._macros, name):
            raise TemplateError(f"the blocks template has no macro {name!r}")
        return str(getattr(self._macros, name)(*arguments))

    def __call__(self, text: Text) -> str:
        markup = "".join(
            self._math(part.latex)
            if isinstance(part, Math)
            else self._escape(escaping.one_line(part))
            for part in text
        )
        return _NEEDLESS_JOINT.sub("", markup) if self._format == "rst" else markup

    def columns(self, markup: str) -> int:
        """How many columns of a text editor it takes."""
        return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in markup)

    def note(self, text: Text) -> str:
        """A sentence as text inside a formula."""
        return "".join(
            rf"\({part.latex}\)" if isinstance(part, Math) else escaping.math_text(part)
            for part in text
        )

    def mathml(self, latex: str, display: bool = False) -> str:
        """A formula as MathML."""
        from .mathml import mathml

        return mathml(latex, display)

    def svg(self, figure: Figure) -> str:
        """A figure as SVG."""
        template = self._templates.get_template("writeup/figure.svg.j2")
        return template.render(figure=figure, mathml=self.mathml)

    def image(self, figure: Figure) -> str:
        """A figure as a data URL."""
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg(figure).encode()).decode()


def formatted(
    document: Document,
    format: str,
    fragment: bool,
    templates: Environment,
    prose: Prose,
    fonts: Fonts,
) -> str:
    """The text of `document`. A fragment lacks the title and all that surrounds the body."""
    try:
        text = _Setter(format, templates, fonts)
        page = templates.get_template(
            f"writeup/{'fragment' if fragment else 'document'}.{format}.j2"
        )
        return page.render(
            text=text,
            title=text(document.title),
            blocks=[text._macro(type(b).__name__.lower(), b, text) for b in document.blocks],
            language=html.escape(prose.language),
            engine=fonts.engine,
            preamble=fonts.preamble,
        )
    except TemplateSyntaxError as error:
        raise ArgumentError(f"{error.filename}, line {error.lineno}: {error.message}") from None
    except (TemplateError, UnicodeDecodeError) as error:
        raise ArgumentError(f"a {format} template cannot be used: {error}") from None
