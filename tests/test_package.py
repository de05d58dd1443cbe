"""symnn works away from its checkout, installed from a wheel or from a git URL."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, need_module, need_program


def run(*command, **keywords):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **keywords)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_derives(origin, tmp_path):
    need_module("hatchling")
    source, site = tmp_path / "source", tmp_path / "site"
    for name in ("symnn", "templates"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    pip = [sys.executable, "-m", "pip"]
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    if origin == "wheel":
        run(*pip, "wheel", *offline, "-w", tmp_path, source)
        (package,) = tmp_path.glob("*.whl")
    else:
        git = [need_program("git"), "-C", source, "-c", "user.name=t", "-c", "user.email=t@t.test"]
        for step in (["init"], ["add", "."], ["commit", "-m", "all"]):
            run(*git, *step)
        package = f"git+{source.as_uri()}"
    run(*pip, "install", *offline, "--target", site, package)
    shutil.rmtree(source)

    away = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site)}}
    assert str(site) in run(sys.executable, "-c", "import symnn; print(symnn.__file__)", **away)
    assert (site / "symnn" / "py.typed").exists()
    command = [sys.executable, site / "bin" / "symnn"]
    run(*command, "derive", "layer_norm", "-o", "a.html", "-o", "a.tex", "-o", "a.py", **away)
    assert "def grad" in (tmp_path / "a.py").read_text()
    run(*command, "catalogue", "dense", "-o", "dense.toml", **away)
    (tmp_path / "notes.md").write_text(r"$$y = W x + b$$")
    run(*command, "check", "dense.toml", "notes.md", **away)
