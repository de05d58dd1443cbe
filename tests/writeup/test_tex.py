"""Write-ups through TeX itself. Several fragments share a run, as starting TeX is the slow part."""

import re
import subprocess

import pytest

import symnn
from symnn import catalogue
from symnn.writeup.measure import width
from symnn.writeup.pdf import build
from tests.support import need_program
from tests.writeup.cases import MAZUR, NOTATIONS, STRAINING, TASKS, TITLE, mazur, network


@pytest.fixture
def compiled(tmp_path):
    def log_of(source, engine="pdflatex"):
        """One pass that writes no PDF finds every fault that latexmk's passes would."""
        engine = need_program(engine)
        (tmp_path / "all.tex").write_text(source, encoding="utf-8")
        command = [engine, "-draftmode", "-halt-on-error", "-interaction=batchmode", "all.tex"]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=600)
        log = (tmp_path / "all.log").read_text(encoding="utf-8", errors="replace")
        assert run.returncode == 0, log[-2000:]
        lines = source.splitlines()
        wide = [lines[int(n) - 1] for n in re.findall(r"Overfull \\hbox.* lines? (\d+)", log)]
        faults = re.findall(r"Overfull.*|Missing character.*", log)
        assert not faults, wide
        return log

    return log_of


def together(documents):
    """Whole documents as one, each keeping its title, under the fullest preamble."""
    bodies = [
        re.search(r"(\\title.*?)\\begin.document.(.*)\\end.document.", d, re.S) for d in documents
    ]
    preamble = max((document.partition("\\title")[0] for document in documents), key=len)
    head = preamble + "\\makeatletter\\let\\showtitle\\@maketitle\n"
    pages = (found[1] + found[2].replace("\\maketitle", "\\showtitle") for found in bodies)
    return head + "\\begin{document}\n" + "\\clearpage\n".join(pages) + "\\end{document}\n"


@pytest.mark.parametrize("language", ["en", "ja"])
def test_every_task_in_every_notation_fits_the_page(compiled, language):
    models = [network(task, notation) for task in TASKS for notation in NOTATIONS]
    documents = [model.writeup("tex", language) for model in models]
    documents.append(mazur().writeup("tex", language, example=MAZUR, title=TITLE))
    documents.append(STRAINING["long names"]().writeup("tex", language, detail="results"))
    # English compiles under pdfLaTeX even where a title asks for Japanese fonts.
    compiled(together(documents), "lualatex" if language == "ja" else "pdflatex")


def test_every_catalogue_entry_fits_the_page(compiled):
    compiled(together([catalogue.get(name).writeup() for name in catalogue.summaries()]))


def test_straining_models_fit_the_page(compiled):
    compiled(together([make().writeup() for make in STRAINING.values()]))


def test_only_text_that_needs_it_asks_for_lualatex():
    assert "lua" not in mazur().writeup(title="Größe × θ 😀")
    assert mazur().writeup(title="重み", fragment=True).isascii()
    hangul = symnn.Model("y = 한 * x", {"x": ""}, {"한": ""})
    assert "한" not in hangul.writeup("tex", "ja") and "한" in hangul.writeup("html")


def test_a_fragment_fits_a_standard_article(compiled):
    fragments = [network("multilabel", "theta").writeup(fragment=True)]
    fragments.append(mazur().writeup(fragment=True, example=MAZUR))
    assert "documentclass" not in fragments[0]
    packages = "\\usepackage{amsmath,amssymb,booktabs,longtable,tikz}"
    body = "".join(fragments)
    compiled(f"\\documentclass{{article}}{packages}\\begin{{document}}\n{body}\\end{{document}}")


@pytest.mark.parametrize("language", ["en", "ja"])
def test_a_title_is_text_in_the_pdf(language):
    need_program("latexmk")
    title = r"95% of <b> \input{x} & #1 誤差"
    pdf = symnn.Model("y = 重み * x", {"x": ""}, {"重み": ""}, title=title).pdf(language)
    text = subprocess.run([need_program("pdftotext"), "-", "-"], input=pdf, capture_output=True)
    shown = text.stdout.decode().replace(" ", "")
    assert title.replace(" ", "") in shown and "重み" in shown


def test_estimated_widths_are_close_to_tex_s(compiled):
    source = catalogue.get("layer_norm").writeup() + mazur().writeup(example=MAZUR)
    rows = re.findall(r"^  .*? &(= .*?)(?: \\tag.*| \\\\)?$", source, re.M)
    formulas = [row for row in dict.fromkeys(rows) if width(row) > 10]
    boxes = "".join(
        f"\\setbox0\\hbox{{$\\displaystyle{{}}{formula}$}}\\typeout{{WIDTH\\the\\wd0}}\n"
        for formula in formulas
    )
    head = "\\documentclass{article}\\usepackage{amsmath,amssymb}\\begin{document}"
    log = compiled(f"{head}\n{boxes}x\\end{{document}}")
    points = map(float, re.findall(r"WIDTH([\d.]+)pt", log))
    ratios = [10 * width(formula) / true for formula, true in zip(formulas, points, strict=True)]
    assert len(ratios) > 20 and 0.96 < min(ratios) and max(ratios) < 1.3


def test_without_tex_a_pdf_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(symnn.SymnnError, match="apt install latexmk"):
        mazur().pdf()


def test_tex_runs_no_command_and_its_error_is_reported(tmp_path):
    need_program("latexmk")
    witness = tmp_path / "witness"
    body = f"\\immediate\\write18{{touch {witness}}}\\nosuchcommand"
    with pytest.raises(symnn.SymnnError, match="Undefined control sequence"):
        build(f"\\documentclass{{article}}\\begin{{document}}{body}\\end{{document}}")
    assert not witness.exists()
