"""Builds a write-up's PDF with latexmk."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..equations.errors import ArgumentError, MissingDependencyError
from .render import render

if TYPE_CHECKING:
    from ..calculus.derivation import Derivation

_SECONDS = 600
_INSTALL = (
    "Install TeX Live or MiKTeX; on Debian or Ubuntu: apt install latexmk"
    " texlive-latex-recommended texlive-pictures, and for Japanese text also texlive-luatex"
    " texlive-lang-japanese. An .html write-up needs no TeX."
)


def render_pdf(derivation: "Derivation", language: str = "en", **options: Any) -> bytes:
    """The write-up as a PDF. `options` are those of `render`; a PDF is never a fragment."""
    options["fragment"] = False
    return build(render(derivation, "tex", language, **options))[0]


def build(source: str) -> tuple[bytes, str]:
    """The PDF of a LaTeX document, and TeX's log. The first line may name LuaLaTeX."""
    engine = "lualatex" if "lualatex" in source.partition("\n")[0] else "pdflatex"
    for program in ("latexmk", engine):
        if shutil.which(program) is None:
            raise MissingDependencyError(f"a PDF needs {program}, which is missing. {_INSTALL}")
    command = ["latexmk", "-norc", f"-{engine}", "-no-shell-escape", "-interaction=nonstopmode"]
    with tempfile.TemporaryDirectory(prefix="symnn-") as folder:
        main = Path(folder, "writeup.tex")
        main.write_text(source, encoding="utf-8")
        try:
            run = subprocess.run(
                [*command, "-halt-on-error", main.name],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=_SECONDS,
                encoding="utf-8",
                errors="replace",
            )
        except subprocess.TimeoutExpired:
            raise ArgumentError(f"TeX did not finish within {_SECONDS} s.") from None
        if run.returncode == 0:
            log = main.with_suffix(".log").read_text(encoding="utf-8", errors="replace")
            return main.with_suffix(".pdf").read_bytes(), log
    if missing := re.search(r"File `(\S+)' not found", run.stdout):
        raise MissingDependencyError(f"a PDF needs the TeX file {missing[1]}. {_INSTALL}")
    error = re.search(r"^!.*(\n.*){0,3}", run.stdout, re.MULTILINE)
    raise ArgumentError(f"TeX stopped:\n{error[0] if error else run.stdout[-500:]}")
