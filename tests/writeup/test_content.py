"""What a write-up says. Expected formulas are the textbooks', compared without fonts or spaces."""

import re

import numpy as np
import pytest

import symnn
from symnn import catalogue
from symnn.writeup.layers import with_layer_sums
from symnn.writeup.measure import width
from symnn.writeup.splitting import split
from tests.support import ROOT
from tests.writeup.cases import MAZUR, STRAINING, mazur, network


def bare(latex):
    return re.sub(
        r"\\(mathbf|boldsymbol|operatorname|left|right|qquad|,)(?![a-z])|[\s{}&]", "", latex
    )


def section(text, heading):
    return bare(text.partition(f"## {heading}\n")[2].partition("\n## ")[0])


def markdown(model, **options):
    return model.writeup("md", figures=False, **options)


@pytest.mark.parametrize(
    ("notation", "formulas"),
    [
        (
            "units",
            [
                r"u^(l) = W^(l) z^(l-1) + b^(l) (l = 2, \dots, L)",
                r"\delta^(l) = f'(u^(l)) \odot ((W^(l+1))^\top \delta^(l+1)) (l = 2, \dots, L-1)",
                r"\frac{\partial E}{\partial W^(l)} = \delta^(l) (z^(l-1))^\top",
                r"\delta^(L) = z^(L) - d",
            ],
        ),
        ("standard", [r"a^(l) = f(z^(l)) (l = 1, \dots, L-1)", r"\delta^(L) = a^(L) - y"]),
        ("theta", [r"\partial \Theta^(l) = \delta^(l+1)", r"(l = 1, \dots, L-1)"]),
    ],
)
def test_any_depth_is_the_textbook_recurrence(notation, formulas):
    text = markdown(symnn.mlp([3, 4, 2], task="multiclass", notation=notation))
    for formula in formulas:
        assert bare(formula) in section(text, "Any number of layers")


def test_any_depth_keeps_the_penalty_and_is_left_out_if_the_loss_reads_a_hidden_layer():
    text = section(markdown(symnn.mlp([3, 4, 2], l2=0.5)), "Any number of layers")
    assert bare(r"+ \lambda W^(l) (l = 1, \dots, L)") in text
    equations = "z1 = W1 @ x; a1 = tanh(z1); z2 = W2 @ a1; E = sum(z2**2)"
    declared = {"inputs": {"x": "I"}, "params": {"W1": "H I", "W2": "K H"}, "loss": "E"}
    assert "Any number" in markdown(symnn.Model(equations, **declared))
    assert "Any number" not in markdown(symnn.Model(equations + " + sum(a1)", **declared))


def test_like_layers_are_found_in_a_user_s_own_equations():
    def residual(depth):
        lines = [
            f"s{k} = A{k} @ h{k - 1}; h{k} = h{k - 1} + tanh(s{k})" for k in range(1, depth + 1)
        ]
        params = {f"A{k}": "D D" for k in range(1, depth + 1)}
        return markdown(
            symnn.Model([*lines, f"E = sum(h{depth}**2)"], {"h0": "D"}, params, loss="E")
        )

    short, long = residual(6), residual(14)
    assert len(long) < 1.05 * len(short)
    assert bare(r"h^(l) = h^(l-1) + \tanh(s^(l)) (l = 1, \dots, 14)") in bare(long)
    assert bare(r"h^(l) = h^(l-1) + f(s^(l))") in section(long, "Any number of layers")


def test_depth_adds_no_pages_even_if_every_width_differs():
    short, long = (markdown(symnn.mlp(range(10, stop))) for stop in (17, 27))
    assert len(long) < 1.05 * len(short)


def test_a_shared_intermediate_s_gradient_shows_its_sum_over_the_samples():
    model = symnn.Model("m = batch_mean(x); y = x * m", {"x": ""})
    assert re.search(r"\\partialm=\\sum_n=1\^N", section(markdown(model), "Backward pass"))


