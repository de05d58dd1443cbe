"""Derived formulas come out as a textbook writes them."""

import json
import os
import re
import subprocess
import sys

import pytest

import symnn
from symnn import catalogue
from tests.support import ROOT, reference_data


@pytest.mark.parametrize(
    ("layer", "text"),
    [
        ("dense", "grad(W) = outer(grad(y), x)"),
        ("dense", "grad(x) = W.T @ grad(y)"),
        ("layer_norm", "grad(x) = r * (grad(n) - mean(grad(n)) - n * mean(grad(n) * n))"),
        ("attention", "grad(V) = P.T @ grad(O)"),
        ("attention", "grad(S) = P * (grad(P) - sum(grad(P) * P, axis=-1, keepdims=True))"),
        ("attention", "grad(Q) = grad(S) @ K / sqrt(D)"),
        ("multi_head_attention", "grad(K) = grad(S).T @ Q / sqrt(A)"),
        ("embedding", "grad(W)[v] = sum((token[t] == v) * grad(h)[t], t)"),
        ("flatten", "grad(x) = reshape(grad(y), C, H, W)"),
        ("rnn", "grad(a)[t] = (1 - h[t]**2) * (grad(h)[t] + U.T @ grad(a)[t + 1])"),
        ("rnn", "grad(U) = sum(outer(grad(a)[t], h[t - 1]), t)"),
    ],
)
def test_layers(layer, text):
    assert str(catalogue.get(layer).gradient(text[5 : text.index(")")])) == text


@pytest.mark.parametrize(
    ("loss", "text"),
    [
        ("sum((x - d)**2)", "2 * (x - d)"),
        ("sum((d - x)**2)", "-2 * (d - x)"),
        ("batch_mean(sum((x - d)**2)) / 2", "(x - d) / batch_size()"),
        ("sum(relu(x) * d)", "d * (x > 0)"),
        ("norm(x - d)", "(x - d) / norm(x - d)"),
        ("sum(x)", "ones(K)"),
        ("sum(d)", "zeros(K)"),
        ("x[1:] @ d[:-1]", "pad(d[:-1], 1, 0)"),
        ("max(x)", "first_max(x)"),
    ],
)
def test_vector_gradients(loss, text):
    model = symnn.Model(f"E = {loss}", inputs={"x": "K", "d": "K"}, loss="E")
    assert str(model.gradient("x")) == f"grad(x) = {text}"


def test_convolution_has_no_delta():
    model = symnn.Model("y[t] = sum(w[k] * x[t + k], k)", inputs={"x": "T"}, params={"w": "K"})
    assert str(model.gradient("x")) == "grad(x)[t] = sum(w[k] * grad(y)[t - k], k)"


def test_bias_column_and_penalty():
    model = symnn.mlp([3, 4, 2], activation="sigmoid", notation="theta", l2=1.0)
    assert "a2 * (1 - a2)" in str(model.gradient("z2"))
    assert "Theta2[:, 1:].T @ " in str(model.gradient("z2"))
    text = str(model.gradient("Theta1"))
    assert text.startswith("grad(Theta1) = batch_sum(outer(grad(z2), with_bias(x))) + ")
    assert text.endswith("pad(Theta1[:, 1:], 1, 0)")


def test_a_single_output_unit_keeps_the_matrix_form():
    model = symnn.Model("a = tanh(x); z = W @ a", inputs={"x": "H"}, params={"W": "1 H"})
    assert str(model.gradient("W")) == "grad(W) = outer(grad(z), a)"
    assert str(model.gradient("a")) == "grad(a) = W.T @ grad(z)"


def test_letters_clash_with_no_name():
    model = symnn.Model("k = j @ i", inputs={"i": "3"}, params={"j": "2 3"})
    assert model.gradient("i").text("index") == "grad(i)[m] = sum(grad(k)[p] * j[p, m], p)"


def test_cookbook_in_matrix_form():
    cases = json.loads((reference_data() / "matrix_cookbook.json").read_text())
    for case in next(value for value in cases.values() if isinstance(value, list)):
        names = sorted(set(re.findall(r"\b[A-Za-z]\b", case["f"].replace(".T", ""))))
        model = symnn.Model(
            f"f = {case['f']}",
            params={name: "N N" if name.isupper() else "N" for name in names},
            loss="f",
            assume=[f"{name} == {name}.T" for name in case["symmetric"]],
        )
        text = str(model.gradient(case["wrt"]))
        assert not re.search(r"\[|sum|ones", text), text
        assert model.check(text).ok, text


def test_text_is_the_same_in_every_process():
    script = (
        "from symnn import catalogue\n"
        "for name in ('gru', 'conv2d', 'info_nce', 'ridge'):\n"
        "    model = catalogue.get(name)\n"
        "    for tensor in model.system.scope.tensors:\n"
        "        print(model.gradient(tensor), model.gradient(tensor).latex('index'))"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script], cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second


def test_a_matrix_of_one_entry_is_still_an_outer_product():
    assert str(symnn.mlp([1, 1]).gradient("W1")) == "grad(W1) = 2 * outer(a1 - y, x)"


def test_a_window_s_offsets_keep_the_letters_of_the_forward_pass():
    assert "x[c, 2 * i + u, 2 * j + v], u, v)" in str(catalogue.get("max_pool2d").gradient("x"))
