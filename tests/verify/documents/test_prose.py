"""Conditions that a document gives in its words."""

import pytest

import symnn
from symnn.verify.documents import check_file

BINARY = symnn.mlp([2, 3, 1], task="binary")
SOFTMAX = symnn.mlp([2, 3], task="multiclass")
OFF_DIAGONAL = r"\frac{\partial a_i}{\partial z_j} = -a_i a_j"


@pytest.mark.parametrize(
    ("model", "suffix", "text", "expected"),
    [
        (BINARY, ".md", r"If y = 1, then $$E = -\log \hat y$$", "right"),
        (BINARY, ".md", r"If $y = 1$, then $\delta^{(2)} = \hat y - 1$.", "right"),
        (BINARY, ".md", r"If $y = 0$, then $\delta^{(2)} = \hat y - 1$.", "wrong"),
        (BINARY, ".md", r"Then $E = -\log \hat y$.", "wrong"),
        (BINARY, ".md", r"For a positive example, $E = -\log \hat y$.", "unreadable"),
        (BINARY, ".md", r"For a positive example, $E = \log \hat y$.", "wrong"),
        (BINARY, ".tex", r"We have $f(u) = u$ for u > 0.", "right"),
        (BINARY, ".tex", r"$$E = \log \hat y \quad \text{if } y = 1$$", "wrong"),
        (SOFTMAX, ".tex", rf"When $i \neq j$, it lacks $z_j$, so \[{OFF_DIAGONAL}\]", "right"),
        (SOFTMAX, ".rst", f"If i ≠ j,\n\n.. math:: {OFF_DIAGONAL}", "right"),
        (SOFTMAX, ".tex", rf"If i = j, \[{OFF_DIAGONAL}\]", "wrong"),
        (SOFTMAX, ".tex", rf"Suppose i ≠ j. That is easy. \[{OFF_DIAGONAL}\]", "unreadable"),
        (SOFTMAX, ".md", r"If $y_k = 1$, then $E = -\log a_k$.", "unreadable"),
        (SOFTMAX, ".md", r"Setting this to zero gives $a x^T = y x^T$.", "unrelated"),
    ],
)
def test_an_equation_is_held_to_the_condition_in_its_sentence(model, suffix, text, expected):
    last = check_file(model.system, text, suffix).findings[-1]
    assert ("right" if last.result else last.cause or last.verdict) == expected