def test_a_layer_that_differs_is_not_folded_into_the_others():
    model = symnn.mlp([3] * 9, activation=["tanh"] * 3 + ["relu"] + ["tanh"] * 3, l2=1)
    text = markdown(model)
    assert bare(r"a^(l) = \tanh(z^(l)) (l = 1, 2, 3, 5, 6, 7)") in section(text, "Summary")
    assert bare(r"a^(4) = relu(z^(4))") in section(text, "Summary")
    assert bare(r"\sum_{l=1}^{8} \lVert W^(l)") in section(text, "Loss")


@pytest.mark.parametrize(
    ("latex", "expected"),
    [
        ("c (w1 + w2 + w3 + w4)", r"c (\sum_{l=1}^{4} w^{(l)})"),
        ("2 w1 + w2 + w3 + w4 + w5 + w6 c", r"2 w1 + \sum_{l=2}^{5} w^{(l)} + w6 c"),
        ("w1 + w2 + w4 + w5", "w1 + w2 + w4 + w5"),
        ("w1 - v + w2 - v + w3 - v + w4 - v", "w1 - v + w2 - v + w3 - v + w4 - v"),
    ],
)
def test_only_whole_like_terms_become_a_sum(latex, expected):
    given, wanted = (re.sub(r"w(\d)", r"w^{(\1)}", text) for text in (latex, expected))
    assert with_layer_sums(given) == wanted


@pytest.mark.parametrize(
    ("loss", "output", "product"),
    [
        ("-sum(t * log(q))", "softmax", r"\prod_{k=1}^{K} q_k^{t_k}"),
        ("-batch_mean(t @ log(q)) + sum(A**2)", "softmax", r"\prod_{k=1}^{K} q_k^{t_k}"),
        ("-sum(t * log(q) + (1 - t) * log(1 - q))", "sigmoid", r"(1 - q_k)^{1 - t_k}"),
        ("-sum(t * log(q))", "sigmoid", None),
        ("-2 * sum(t * log(q))", "softmax", None),
        ("-sum(t * (1 - q)**2 * log(q))", "softmax", None),
        ("-sum(t * log(q)) + sum(q**2)", "softmax", None),
        ("-sum(t**2 * log(q))", "softmax", None),
    ],
)
def test_the_likelihood_is_read_from_the_loss(loss, output, product):
    model = symnn.Model(
        f"q = {output}(A @ v); E = {loss}", {"v": "I", "t": "K"}, {"A": "K I"}, loss="E"
    )
    text = section(markdown(model), "Loss")
    assert bare(product) in text if product else r"\Pr" not in text


def test_an_assumption_is_named_at_its_step_and_results_leave_steps_out():
    model = network("multiclass", "standard")
    steps, results = markdown(model), markdown(model, detail="RESULTS")
    assert re.search(r"= a\S+ - y\S+ \\tag\*\{assumption \\\(\\sum", steps)
    assert r"\tag" not in results and bare(r"\delta^(2) = a^(2) - y") in bare(results)


def test_no_step_equates_a_gradient_with_itself_plus_more():
    text = bare(markdown(symnn.mlp([2, 2], l2=1.0)))
    assert not re.search(r"(\\frac\\partialE\\partial[^=]{1,12})=\1\+", text)


def test_backpropagation_through_time_is_a_recurrence():
    summary = section(markdown(catalogue.get("rnn")), "Summary")
    assert "backpropagationthroughtime" in summary
    assert re.search(r"\\partiala_t=[^=]*U\^\\top[^=]*\\partiala_t\+1", summary)


def test_polynomial_features_are_counted():
    text = markdown(symnn.mlp([2, 1], task="binary", polynomial=6))
    assert r"$\binom{2 + 6}{6} - 1$ of them, which is $27$, and $7$ have degree 6" in text


def test_a_part_is_defined_once_and_before_its_use():
    text = markdown(STRAINING["long fraction"]())
    defined = re.findall(r"^(\S*Q\S*) &=", text, re.M)
    assert defined and len(defined) == len(set(defined))
    assert all(text.index(name) == text.index(f"{name} &=") for name in defined)


