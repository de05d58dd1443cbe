import pytest

from symnn.equations.errors import LimitError
from symnn.notation.reader.macros import Macros
from symnn.notation.reader.tokens import tokenize


def expanded(text):
    return "".join(token.text for token in Macros().expand(tokenize(text)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"\newcommand{\f}[2]{#2/#1} \f a{bc}", "bc/a"),
        (r"\newcommand\f[2][E]{#1-#2} \f{a} \f[L]b", "E-aL-b"),
        (r"\def\f#1{(#1)} \f{\f x}", "((x))"),
        (r"\newcommand{\a}{1} \providecommand{\a}{2} \a \renewcommand{\a}{3} \a", "13"),
        (r"\let\old\vec \renewcommand{\vec}[1]{\old{#1}!} \vec x", r"\vec{x}!"),
        (r"\DeclareMathOperator*{\tr}{tr} \tr", r"\operatorname{tr}"),
        (r"\DeclarePairedDelimiter{\p}{(}{)} \p*{x}", r"\left(x\right)"),
        (r"\input{secret} \write18{ls}", r"\input{secret}\write18{ls}"),
    ],
)
def test_expansion(text, expected):
    assert expanded(text) == expected


def test_a_macro_is_on_the_line_of_its_use():
    assert [token.line for token in Macros().expand(tokenize("\\def\\a{x}\n\\a"))] == [2]


@pytest.mark.parametrize(
    "text",
    [
        r"\def\a{\a} \a",
        r"\def\a#1{\a{#1#1}} \a x",
        r"\def\a{xxxxxxxxxx} \def\b{\a\a\a\a\a\a\a\a\a\a} \def\c{\b\b\b\b\b\b\b\b\b\b}"
        r"\def\d{\c\c\c\c\c\c\c\c\c\c} \d\d",
    ],
)
def test_runaway_macros_are_refused(text):
    with pytest.raises(LimitError, match="expands too far"):
        expanded(text)
