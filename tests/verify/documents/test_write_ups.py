"""Reads back what symnn prints: every equation of a write-up is checked against its model."""

import pytest

import symnn
from symnn import catalogue
from symnn.verify.documents import check_file

TASKS = ("regression", "binary", "multiclass", "multilabel", "ordinal", "implicit")
NOTATIONS = ("standard", "theta", "units")
FORMATS = ("tex", "md", "rst")


def assert_read_back(model, format):
    findings = check_file(model.system, model.writeup(format), f".{format}").findings
    claims = [finding for finding in findings if finding.cause != "definition"]
    assert len(claims) > 3
    assert [(f.line, f.equation, f.message) for f in claims if not f.result] == []


@pytest.mark.parametrize("notation", NOTATIONS)
@pytest.mark.parametrize("task", TASKS)
def test_networks(task, notation):
    turn = TASKS.index(task) + NOTATIONS.index(notation)
    options = {"reduction": "mean", "l2": 0.5} if turn % 2 else {}
    model = symnn.mlp(
        [2, 4, 5, 1 if task == "binary" else 3], task=task, notation=notation, **options
    )
    assert_read_back(model, FORMATS[turn % 3])


@pytest.mark.parametrize("name", catalogue.summaries())
def test_catalogue(name):
    assert_read_back(catalogue.get(name), "tex")
