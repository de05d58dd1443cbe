import runpy
import subprocess
import sys

import numpy as np
import pytest

from symnn.cli import main

MODEL = '''equations = """
z = W @ x + b
p = softmax(z)
E = -sum(y * log(p))
"""
output = "p"
loss = "E"
inputs = { x = "I", y = "K" }
params = { W = "K I", b = "K" }
'''


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.toml").write_text(MODEL)
    return tmp_path


def test_latex_goes_to_standard_output(capsys):
    assert main(["derive", "--mlp", "4, 3,2", "--task", "MultiClass", "--activation", "tanh"]) == 0
    out = capsys.readouterr().out
    assert out.rstrip().endswith(r"\end{document}")
    assert r"\tanh" in out


def test_each_suffix_gets_its_format(folder):
    names = ["a.tex", "a.HTML", "a.md", "a.rst", "a.py"]
    assert main(["derive", "model.toml", *(part for n in names for part in ("-o", n))]) == 0
    assert sorted(path.name for path in folder.iterdir()) == sorted([*names, "model.toml"])
    assert "<math" in (folder / "a.HTML").read_text()
    assert ".. math::" in (folder / "a.rst").read_text()
    params = {"W": np.zeros((2, 3)), "b": np.log([1, 3])}
    np.testing.assert_allclose(runpy.run_path("a.py")["forward"](params, np.ones(3)), [0.25, 0.75])


def test_a_catalogue_entry_derives_by_name_and_from_its_copy(capsys):
    assert main(["catalogue"]) == 0
    assert "layer_norm" in capsys.readouterr().out
    assert main(["catalogue", "conv1d", "--set", "stride=2", "-o", "copy.toml"]) == 0
    assert main(["derive", "copy.toml"]) == 0
    from_copy = capsys.readouterr().out
    assert main(["derive", "conv1d", "--set", "stride=2"]) == 0
    assert capsys.readouterr().out == from_copy


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["missing.toml"], "cannot read"),
        ([], "give one model"),
        (["model.toml", "--mlp", "2,1"], "give one model"),
        (["model.toml", "--task", "binary"], "goes with --mlp"),
        (["model.toml", "-o", "notes.docx"], "ends in"),
        (["model.toml", "-o", "nowhere/notes.md"], "cannot write"),
        (["model.toml", "--language", "xx"], "language"),
        (["--mlp", "2,0"], "size"),
        (["layer_nrm"], "layer_norm"),
    ],
)
def test_bad_input_is_named_and_leaves_files_whole(arguments, words, folder, capsys):
    (folder / "old.tex").write_text("old")
    assert main(["derive", "-o", "old.tex", *arguments]) == 2
    assert words in capsys.readouterr().err
    assert (folder / "old.tex").read_text() == "old"
    assert sorted(path.name for path in folder.iterdir()) == ["model.toml", "old.tex"]


def test_a_file_from_another_editor_reads_the_same(folder, capsys):
    (folder / "saved.toml").write_bytes(MODEL.replace("\n", "\r\n").encode("utf-8-sig"))
    main(["derive", "model.toml"])
    clean = capsys.readouterr().out
    main(["derive", "saved.toml"])
    assert capsys.readouterr().out == clean


@pytest.mark.parametrize("command", [[], ["derive"], ["check"], ["catalogue"]])
def test_help_has_examples(command, capsys):
    with pytest.raises(SystemExit):
        main([*command, "--help"])
    assert "example" in capsys.readouterr().out


def test_importing_loads_no_framework():
    heavy = "{'torch', 'jax', 'numba', 'sklearn', 'matplotlib', 'scipy'}"
    code = f"import sys, symnn, symnn.cli; print({heavy} & set(sys.modules))"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.strip() == "set()", result.stderr
