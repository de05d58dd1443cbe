"""HTML in a browser, reStructuredText in Sphinx, and users' own templates."""

import html
import json
import os
import re
import subprocess
import tomllib

import pytest

import symnn
from symnn import catalogue
from symnn.calculus.steps import RULES
from symnn.equations.templates import template_folder
from tests.support import need_module, need_program
from tests.writeup.cases import MAZUR, STRAINING, TITLE, mazur, network

MEASURE = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const height = (element) => element.getBoundingClientRect().height;
document.body.textContent = JSON.stringify({
  title: document.querySelector("h1").textContent,
  bold: all("b").length,
  formulas: all("math").length,
  source: all("math").map((m) => m.textContent).filter((text) => /[\\\\&]/.test(text)),
  scrolling: all(".display").filter((d) => d.scrollWidth > d.clientWidth + 1).length,
  stacked: all("mfrac").every((f) => height(f) > 1.3 * height(f.firstElementChild)),
  figures: all("figure > svg").filter((svg) => height(svg) > 20).length,
  loaded: performance.getEntriesByType("resource").length,
});
</script>"""


def test_html_is_drawn_by_a_browser_with_nothing_loaded(tmp_path):
    others = (network("multiclass", "theta"), catalogue.get("gru"), STRAINING["long sum"]())
    more = "".join(model.writeup("html", "ja", fragment=True) for model in others)
    page = mazur().writeup("html", example=MAZUR, title=TITLE).replace("</body>", more + "</body>")
    assert not re.search(r"<script|<link|<img|src=|href=|@import", page)
    (tmp_path / "page.html").write_text(page + MEASURE, encoding="utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom window-size=1000,800"
    flags += " no-sandbox" * (os.geteuid() == 0)
    command = [need_program("chromium"), *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "page.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    seen = json.loads(html.unescape(re.search(r"<body>(\{.*\})", dom)[1]))
    assert seen.pop("formulas") > 300 and seen.pop("figures") >= 8
    expected = {"bold": 0, "source": [], "scrolling": 0, "stacked": True, "loaded": 0}
    assert seen == {"title": TITLE, **expected}


def test_rst_builds_in_sphinx_without_warnings(tmp_path):
    sphinx = need_module("sphinx.cmd.build")
    pages = {
        "example": mazur().writeup("rst", example=MAZUR, title=TITLE),
        "japanese": network("ordinal", "theta").writeup("rst", "ja"),
        "recurrent": catalogue.get("rnn").writeup("rst", title=".. include:: conf.py"),
        "names": STRAINING["long names"]().writeup("rst", title="===="),
    }
    pages["index"] = "Index\n=====\n\n.. toctree::\n\n" + "".join(f"   {name}\n" for name in pages)
    for name, text in pages.items():
        (tmp_path / f"{name}.rst").write_text(text, encoding="utf-8")
    (tmp_path / "conf.py").write_text("smartquotes = False")
    assert sphinx.build_main(["-W", "-q", str(tmp_path), str(tmp_path / "out")]) == 0
    built = (tmp_path / "out" / "example.html").read_text(encoding="utf-8")
    assert html.unescape(re.search(r"<h1>(.*?)<a", built)[1]) == TITLE
    assert ":math:" not in (tmp_path / "out" / "japanese.html").read_text(encoding="utf-8")


def test_a_title_is_text_in_markdown():
    first, second, *_ = mazur().writeup("md", title="*a* <b> $x$ [c](d)\n# e").splitlines()
    assert (first, second) == (r"# \*a\* &lt;b> \$x\$ \[c\](d) \# e", "")


def sentences(language):
    tables = tomllib.loads(
        (template_folder() / f"writeup/prose/{language}.toml").read_text("utf-8")
    )
    return {f"{name}.{key}": text for name, table in tables.items() for key, text in table.items()}


def test_both_languages_say_the_same_things():
    english, japanese = sentences("en"), sentences("ja")
    assert english.keys() == japanese.keys()
    assert {f"reason.{rule.replace(' ', '_')}" for rule in RULES} <= english.keys()
    for key in english.keys() - {"language.preamble"}:
        assert set(re.findall(r"\{\w+\}", english[key])) == set(
            re.findall(r"\{\w+\}", japanese[key])
        )
        assert "\\" not in english[key] + japanese[key]


def written_with(folder, files, **options):
    for name, text in files.items():
        path = folder / "writeup" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return symnn.mlp([2, 1]).writeup(templates=folder, **options)


def test_a_folder_overrides_a_template_and_adds_a_language(tmp_path):
    files = {
        "document.md.j2": 'Course 7: << title >>\n<% include "writeup/fragment.md.j2" %>',
        "prose/de.toml": '[forward]\nheading = "Vorwärtsrechnung"',
    }
    text = written_with(tmp_path, files, format="md", language="DE", title="Netze")
    assert text.startswith("Course 7: Netze\n")
    assert "## Vorwärtsrechnung" in text and "## Backward pass" in text


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("document.tex.j2", "<< title.__class__.__mro__ >>", "unsafe"),
        ("document.tex.j2", "<< titel >>", "'titel' is undefined"),
        ("document.tex.j2", "\n<% for %>", "line 2"),
        ("document.tex.j2", '<% include "../../x" %>', "../../x"),
        ("blocks.tex.j2", "", "no macro"),
        ("prose/en.toml", "[forward", "en.toml"),
        ("prose/en.toml", "[forward]\nheading = 3", "table of strings"),
        ("prose/en.toml", '[forward]\nheading = "{x}"', "no slot {x}"),
    ],
)
def test_a_bad_template_is_named(tmp_path, name, text, message):
    with pytest.raises(symnn.SymnnError, match=re.escape(message)):
        written_with(tmp_path, {name: text})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "latex"}, "Did you mean 'tex'"),
        ({"format": "pdf"}, "model.pdf"),
        ({"language": "jp"}, "en, ja"),
        ({"detail": "all"}, "steps, results"),
        ({"figure": False}, "Did you mean 'figures'"),
        ({"title": 3}, "must be a string"),
        ({"templates": "no such folder"}, "must be a folder"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(symnn.SymnnError, match=message):
        mazur().writeup(**options)