def test_splitting_keeps_every_symbol_and_balances_brackets():
    rng = np.random.default_rng(0)

    def formula(depth):
        if depth == 0:
            return rng.choice(["x_{i}", r"\frac{a + b}{c}", r"\log y", r"\mathbf{W}^{(1)}"])
        inner = rng.choice([" + ", " - ", r" \odot ", " "]).join(
            formula(depth - 1) for _ in range(3)
        )
        return rng.choice(["(@)", r"\left( @ \right)^{2}", r"\exp(@)", "@"]).replace("@", inner)

    def symbols(latex):
        return re.sub(r"\\(left|right|Bigl|Bigr|qquad|cdot)|\s", "", latex)

    for whole in (formula(3) for _ in range(40)):
        lines = split(whole, 22)
        assert symbols("".join(lines)) == symbols(whole)
        assert all(line.count(r"\left") == line.count(r"\right") for line in lines)
        assert max(map(width, lines)) <= 22


def test_the_worked_example_has_mazur_s_published_numbers():
    text = section(markdown(mazur(), example=MAZUR), "A worked example")
    published = [0.3775, 0.593269992, 0.596884378, 0.298371109, 0.138498562, 0.082167041]
    published += [0.000438568, 0.149780716, 0.29950229, 0.35891648, 0.561370121]
    for value in published:
        assert f"{value:.6g}" in text
    assert r"0.150.2\\0.250.3\endbmatrix\beginbmatrix0.05\\0.1" in text


def test_mazur_s_file_leaves_the_biases_and_reaches_his_next_loss():
    text = section(markdown(symnn.load(ROOT / "docs/examples/mazur.toml")), "A worked example")
    assert f"{0.291027924:.6g}" in text and r"\endbmatrix-0.5\beginbmatrix0.082167" in text
    assert bare(r"b^(1) - \eta") not in text


def test_a_convolution_s_steps_end_in_its_result():
    text = markdown(catalogue.get("conv1d"))
    result = section(text, "Summary").partition(bare(r"\partial x_{c"))[2].partition("=")[2]
    result = result.partition(r"\endalign")[0]
    assert r"\sum" in result and r"\delta" not in result
    assert result in section(text, "Backward pass")


def test_a_summary_states_the_derivatives_inside_a_model():
    assert bare(r"\frac{\partial y}{\partial a} = v") in section(
        markdown(catalogue.get("eikonal")), "Summary"
    )


def test_a_derivative_by_a_derivative_is_not_set_as_a_second_one():
    model = symnn.Model("h = sin(w * t); u = sum(h); E = diff(u, t)**2", {"t": ""}, {"w": "H"})
    assert r"\, \partial \left(" not in markdown(model)


def test_the_prose_says_only_what_holds_for_the_model():
    assert "share a denominator add up to 1" in markdown(catalogue.get("attention"))
    assert "biases" not in markdown(symnn.mlp([2, 1], l2=1, bias=False))
    shifted = symnn.Model("y[t] = delta[t + 1] * delta[t]", {"delta": "T"})
    assert "two indices are equal" not in markdown(shifted)
    assert "first subscript" in markdown(catalogue.get("batch_norm"))


def test_several_formulas_as_activations_do_not_look_like_derivatives():
    text = markdown(symnn.mlp([2, 2, 2, 1], activation=["u**3 + u", "u * sin(u)"]))
    assert "f_{2}'(" in text and "f^{(" not in text


def test_a_network_takes_a_title_and_symbols():
    text = markdown(symnn.mlp([2, 1], title="Lines", symbols={"W1": "M"}))
    assert text.startswith("# Lines") and r"\mathbf{M} \mathbf{x}" in text


def test_own_symbols_are_not_reused_as_indices_or_as_the_learning_rate():
    symbols = {"K": "k", "I": "i", "b1": r"\eta"}
    model = symnn.mlp(["I", "K"], symbols=symbols)
    text = markdown(model)
    assert r"\sum_{" in text and not re.search(r"\\sum_\{[ik]=", text)
    assert r"- \alpha \, \frac" in text
    assert not re.search(r"_\{\w?[ik]", model.gradient("W1").latex("index"))


