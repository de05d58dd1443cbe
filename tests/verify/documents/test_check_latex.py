from dataclasses import replace

import pytest

import symnn

SOFTMAX = symnn.Model(
    "z = W @ x + b\np = softmax(z)\nE = -sum(y * log(p))",
    inputs={"x": "I", "y": "K"},
    params={"W": "K I", "b": "K"},
    output="p",
    loss="E",
    assume=["sum(y) == 1"],
)
DEEP = symnn.mlp([3, 4, 4, 2], activation="tanh", task="multiclass")
TWO = symnn.mlp([3, 4, 2], task="multiclass")
LOGISTIC = symnn.mlp([3, 1], task="binary")
MEAN = symnn.mlp([3, 2], task="multiclass", reduction="mean")


def with_table(model, table):
    return symnn.Model.from_spec(replace(model.spec, document=table))


@pytest.mark.parametrize(
    ("model", "text", "verdict", "line"),
    [
        (SOFTMAX, r"\frac{\partial E}{\partial W} = (p - y) x^T", "proved", None),
        (SOFTMAX, "z = Wx + b\n\\nabla_b E = p - y\n= y - p", "wrong", 3),
        (SOFTMAX, "Since $z = Wx + b$ and $E = mc^2$,\n\\[\\nabla_b E = p - y.\\]", "proved", None),
        (SOFTMAX, "$z = Wx + b$\n$\\nabla_b E = \\xi - y$", "undecided", 2),
        (SOFTMAX, "g := p - y\n\\nabla_b E = g", "proved", None),
        (SOFTMAX, "G = (p - y) x^T", "undecided", 1),
        (SOFTMAX, "Nothing but $x$ here.", "undecided", None),
        (SOFTMAX, "\\delta := y - p\n\\nabla_b E = -\\delta", "proved", None),
        (SOFTMAX, "\\delta := y - p\n\\nabla_b E = \\delta", "wrong", 1),
        (SOFTMAX, r"\delta = y - p", "wrong", 1),
        (SOFTMAX, "p(y|x) = \\prod_k p_k^{y_k}\nE = -\\log p(y|x)", "proved", None),
        (SOFTMAX, "p(y|x) = \\prod_k p_k^{y_k}\nE = \\log p(y|x)", "wrong", 2),
        (SOFTMAX, r"CE(y, p) = -\sum_k y_k \log p_k", "proved", None),
        (SOFTMAX, r"\frac{\delta E}{\delta b} = y - p", "wrong", 1),
        (SOFTMAX, r"\frac{\partial E}{\partial W}^T = x (p - y)^T", "proved", None),
        (SOFTMAX, r"\frac{\partial z}{\partial b} = 1", "proved", None),
        (SOFTMAX, r"\frac{\partial p}{\partial z} = p \odot (1 - p)", "undecided", 1),
        (SOFTMAX, r"E = \sum_k -y_k \log p_k", "proved", None),
        (SOFTMAX, r"b \to b + \eta (p - y)", "wrong", 1),
        (SOFTMAX, "\\bar z = p - y\n\\bar b = \\bar z\n\\bar x = -W^T \\bar z", "wrong", 3),
        (SOFTMAX, r"dz = W dx", "undecided", 1),
        (TWO, r"a_1 = (W_1 x + b_1)_+", "proved", None),
        (TWO, r"\frac{\partial E}{\partial W_1} = \delta_1 h^T", "wrong", 1),
        (DEEP, r"z^{(l+1)} = W^{(l)} a^{(l)} + b^{(l)}", "wrong", 1),
        (DEEP, r"\delta^{(l)} = a^{(l)} - y", "wrong", 1),
        (DEEP, r"\delta^{(l)} = a^{(l)} - y \quad (l = L)", "proved", None),
        (DEEP, r"a^{(l)} = \tanh z^{(l)}", "proved", None),
        (DEEP, r"\hat y = \operatorname{softmax}(W x + b)", "undecided", 1),
        (MEAN, r"\frac{\partial E}{\partial b} = \sum_n (a_n - y_n)", "wrong", 1),
        (MEAN, r"\frac{\partial E}{\partial z} = a - y", "wrong", 1),
        (MEAN, r"\frac{\partial E_n}{\partial z} = a - y", "proved", None),
    ],
)
def test_verdicts(model, text, verdict, line):
    result = model.check(text, syntax="latex")
    assert (result.verdict, result.line) == (verdict, line)


def test_the_repair_is_in_the_equation_language():
    result = SOFTMAX.check(r"\nabla_W E = (y - p) x^\top", syntax="latex")
    assert result.mistake == "sign" and SOFTMAX.check(result.correct).ok


def test_identities_need_no_model():
    assert symnn.check(r"\tanh u = 2\sigma(2u) - 1", syntax="latex").ok
    assert symnn.check(r"\tanh u = 2\sigma(u) - 1", syntax="latex").verdict == "wrong"


@pytest.mark.parametrize("text", [r"z = \frac{x}", r"z = (W x", r"z = \xi x", "z = " + "(" * 99])
def test_a_bare_formula_that_cannot_be_read_raises(text):
    with pytest.raises(symnn.SymnnError, match="line 1"):
        SOFTMAX.check(text, syntax="latex")


def test_the_model_file_says_what_symbols_mean():
    table = {
        "s^{(l)}": "z{l}",
        r"\xi^{(l)}": "grad(z{l})",
        "Q": "E",
        r"\rho": "tanh",
        "r": "a3 - y",
    }
    text = r"""\nabla_{s^{(3)}} Q = r
    \xi^{(l)} = \rho'(s^{(l)}) \odot W^{(l+1)\top} \xi^{(l+1)}"""
    assert with_table(DEEP, table).check(text, syntax="latex").ok


@pytest.mark.parametrize("table", [{"s": "nothing"}, {"a + b": "x"}, {"s^{(l)}": "q{l}"}])
def test_a_bad_table_is_refused(table):
    with pytest.raises(symnn.SymnnError, match="document"):
        with_table(DEEP, table).check("a^{(0)} = x", syntax="latex")


@pytest.mark.parametrize(
    ("model", "text"),
    [
        (SOFTMAX, r"E_i = -\log p_{y_i}"),
        (SOFTMAX, r"\|\nabla_W E\|_F^2 = \|p - y\|^2 \|x\|^2"),
        (SOFTMAX, r"E = -\operatorname{tr}(y^T \log p)"),
        (DEEP, r"\delta_j^{(1)} = (1 - a_j^2) \sum_k w_{kj}^{(2)} \delta_k^{(2)}"),
        (LOGISTIC, "H = \\sum_n a_n (1 - a_n) x_n x_n^T\n\\nabla_w^2 E = H"),
        (LOGISTIC, r"E = \begin{cases} -\log a & y = 1 \\ -\log(1 - a) & y = 0 \end{cases}"),
    ],
)
def test_loose_but_right_notation(model, text):
    assert model.check(text, syntax="latex").ok


def test_a_symbol_may_have_several_tokens():
    model = symnn.Model.from_spec(replace(SOFTMAX.spec, symbols={"b": r"\Delta b", "p": "h'"}))
    assert model.check(r"z = W x + \Delta b, \quad \nabla_z E = h' - y", syntax="latex").ok
