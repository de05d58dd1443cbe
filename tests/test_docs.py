"""Runs the manual: each page's Python blocks in one namespace, and its `symnn` commands."""

import re
import shlex
import shutil

import pytest

from symnn.cli import main
from tests.support import ROOT, need_module, need_program

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(
    r"(?:^|&& )(?:\.venv/bin/)?symnn ([^#>\n]*)(?:.*exit status (\d))?", re.MULTILINE
)
RUNNABLE = [page for page in PAGES if BLOCK.search(page.read_text(encoding="utf-8"))]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    return tmp_path


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_examples_run(page, folder):
    namespace = {"__name__": "__main__"}
    for language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if ".pdf" in code:
            need_program("latexmk")
        if language == "python":
            exec(compile(code, str(page), "exec"), namespace)
            continue
        for arguments, status in COMMAND.findall(code.replace("\\\n", "")):
            assert main(shlex.split(arguments)) == int(status or 0), arguments


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_notebook_runs(folder):
    notebook = need_module("nbformat").read(folder / "docs" / "tour.ipynb", as_version=4)
    need_module("nbclient").NotebookClient(notebook, kernel_name="python3", timeout=600).execute()
    shown = [out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", [])]
    assert any("text/latex" in data or "text/markdown" in data for data in shown)