def test_a_gradient_s_own_symbol_is_kept_and_explained():
    text = section(markdown(symnn.mlp([2, 3, 1], symbols={"grad(z1)": "g"})), "Backward pass")
    assert bare(r"g \equiv \frac{\partial E}{\partial z^(1)}") in text


def test_a_symbolic_count_of_features_has_a_symbol():
    text = bare(markdown(symnn.mlp(["n", 1], polynomial=6, notation="theta")))
    assert bare(r"\sum_{i=0}^{P}") in text and bare(r"1 \times (P + 1)") in text
    assert bare(r"\binom{n + 6}{6} - 1") in text and "720" not in text


def test_one_output_unit_has_the_batch_form_of_any_other_layer():
    text = section(markdown(symnn.mlp([2, 2, 1], task="binary", notation="theta")), "Forward pass")
    assert bare(r"Z^(3) = \Theta^(2) \beginbmatrix 1^\top \\ A^(2)") in text


def test_a_dense_layer_of_fixed_size_may_follow_an_image_of_any_size():
    layers = "max_pool2d", "flatten", catalogue.get("dense", I=12, K=4), "cross_entropy"
    model = catalogue.chain(catalogue.get("conv2d", C=1, O=3, U=3, V=3), *layers)
    assert "## Summary" in markdown(model, detail="results")


def test_a_sum_over_layers_needs_no_brackets():
    assert bare(r"\frac{\lambda}{2} \sum_{l=1}^{5}") in bare(markdown(symnn.mlp([2] * 6, l2=1)))


def test_a_worked_example_takes_a_label_and_cuts_large_arrays():
    model = symnn.mlp([20, 3], task="multiclass")
    given = {"x": np.zeros(20), "y": 2, "W1": np.ones((3, 20)), "b1": np.zeros(3)}
    text = section(markdown(model, example=given), "A worked example")
    assert f"{np.log(3):.6g}" in text and "-0.666667" in text and r"\cdots" in text


def test_a_layer_s_worked_example_starts_from_upstream():
    model = symnn.Model("y[t] = w * x[t]**2", {"x": "T"}, {"w": ""})
    text = section(
        markdown(model, example={"x": [1, 3], "w": 7, "upstream": [5, 2]}), "A worked example"
    )
    assert "=23" in text and r"70\\84" in text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"w1": 0}, "Did you mean 'W1'"),
        ({"W1": [[1.0, 2.0]]}, "W1"),
        ({"x": [[1, 2], [3, 4]], "y": [[1, 0], [0, 1]]}, "one sample"),
        ({"y": [0.5, 0.9]}, r"assumption sum\(y\) == 1"),
        ({"x": [np.nan, 1]}, "not a number"),
        ({"learning_rate": "fast"}, "positive number"),
        ({"train": ["W3"]}, "some of W1, b1, W2, b2"),
    ],
)
def test_a_bad_example_is_refused(change, message):
    with pytest.raises(symnn.SymnnError, match=f"example: .*{message}"):
        symnn.mlp([2, 2, 2], task="multiclass").writeup(example=MAZUR | change)


def test_steps_read_as_claims_and_display_in_a_notebook():
    model = symnn.mlp([2, 3], task="multiclass")
    backward = model.derive()
    assert [step.assumption for step in backward.steps if step.assumption] == ["sum(y) == 1"]
    claims = [f"{step.before} = {step.after}" for step in backward if step.target == "grad(z1)"]
    assert len(claims) > 3 and model.check("\n".join(claims)).ok
    assert "# chain rule" in str(backward)
    assert bare(r"\delta^(1) = a^(1) - y") in bare(backward._repr_markdown_())
    assert bare(r"z^(1) = W^(1) x + b^(1)") in bare(model._repr_markdown_())
    assert all(step.latex() in step._repr_markdown_() for step in catalogue.get("rnn").derive())
