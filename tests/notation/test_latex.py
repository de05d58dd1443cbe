"""The LaTeX printer and the symbols of names."""

import subprocess

import pytest

import symnn
from symnn import catalogue
from symnn.equations.parser import parse
from symnn.equations.system import OBJECTIVE
from symnn.notation.batch import BatchPrinter
from symnn.notation.latex import Printer
from tests.models import MODELS, model
from tests.support import need_program

SYSTEM = symnn.Model(
    "z = Theta @ with_bias(x); E = sum(z)",
    inputs={"x": "I", "y": "I", "c": "", "P": "T I", "m": "T 1"},
    params={"W": "I I", "Theta": "K I+1"},
    loss="E",
).system
NAMES = {
    "W1": r"\mathbf{W}^{(1)}",
    "Theta12": r"\boldsymbol{\Theta}^{(12)}",
    "delta2": r"\boldsymbol{\delta}^{(2)}",
    "x_hat": r"\mathbf{\hat{x}}",
    "eps": r"\boldsymbol{\epsilon}",
    "lambda": r"\boldsymbol{\lambda}",
    "θ": r"\boldsymbol{\theta}",
    "h_prev": r"\mathbf{h}_{\mathrm{prev}}",
    "Wq": r"\mathbf{W}_{\mathrm{q}}",
    "Whh": r"\mathbf{W}_{\mathrm{hh}}",
    "Emb": r"\mathbf{Emb}",
    "local": r"\mathbf{local}",
    "my_long_name": r"\mathbf{my\_long\_name}",
    "_": r"\mathbf{\_}",
    "größe": r"\mathbf{grose}",
    "重み": r"\mathbf{U91CDmi}",
}
MARKUP = [
    r"\hat{y}",
    r"W^{(l+1)}_{\mathrm{in}}",
    r"\bm{\theta}'",
    "a+b",
    "ξ^2",
    r"\nabla_W E",
    "f''",
]


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("c * (x * y)", r"c «x» \odot «y»"),
        ("x * (W @ y)", r"«x» \odot («W» «y»)"),
        ("W @ (x * y)", r"«W» («x» \odot «y»)"),
        ("x - (y - x) + -y", r"«x» - («y» - «x») - «y»"),
        ("(-c)**2 * -c * 2", r"(-c)^{2} (-c) \cdot 2"),
        ("x @ W @ y", r"«x»^\top «W» «y»"),
        ("x @ W + y", r"«W»^\top «x» + «y»"),
        ("(x @ y) * x", r"(«x»^\top «y») «x»"),
        ("outer(x - y, x)", r"(«x» - «y») «x»^\top"),
        ("inv(W).T @ (W @ W).T", r"«W»^{-\top} («W» «W»)^\top"),
        ("1 - x**2", r"«1» - «x»^{\odot 2}"),
        ("P + x - m", r"«P» + «1» «x»^\top - «m» «1»^\top"),
        ("P * sum(P, axis=-1, keepdims=True)", r"«P» \odot (\operatorname{rowsum}(«P») «1»^\top)"),
        ("c * x / sqrt(I)", r"\frac{c}{\sqrt{I}} «x»"),
        ("-sum(y * log(x))", r"-\sum_{i=1}^{I} y_{i} \log x_{i}"),
        ("sum(x) * c", r"\left( \sum_{i=1}^{I} x_{i} \right) c"),
        ("log(c) * c", r"\log(c) c"),
        ("y * log(x)", r"«y» \odot \log «x»"),
        ("y * (log(x) + x)", r"«y» \odot (\log «x» + «x»)"),
        ("x**(c - 1)", r"«x»^{\odot (c - 1)}"),
        ("m + c", r"«m» + c «1»"),
        ("sum(W**2) + 1e-5", r"\lVert «W» \rVert_F^{2} + 10^{-5}"),
        ("x[0] + x[-1] + W[1, 0]", r"x_{1} + x_{I} + w_{21}"),
        ("x[1:3]", r"«x»_{2:3}"),
        ("sum(x[j + k], k < 2)", r"\sum_{k=1}^{2} x_{j+k-1}"),
        ("sum(x[2*j + k], k < 2)", r"\sum_{k=1}^{2} x_{2 (j-1)+k}"),
        ("j * x[j] * (j == 0)", r"(j - 1) x_{j} \delta_{j1}"),
        ("Theta[k, 0] + Theta[k, i + 1] * x[i]", r"\Theta_{k0} + \Theta_{ki} x_{i}"),
        ("sum(Theta[k, i] * with_bias(x)[i], i)", r"\sum_{i=0}^{I} \Theta_{ki} x_{i}"),
        ("grad(W)[j, i]", r"\frac{\partial E}{\partial w_{ji}}"),
        ("batch_mean(W @ x)", r"\frac{1}{N} \sum_{n=1}^{N} «W» «x»_{n}"),
        ("(x > 0) * sigmoid'(y)", r"\mathbb{I}[«x» > 0] \odot \sigma'(«y»)"),
        (
            "where(c > 0, c, 0)",
            r"\begin{cases} c & \text{if } c > 0 \\ 0 & \text{otherwise} \end{cases}",
        ),
    ],
)
def test_expressions(text, latex):
    wanted = latex.replace("«", r"\mathbf{").replace("»", "}")
    assert Printer(SYSTEM).statement(parse(text)[0]) == wanted


