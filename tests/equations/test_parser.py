import pytest

from symnn import LimitError, ParseError
from symnn.equations.parser import parse, parse_expression
from symnn.equations.text import statement_text, to_text


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("u^2+1", "(u**2) + 1"),
        ("-u**2", "-(u**2)"),
        ("2**-u**2", "2**(-(u**2))"),
        ("a / b * c", "(a / b) * c"),
        ("a * b @ c", "(a * b) @ c"),
        ("W.T @ x[t - 1].T", "(W.T) @ ((x[t - 1]).T)"),
        ("0 < u <= 1", "(0 < u) * (u <= 1)"),
        ("1_000 + 1e-3 + .5", "1000 + 0.001 + 0.5"),
        ("ｘ − １", "x - 1"),
        ("e\u0301 + θ + 重み", "\u00e9 + θ + 重み"),
        ("f(a,\n  b,)  # two lines", "f(a, b)"),
    ],
)
def test_reading(typed, meant):
    assert parse_expression(typed) == parse_expression(meant)


@pytest.mark.parametrize(
    "text",
    [
        "a - (b - c)",
        "a / (b * c)",
        "(a + b) * -c",
        "(-a)**2",
        "(a**b)**c",
        "(a * b) @ c / d",
        "(W @ x).T[1:, ::2]",
        "sum(x[k], k < 3) + lambda * f'(u)",
        "mean(x, axis=(0, -1), keepdims=True) * (u > 0)",
    ],
)
def test_printing_gives_the_text_back(text):
    assert to_text(parse_expression(text)) == text


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_are_counted_whatever_ends_them(end):
    statements = parse(end.join(["\ufeff# note", "", "  a = 1", "b = a \\", " + 1; c = b = 2"]))
    assert [(statement_text(s), s.line) for s in statements] == [
        ("a = 1", 3),
        ("b = a + 1", 4),
        ("c = b = 2", 5),
    ]


@pytest.mark.parametrize(
    ("text", "line", "column", "words"),
    [
        ("a = 1\nb = 2x", 2, 6, "product with"),
        ("y = W^T @ x", 1, 6, ".T"),
        ("y = (a + b", 1, 5, "never closed"),
        ("y = np.exp(u)", 1, 8, "plain names"),
        ("y = \\frac{a}{b}", 1, 5, "LaTeX"),
        ("y = __import__('os')", 1, 16, "unexpected character"),
        ("y = a +", 1, 8, "end of the line"),
        ("y = W' @ x", 1, 5, "transpose"),
    ],
)
def test_errors_have_a_place(text, line, column, words):
    with pytest.raises(ParseError, match=words) as caught:
        parse(text)
    assert (caught.value.line, caught.value.column) == (line, column)


@pytest.mark.parametrize(
    "text",
    [
        "(" * 5000 + "x" + ")" * 5000,
        "-" * 5000 + "x",
        "x" + "**x" * 3000,
        "x" + " * x" * 3000,
        "x" + ".T" * 3000,
        "x" + " + x" * 20000,
        "1e999999999",
        "9" * 5000,
        "x" * 2_000_000,
    ],
    ids=range(9),
)
def test_limits(text):
    with pytest.raises(LimitError):
        parse(text)
