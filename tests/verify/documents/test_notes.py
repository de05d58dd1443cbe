"""Notes in several authors' styles. A comment marks each line that is wrong or left unchecked."""

import re
from pathlib import Path

import pytest

import symnn
from symnn.verify.documents import check_file

NOTES = sorted(p for p in (Path(__file__).parent / "notes").iterdir() if p.suffix != ".toml")


def marked(text, word):
    lines = enumerate(text.split("\n"), 1)
    return {number for number, line in lines if re.search(rf"(%|<!--) {word}\b", line)}


@pytest.mark.parametrize("path", NOTES, ids=lambda path: path.name)
def test_every_equation_is_read_and_only_planted_errors_are_wrong(path):
    model, text = symnn.load(path.with_suffix(".toml")), path.read_text(encoding="utf-8")
    findings = check_file(model.system, text, path.suffix).findings
    wrong = [finding for finding in findings if finding.verdict == "wrong"]
    unchecked = {
        finding.line
        for finding in findings
        if finding.verdict in ("not checked", "undecided") and finding.cause != "definition"
    }
    assert {finding.line for finding in wrong} == marked(text, "wrong")
    assert unchecked == marked(text, "unchecked")
    assert not any(finding.cause == "unreadable" for finding in findings)

    lines = text.split("\n")
    written = (number for number, line in enumerate(lines, 1) if re.search(r"&=|\$\$.+=", line))
    assert set(written) <= {finding.line for finding in findings}
    assert all(finding.mistake for finding in wrong)


@pytest.mark.parametrize(
    ("written", "mistake"),
    [
        (r"\delta^{(l)} = (W^{(l)})^T \delta^{(l+1)} \odot f'(z^{(l)})", "wrong variable"),
        (r"\frac{\partial E}{\partial W^{[2]}} = a^{[1]} (\delta^{[2]})^T", "transpose"),
        (r"\delta_3 = y - a_3", "sign"),
        (r"\delta_j^{(1)} = \sum_k w_{kj}^{(2)} \delta_k^{(2)}", "missing term"),
    ],
)
def test_the_repair_is_latex_that_passes(written, mistake):
    model = symnn.mlp([3, 4, 4, 2], activation="tanh", task="multiclass")
    (finding,) = check_file(model.system, f"${written}$", ".md").findings
    assert finding.mistake == mistake
    assert finding.correct.startswith(written.partition(" = ")[0])
    assert model.check(finding.correct, syntax="latex").ok
