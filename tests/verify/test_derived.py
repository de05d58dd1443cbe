"""What symnn derives passes its own checker, whose oracle shares nothing with the calculus."""

import json

import pytest

import symnn
from symnn import catalogue
from symnn.equations.text import statement_text
from symnn.notation.matrix_form import Writer
from tests.support import reference_data

ACTIVATIONS = "relu sigmoid tanh softplus silu mish gelu leaky_relu elu".split()
TASKS = ["regression", "binary", "multiclass", "multilabel", "ordinal", "implicit"]
NOTATIONS = ["standard", "theta", "units"]
EXTRAS = [{}, {"reduction": "mean", "l2": 0.5}, {"bias": False}, {"polynomial": 2}, {"fourier": 3}]
NETWORKS = [
    {"activation": ACTIVATIONS[k % 9], "task": TASKS[k % 6], "notation": NOTATIONS[k // 6]}
    | ({} if k % 6 == 4 and k % 5 == 2 else EXTRAS[k % 5])
    for k in range(18)
] + [{"loss": loss, "output_activation": "softplus"} for loss in ("absolute", "huber")]


def derived_text(model):
    derivation, writer = model.derivation, Writer(model.system.scope)
    lines = (writer.statement(tensor, derivation.gradients[tensor]) for tensor in derivation.named)
    return "\n".join(map(statement_text, lines))


@pytest.mark.parametrize(
    "options", NETWORKS, ids=lambda options: " ".join(map(str, options.values()))
)
def test_every_gradient_of_a_network_is_proved(options):
    model = symnn.mlp([20, 30, 1 if options.get("task") == "binary" else 10], **options)
    result = model.check(derived_text(model))
    assert [line.text for line in result.claims if line.verdict != "proved"] == []
    assert result.ok


@pytest.mark.parametrize("name", catalogue.summaries())
def test_every_gradient_in_the_catalogue_passes(name):
    model = catalogue.get(name)
    result = model.check(derived_text(model))
    assert result.ok, result


def test_the_matrix_cookbook():
    identities = json.loads((reference_data() / "matrix_cookbook.json").read_text())["identities"]
    for identity in identities:
        names = {letter for letter in "ABCDWXabcsx" if f" {letter} " in _spaced(identity["f"])}
        model = symnn.Model(
            f"f = {identity['f']}",
            params={name: "N N" if name.isupper() else "N" for name in sorted(names)},
            loss="f",
            assume=[f"{name} == {name}.T" for name in identity["symmetric"]],
        )
        formula = "eye(N)" if identity["gradient"] == "I" else identity["gradient"]
        result = model.check(f"grad({identity['wrt']}) = {formula}")
        assert result.ok == identity["holds"], (identity["eq"], result)
        if not identity["holds"]:
            assert result.mistake == "transpose" and model.check(result.correct)


def _spaced(text):
    return " " + "".join(letter if letter.isalpha() else " " for letter in text) + " "
