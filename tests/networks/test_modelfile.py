import math
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import symnn
from symnn.equations.spec import Spec
from symnn.networks.modelfile import model_text, parse_model
from tests.support import ROOT

FILES = Path(__file__).parent / "files"
LAYER = 'equations = "y = W @ x"\n[inputs]\nx = "I"\n[params]\nW = "K I"\n'


def test_a_stored_file_of_format_1_means_the_same():
    model = symnn.load(FILES / "format1.toml")
    f, params = model.compile(), model.init()
    # The pooled values are 1 and 3, the last state is 3.5, and the logits are 1 and 1.75.
    assert f.loss(params, [1, 2, 3], 1) == pytest.approx(math.log(1 + math.exp(-0.75)) + 1 / 4)
    assert f.predict(params, [1, 2, 3]) == "high"
    assert model.spec.symbols == {"p": r"\hat{y}"}


def test_a_stored_network_of_format_1_means_the_same():
    f = symnn.load(FILES / "format1_mlp.toml").compile()
    # The features are 2 and 4, so the output is 36; the squared weights add up to 3.
    assert f.loss({"W2": [[1, 1]], "W3": [[1]]}, [2], [30]) == 6**2 / 2 + 3


@pytest.mark.parametrize(
    "path", [*FILES.glob("*.toml"), *(ROOT / "docs/examples").glob("*.toml")], ids=lambda p: p.name
)
def test_files_survive_saving(path, tmp_path):
    model = symnn.load(path)
    model.save(tmp_path / "copy.toml")
    assert symnn.load(tmp_path / "copy.toml").spec == model.spec


@pytest.mark.parametrize(
    "options",
    [
        {"task": "implicit", "fourier": 2},
        {"task": "implicit", "activation": "relu", "loss": "huber"},
        {"task": "multiclass", "soft_ranks": True, "activation": ["tanh", "f"]},
        {"task": "ordinal", "bias": False, "l2": 1e-7, "notation": "theta"},
    ],
)
def test_a_network_is_saved_as_its_options(options):
    spec = replace(symnn.mlp([2, "H", 4, 3], **options).spec, title="T", symbols={"E": "J"})
    assert "[mlp]" in model_text(spec)
    assert parse_model(model_text(spec)) == spec


def test_an_altered_network_is_saved_as_its_equations():
    spec = replace(symnn.mlp([2, 1], l2=1).spec, constants={"lambda": 5})
    assert parse_model(model_text(spec)) == replace(spec, mlp=None)


def test_awkward_values_survive_saving():
    spec = Spec(
        'θ = x * c  # "quoted", """ and \\\nloss2 = θ',
        {"x": "", "labels": "K"},
        constants={"c": Fraction(1, 3), "d": np.float32(0.5), "e": 10**30},
        title='95% of "my_net" \\ <b>\n',
        classes=(True, False),
        example={"x": 1e-300},
    )
    assert parse_model(model_text(spec)) == spec


def test_equations_are_saved_one_to_a_line():
    text = model_text(Spec("\n    a = 1\r\n    b = a\n    "))
    assert text == 'format = 1\nequations = """\na = 1\nb = a\n"""\n'


def test_a_windows_file_and_a_list_of_equations(tmp_path):
    text = LAYER.replace('"y = W @ x"', '["z = W @ x", "y = z"]').replace("\n", "\r\n")
    (tmp_path / "model.toml").write_bytes(text.encode("utf-8-sig"))
    assert repr(symnn.load(tmp_path / "model.toml")) == "z = W @ x\ny = z"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs equations"),
        ("equations = y", "not valid TOML.*line 1"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("format = 2\nfuture = 1", "format 2.*Upgrade"),
        ('format = "1"', "format must be"),
        (LAYER.replace("params", "parameters"), "Did you mean 'params'"),
        ("loss = 1\n" + LAYER, "loss must be a string"),
        (LAYER + 'loss = "y"', r"loss comes after the line \[params\]"),
        (LAYER + "b = 1.5", "params.b must be a shape"),
        ('equations = "y = x"\ninputs = ["x"]', "inputs must be a table"),
        (LAYER + '[constants]\neps = "1e-5"', "without quotes"),
        (LAYER + '[symbols]\nW = "\\theta"', "single quotes"),
        (LAYER + '[symbols]\nW = "\\hat{W}"', "single quotes"),
        (LAYER + '[example]\nx = ["1"]', "example.x must be a number"),
        ("mlp = [1, 2]", "mlp must be a table"),
        ("[mlp]\nsize = [1, 2]", "Did you mean 'sizes'"),
        ('[mlp]\ntask = "binary"', "needs sizes"),
        ('[mlp]\nsizes = [1, 2]\ntitle = "a"', "Move it above"),
        ('[mlp]\nsizes = [1, 2]\nbias = "no"', r"\[mlp\] bias must be"),
        ('loss = "huber"\n[mlp]\nsizes = [1, 2]', r"Move it into \[mlp\]"),
        ('task = "binary"\n[mlp]\nsizes = [1, 1]', r"Move it into \[mlp\]"),
        ("sizes = [1, 2]", r"Move it into \[mlp\]"),
        (LAYER + "[mlp]\nsizes = [1, 2]", "one or the other"),
    ],
    ids=lambda value: value[-30:],
)
def test_bad_files(text, message):
    with pytest.raises(symnn.SymnnError, match=message):
        parse_model(text)
