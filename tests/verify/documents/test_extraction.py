import json

import pytest

from symnn.equations.errors import LimitError, ParseError
from symnn.notation.reader.tokens import source_text
from symnn.verify.documents.extraction import formulas_in


def found(text, suffix):
    return [(tokens[0].line, source_text(tokens)) for tokens in formulas_in(text, suffix).found]


@pytest.mark.parametrize(
    ("suffix", "text", "expected"),
    [
        (
            ".tex",
            "a \\$5 $x$\n% $no$\n\\[y\\] \\(z\\)\n$$w$$",
            [(1, "x"), (3, "y"), (3, "z"), (4, "w")],
        ),
        (".tex", "\\begin{verbatim}\n$no$\n\\end{verbatim}\n\\verb|$| $x$", [(4, "x")]),
        (".tex", "\\iffalse\n$no$\n\\fi\n\\begin{align*}\nx\\end{align*}", [(5, "x")]),
        (".tex", "\\url{a%20b} $x$\n\\end{document}\n$no$", [(1, "x")]),
        (".tex", "$a \\text{ if $b$}$", [(1, "a \\text{ if $b$}")]),
        (".tex", "$open\n\n$x$", [(1, "open"), (3, "x")]),
        (".md", "$5 or $6\n\n`$no$` <!-- $no$ -->\n$x$", [(4, "x")]),
        (".md", "$5 and $10 each\n$x$ $2y$", [(2, "x"), (2, "2y")]),
        (".md", "~~~\n$no$\n~~~\n```math\nx\n```\n$`y`$", [(5, "x"), (7, "y")]),
        (".md", "```{math}\n:label: one\nx\n```\n```{note}\n$y$\n```", [(3, "x"), (6, "y")]),
        (".md", "> $$\n> x\n> > y\n> $$", [(2, "x y")]),
        (".rst", "Code::\n\n   :math:`no`\n\n:math:`x`\n\n.. math:: y", [(5, "x"), (7, "y")]),
        (".rst", ".. math::\n\t:label: one\n\n\tx\n\n``:math:`no` ``", [(4, "x")]),
    ],
)
def test_formulas_and_their_lines(suffix, text, expected):
    assert found(text, suffix) == expected


def test_a_notebook_gives_the_line_in_the_file_and_in_the_cell():
    cells = [
        {"cell_type": "code", "source": ["cost = '$no$'"]},
        {"cell_type": "markdown", "source": ["Left open: $$\n"]},
        {"cell_type": "markdown", "source": ["# Title\n", "\n", "$x$"]},
        {"cell_type": "code", "source": "%%latex\n$$y$$"},
    ]
    text = json.dumps({"cells": cells}, indent=1)
    lines = text.split("\n")
    formulas = formulas_in(text, ".ipynb")
    places = [formulas.places[tokens[0].line] for tokens in formulas.found]
    assert [place[1:] for place in places] == [(3, 3), (4, 2)]
    assert "$x$" in lines[places[0][0] - 1] and "$$y$$" in lines[places[1][0] - 1]


@pytest.mark.parametrize("text", ["", "{", "[]", '{"cells": [1]}', '{"cells": [{"source": 1}]}'])
def test_a_broken_notebook_is_refused(text):
    with pytest.raises(ParseError, match="notebook"):
        formulas_in(text, ".ipynb")


def test_a_huge_file_is_refused():
    with pytest.raises(LimitError, match="1,000,000"):
        formulas_in("x" * 1_000_001, ".tex")
