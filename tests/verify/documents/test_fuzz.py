"""Damaged formulas give a verdict or a SymnnError, and never any other exception."""

import contextlib
import random
from pathlib import Path

import pytest

import symnn
from symnn.notation.reader.tokens import tokenize
from symnn.verify.documents import check_file
from symnn.verify.documents.extraction import formulas_in

NOTES = sorted(p for p in (Path(__file__).parent / "notes").iterdir() if p.suffix != ".toml")
ODD = r"""{ } ( ) ^ _ ' | \| & \\ = , . : 0 99 -1 \sum \prod \frac \partial \nabla \left \right
    \begin{cases} \end{cases} \begin{bmatrix} \end{bmatrix} \text \hat \mathbf \log \max \infty
    \over \def \sqrt \delta l L T e I / < é 数 # $ \in \dots \operatorname{pad} \softmax""".split()


def damaged(tokens, rng):
    parts = [token.text for token in tokens]
    for _ in range(rng.randint(1, 3)):
        place = rng.randrange(len(parts) + 1)
        new = rng.choice([[], [rng.choice(ODD)], [rng.choice(parts or ODD)]])
        parts[place : place + rng.randint(0, 1)] = new
    return " ".join(parts)


def rows(path):
    for tokens in formulas_in(path.read_text(encoding="utf-8"), path.suffix).found:
        for line in sorted({token.line for token in tokens}):
            yield [token for token in tokens if token.line == line]


@pytest.mark.parametrize("path", NOTES, ids=lambda path: path.name)
def test_damaged_formulas(path, rounds=12, seed=0):
    rng, model = random.Random(seed), symnn.load(path.with_suffix(".toml"))
    for row in rng.choices(list(rows(path)), k=rounds):
        with contextlib.suppress(symnn.SymnnError):
            result = model.check(damaged(row, rng), syntax="latex")
            assert result.verdict in ("proved", "agrees", "wrong", "undecided")


@pytest.mark.parametrize("suffix", [".tex", ".md", ".rst"])
def test_noise(suffix):
    rng, model = random.Random(1), symnn.mlp([2, 2])
    marks = [*ODD, *"z W x = $$ ``` \\[ \\] :math:` `".split(), "\n", "\n\n", ".. math::"]
    for _ in range(25):
        with contextlib.suppress(symnn.SymnnError):
            text = damaged(list(tokenize("$z = W x$")), rng) + " ".join(rng.choices(marks, k=25))
            findings = check_file(model.system, text, suffix).findings
            assert all(1 <= finding.line <= text.count("\n") + 1 for finding in findings)


@pytest.mark.parametrize(
    "formula",
    [
        "{" * 5000,
        "x^{" * 3000,
        r"\hat" * 3000,
        "9^{9^{9^9}}",
        "x" * 1900,
        "1" * 5000,
        r"\log" * 900 + " x",
    ],
    ids=lambda formula: formula[:9],
)
def test_formulas_past_the_limits(formula):
    with contextlib.suppress(symnn.SymnnError):
        assert not symnn.mlp([2, 2]).check(f"z = {formula}", syntax="latex").ok
