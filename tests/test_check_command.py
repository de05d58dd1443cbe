import json

import pytest

from symnn.cli import main

RIGHT, WRONG = r"$\nabla_b E = a - y$", r"$\nabla_b E = y - a$"


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.toml").write_text('[mlp]\nsizes = [3, 2]\ntask = "multiclass"\n')

    def run(name, text, *options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        status = main(["check", "model.toml", name, *options])
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("name", "text", "status", "expected"),
    [
        ("a.txt", "g = a1 - y\ngrad(b1) = g", 0, "1 right, 0 wrong, 0 not checked"),
        ("a.txt", "# sign\ngrad(b1) = y - a1", 1, "a.txt:2: wrong (sign)"),
        ("a.txt", "db = a1 - y", 3, "a.txt:1: undecided"),
        ("a.txt", "grad(b1) = a1 -", 2, "a.txt: line 1"),
        ("a.txt", "", 3, "no equation found"),
        ("a.TEX", RIGHT + " $E = mc^2$", 0, "1 right, 0 wrong, 1 not checked"),
        ("a.md", f"{RIGHT}\n{WRONG}", 1, r"correct: \nabla_b E = \mathbf{a}^{(1)} - \mathbf{y}"),
        ("a.md", RIGHT + r" $\nabla_b E = \xi$", 3, "not checked (unreadable)"),
        ("a.rst", ":math:`E = mc^2`", 3, "0 right, 0 wrong, 1 not checked"),
        ("a.tex", r"\def\a{\a} $\a$", 2, "a.tex: line 1: the macro"),
        ("a.pdf", "", 2, ".txt, .tex, .md, .rst, .ipynb"),
    ],
)
def test_status_and_report(check, name, text, status, expected):
    actual, output = check(name, text)
    assert actual == status and expected in output


def test_json(check):
    notebook = {"cells": [{"cell_type": "markdown", "source": [RIGHT + "\n", WRONG]}]}
    status, output = check("a.ipynb", json.dumps(notebook), "--json")
    report = json.loads(output)
    assert status == 1 and report["summary"] == {"right": 1, "wrong": 1, "not_checked": 0}
    last = report["equations"][1]
    assert (last["file"], last["cell"], last["cell_line"], last["mistake"]) == (
        "a.ipynb",
        1,
        2,
        "sign",
    )
