import runpy

import pytest

from tests.support import ROOT, need_module

BARS = {
    "regression": lambda found: found["error"] < 0.05,
    "binary": lambda found: found["predicted"].tolist() == [1, 0, 0, 1],
    "multiclass": lambda found: found["accuracy"] >= 0.96,
    "multilabel": lambda found: found["accuracy"] >= 0.95,
    "ordinal": lambda found: found["error"] < 0.1,
    "implicit": lambda found: found["psnr"] >= 30,
}


@pytest.mark.parametrize("task", BARS)
def test_example_learns(task, capsys):
    need_module("sklearn")
    found = runpy.run_path(str(ROOT / f"docs/examples/{task}.py"))
    assert BARS[task](found), capsys.readouterr().out