def test_a_definition_shows_where_its_index_starts():
    system = symnn.Model("d[t] = x[t] - x[t - 1]", inputs={"x": "T"}).system
    assert Printer(system).statement(system.statements[0]) == "d_{t-1} = x_{t} - x_{t-1}"


def test_a_callers_symbols_print_a_generic_layer():
    printer = Printer(SYSTEM, {"W": "W^{(l+1)}"}, {"x": r"\delta^{(l)}", "y": r"\delta^{(l+1)}"})
    matrix, entry = parse("grad(x) = W.T @ grad(y); grad(x)[j] = W[0, j]")
    assert printer.sides(matrix) == [
        r"\boldsymbol{\delta}^{(l)}",
        r"(\mathbf{W}^{(l+1)})^\top \boldsymbol{\delta}^{(l+1)}",
    ]
    assert printer.statement(entry) == r"\delta^{(l)}_{j} = w^{(l+1)}_{1,j}"


def test_a_batch_has_a_column_for_each_sample():
    built = model("softmax")
    z, printer = built.system.tensor("z"), BatchPrinter(built.system)
    assert printer.sides(z, built.system.program[z]) == [
        r"\mathbf{Z}",
        r"\mathbf{W} \mathbf{X} + \mathbf{b} \mathbf{1}^\top",
    ]


@pytest.mark.parametrize(("name", "latex"), NAMES.items())
def test_names(name, latex):
    assert Printer(symnn.Model(f"out = {name}", inputs={name: "K"}).system).name(name) == latex


def test_names_in_another_script_stand_apart():
    system = symnn.Model("y = 重み @ 入力", {"入力": "I"}, {"重み": "K I"}).system
    assert r"重み}} \, \bold" in Printer(system, unicode=True).statement(system.statements[0])


def test_no_two_names_share_a_symbol():
    names = ["eps", "epsilon", "ε", "Wq", "W_q", "y_hat", "p", "é", "e"]
    inputs = dict.fromkeys(names, "K")
    system = symnn.Model("out = p", inputs=inputs, symbols={"p": r"\hat{y}"}).system
    assert len(set(map(Printer(system).name, names))) == len(names)


@pytest.mark.parametrize(
    "markup",
    [
        *(r"\input{f}", r"\def\x{y}", r"\text{\input{f}}", r"\csname x\endcsname", "^^5cinput"),
        *("a%", "a$b", "a&b", "#1", r"a\\b", "<b>", "`", "{a", "a}", "a_", "a^b^c", r"\frac{a}"),
        *("", "\theta", "a\nb", "重", "x" * 201, 3),
    ],
    ids=ascii,
)
def test_markup_that_is_refused(markup):
    with pytest.raises(symnn.SymnnError, match="symbols: x"):
        symnn.Model("y = x", inputs={"x": "K"}, symbols={"x": markup})


def test_a_symbol_for_an_unknown_name_is_refused():
    with pytest.raises(symnn.SymnnError, match="Did you mean 'x'"):
        symnn.Model("y = x", inputs={"x": "K"}, symbols={"X": "a"})


def formulas():
    layers = map(catalogue.get, ("causal_attention", "max_pool2d", "lstm", "info_nce", "focal"))
    for built in (*map(model, MODELS), *layers):
        printer, batch = Printer(built.system), BatchPrinter(built.system)
        yield from map(printer.statement, built.system.statements)
        for tensor in built.system.params:
            yield from map(built.gradient(tensor.name).latex, ("matrix", "index"))
        for tensor, body in built.derivation.forward.items():
            yield from (batch.sides(tensor, body) if tensor != OBJECTIVE else None) or ()
    for name, symbols in (*((n, {}) for n in NAMES), *(("v", {"v": m}) for m in MARKUP)):
        text = f"out = {name}.T @ {name} + {name}[0, 1]**2"
        yield symnn.Model(text, params={name: "K K"}, symbols=symbols)["out"].latex()


def test_everything_compiles_under_pdflatex(tmp_path):
    body = "\n".join(rf"\[ {formula} \]" for formula in formulas())
    preamble = r"\documentclass{article}\usepackage{amsmath,amssymb}"
    (tmp_path / "all.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    command = [need_program("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-1500:]
    assert "Missing character" not in (tmp_path / "all.log").read_text(errors="replace")


def test_an_axis_of_one_entry_has_no_sum():
    built = symnn.Model("E = sum((x - y)**3)", inputs={"x": "1", "y": "1"}, loss="E")
    assert built["E"].latex() == built["E"].latex("index") == "E = (x_{1} - y_{1})^{3}"
