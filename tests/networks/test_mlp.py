import ast
import math

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal

import symnn
from tests.reference import networks as reference
from tests.support import ROOT

TASKS = ("regression", "binary", "multiclass", "multilabel", "ordinal", "implicit")
NOTATIONS = ("standard", "theta", "units")
SAMPLES = 7


def close(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    assert_allclose(actual, expected, rtol=1e-12, atol=1e-12 * np.abs(expected).max())


def targets(task, outputs, random, soft_ranks=False):
    """The targets as a user gives them, and as arrays."""
    labels = random.integers(max(outputs, 2), size=SAMPLES)
    if task == "multiclass":
        expand = reference.soft_rank_targets if soft_ranks else reference.one_hot
        return labels, expand(labels, outputs)
    if task in ("ordinal", "binary"):
        return labels, reference.rank_targets(labels, max(outputs, 2))
    values = random.normal(size=(SAMPLES, outputs))
    return (1.0 * (values > 0),) * 2 if task == "multilabel" else (values, values)


def compare(task="regression", hidden=(5, 4), symbolic=False, **options):
    random = np.random.default_rng(0)
    outputs = 1 if task == "binary" else 3
    sizes = [2, *hidden, outputs]
    names = [size if size == 1 else f"n{place}" for place, size in enumerate(sizes)]
    f = symnn.mlp(names if symbolic else sizes, task=task, **options).compile()

    features = x = random.normal(size=(SAMPLES, 2))
    if degree := options.pop("polynomial", None):
        features = reference.polynomial_features(x, degree)
    if count := options.pop("fourier", None):
        features = reference.fourier_features(x, count)
    given, y = targets(task, outputs, random, options.pop("soft_ranks", False))
    naming = options.pop("notation", "standard"), task == "ordinal", options.pop("bias", True)
    options.setdefault("activation", "sine" if task == "implicit" else "relu")
    scale = 0.05 if options["activation"] == "sine" else 0.6
    widths = [features.shape[1], *hidden, 1 if task == "ordinal" else outputs]
    layers = [
        (scale * random.normal(size=(rows, columns)), naming[2] * random.normal(size=rows) / 2)
        for columns, rows in zip(widths, widths[1:], strict=False)
    ]
    if task == "ordinal":
        layers[-1] = layers[-1][0], random.normal(size=outputs - 1)
    params = reference.named(layers, *naming)

    output, loss, gradients = reference.backpropagate(layers, features, y, task, **options)
    close(f.forward(params, x), output)
    predicted = f.predict(params, x)
    close(predicted, 1.0 * reference.prediction(task, output))
    for target in (given, y):
        found_loss, found = f.loss_and_grad(params, x, target)
        close(found_loss, loss)
        expected = reference.named(gradients, *naming)
        assert list(found) == list(expected)
        for name in expected:
            close(found[name], expected[name])


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("activation", reference.ACTIVATIONS)
def test_each_task_and_activation_matches_the_reference(task, activation):
    turn = TASKS.index(task) + list(reference.ACTIVATIONS).index(activation)
    compare(task, activation=activation, notation=NOTATIONS[turn % 3])


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("notation", NOTATIONS)
@pytest.mark.parametrize(
    "options",
    [
        {"reduction": "mean", "l2": 0.3, "symbolic": True},
        {"l2": 2, "bias": False},
        {"reduction": "mean", "hidden": ()},
    ],
    ids=["mean-l2-symbolic", "l2-no-bias", "no-hidden-layer"],
)
def test_each_task_and_notation_matches_the_reference(task, notation, options):
    compare(task, notation=notation, **options)


@pytest.mark.parametrize("loss", reference.LOSSES)
@pytest.mark.parametrize("output_activation", ["identity", "tanh"])
def test_regression_losses(loss, output_activation):
    compare(loss=loss, output_activation=output_activation, notation="units")
    compare(loss=loss, output_activation=output_activation, reduction="mean")


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("notation", ["standard", "theta"])
@pytest.mark.parametrize("features", [{"polynomial": 1}, {"polynomial": 4}, {"fourier": 3}])
def test_input_features(features, notation, symbolic):
    compare("binary", (3,), symbolic, notation=notation, activation="tanh", **features)


def test_soft_rank_labels():
    compare("multiclass", soft_ranks=True)


def test_an_activation_for_each_hidden_layer():
    compare(hidden=(5, 4, 3), activation=["u^2+1", "tanh", "u / (1 + abs(u))"])


def test_the_reference_stands_alone():
    tree = ast.parse((ROOT / "tests/reference/networks.py").read_text())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert {name.name for node in imports for name in node.names} == {"itertools", "math", "numpy"}


@pytest.mark.parametrize(
    ("notation", "names"),
    [
        ("standard", "x y W1 b1 W2 b2 z1 a1 z2 a2 E"),
        ("theta", "x y Theta1 Theta2 z2 a2 z3 a3 E"),
        ("units", "x d W2 b2 W3 b3 u2 z2 u3 z3 E"),
    ],
)
def test_names(notation, names):
    assert list(symnn.mlp([2, 3, 1], notation=notation).system.scope.tensors) == names.split()


def test_a_sympy_activation_is_the_same_formula():
    t = sympy.Symbol("t")
    model = symnn.mlp([1, 1, 1], activation=t / (1 + sympy.Abs(t)), bias=False)
    x = np.array([[-3.0], [1.0]])
    assert_array_equal(model.compile().forward({"W1": [[1.0]], "W2": [[1.0]]}, x), [[-0.75], [0.5]])


def test_an_abstract_activation_derives_but_does_not_compute():
    model = symnn.mlp(["I", "J", "K"], activation="f", notation="units")
    assert model.check("grad(u2) = f'(u2) * (W3.T @ grad(u3))")
    with pytest.raises(symnn.ModelError, match="abstract"):
        model.compile()


def test_option_values_take_any_letter_case():
    loud = symnn.mlp(["2", 3, 2], activation="ReLU", task="MultiClass", notation="Theta")
    assert loud.spec == symnn.mlp(np.array([2, 3, 2]), task="multiclass", notation="theta").spec


def test_polynomial_counts():
    assert symnn.polynomial_count(10_000, 2, exact=True) == 50_005_000
    assert symnn.polynomial_count(10_000, 3, exact=True) == math.comb(10_002, 3)
    assert symnn.polynomial_count(2, 6) == 27
    closed = symnn.polynomial_count("n", 2, exact=True)
    (n,) = closed.free_symbols
    assert closed == n * (n + 1) / 2


@pytest.mark.parametrize(
    ("sizes", "options", "message"),
    [
        ([3], {}, "sizes must list"),
        ("3,2", {}, "sizes must list"),
        ([3, 0], {}, r"sizes\[1\] must be a whole number"),
        ([3, 2.5], {}, r"sizes\[1\]"),
        ([True, 2], {}, r"sizes\[0\]"),
        ([3, "H K"], {}, r"sizes\[1\]"),
        ([3, "pi"], {}, "constant"),
        ([2] * 1002, {}, "at most 1,000 layers"),
        ([3, 2], {"activaton": "relu"}, "Did you mean 'activation'"),
        ([3, 2], {"task": "multi-class"}, "Did you mean 'multiclass'"),
        ([3, 2], {"task": "binary"}, "one output"),
        ([3, 1], {"task": "multiclass"}, "number of classes"),
        ([3, 1], {"task": "ordinal"}, "number of ranks"),
        ([3, 2], {"task": "multiclass", "loss": "huber"}, "loss applies to regression"),
        ([3, 2], {"soft_ranks": True}, "multiclass"),
        ([3, 2], {"l2": -1}, "l2 must be"),
        ([3, 2], {"l2": math.nan}, "l2 must be"),
        ([3, 2], {"bias": "no"}, "True or False"),
        ([3, 2], {"polynomial": 2, "fourier": 2}, "not both"),
        ([3, 2], {"polynomial": 0}, "polynomial must be"),
        ([10_000, 1], {"polynomial": 2}, "50,005,000"),
        ([3, 4, 2], {"activation": "rleu"}, "Did you mean 'relu'"),
        ([3, 4, 2], {"activation": "x**2"}, "formula in u"),
        ([3, 4, 2], {"activation": "u + b1"}, "unknown name 'b1'"),
        ([3, 4, 2], {"activation": "u)\nE = (u"}, "activation"),
        ([3, 4, 2], {"activation": "u - mean(u)"}, "each unit alone"),
        ([3, 2], {"output_activation": "softmax"}, "task='multiclass'"),
        ([3, 4, 2], {"activation": np.tanh}, "must be a name"),
        ([3, 4, 2], {"activation": ["relu", "tanh"]}, "1 hidden layer"),
    ],
)
def test_bad_options(sizes, options, message):
    with pytest.raises(symnn.SymnnError, match=message):
        symnn.mlp(sizes, **options)


@pytest.mark.parametrize(("task", "outputs"), [("binary", 1), ("multiclass", 2), ("ordinal", 2)])
def test_labels_from_one_are_refused(task, outputs):
    model = symnn.mlp([1, outputs], task=task)
    with pytest.raises(symnn.SymnnError, match="1-based|from 1"):
        model.compile().loss(model.init(), np.ones((3, 1)), np.array([1, 2, 1]))
