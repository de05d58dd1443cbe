"""Targets given as a classifier's own classes, and labels that must not pass for values."""

from dataclasses import replace

import numpy as np
import pytest

import symnn
from symnn import ArgumentError
from tests.support import need_module

RNG = np.random.default_rng(0)
X = RNG.normal(size=(6, 4))
CLASSES = [
    (1, 2, 3),
    (2, 0, 1),
    (-5.0, 0.5, 7.0),
    ("cat", "dog", "emu"),
    (1, 2),
    (-1, 1),
    (1.0, 2.0),
    (True, False),
    ("no", "yes"),
]


def classifier(classes):
    """A linear model, its parameters, and each sample's loss for each class."""
    binary = len(classes) == 2
    model = symnn.mlp([4, 1 if binary else 3], task="binary" if binary else "multiclass")
    params = model.init(seed=0)
    z = X @ params["W1"].T + params["b1"]
    z = np.c_[0 * z, z] if binary else z
    losses = np.log(np.exp(z).sum(1, keepdims=True)) - z
    return symnn.Model.from_spec(replace(model.spec, classes=classes)), params, losses


@pytest.mark.parametrize("classes", CLASSES, ids=str)
def test_targets_are_read_as_predict_gives_them(classes):
    model, params, losses = classifier(classes)
    compiled, module = model.compile(), type(np)("standalone")
    exec(compiled.source, vars(module))
    places = np.arange(6) % len(classes)
    y, expected = np.array(classes)[places], losses[np.arange(6), places]
    for f in (compiled, module):
        for given in (y, y.tolist(), y[:, None], y.astype(object)):
            assert f.loss(params, X, given) == pytest.approx(expected.sum())
        for k in range(3):  # one class alone may look like a position
            assert f.loss(params, X[k], y[k].item()) == pytest.approx(expected[k])
        assert f.loss(params, X, f.predict(params, X)) == pytest.approx(losses.min(1).sum())


@pytest.mark.parametrize("backend", ["numba", "torch", "jax"])
@pytest.mark.parametrize("classes", [(1, 2, 3), (-1.0, 1.0), ("no", "yes")], ids=str)
def test_every_back_end_reads_classes(classes, backend):
    need_module(backend)
    model, params, losses = classifier(classes)
    loss = model.compile(backend).loss(params, X, np.array(classes)[[1] * 6])
    assert float(loss) == pytest.approx(losses[:, 1].sum(), rel=1e-5)


@pytest.mark.parametrize("classes", [(1, 2, 3), ("cat", "dog", "emu"), (1, 2)], ids=str)
def test_positions_and_probabilities_still_work(classes):
    model, params, losses = classifier(classes)
    f, places = model.compile(), np.arange(6) % len(classes)
    assert f.loss(params, X, places) == pytest.approx(losses[np.arange(6), places].sum())
    soft = RNG.dirichlet(np.ones(len(classes)), 6)
    given = soft[:, 1] if len(classes) == 2 else soft
    assert f.loss(params, X, given) == pytest.approx((soft * losses).sum())


@pytest.mark.parametrize(
    ("classes", "stray"),
    [((1, 2, 3), 4), ((1, 2, 3), "a"), (("a", "b", "c"), "d"), ((1.0, 2.0), 1.5), ((5, 7), 6)],
)
def test_an_unknown_class_is_named(classes, stray):
    model, params, _ = classifier(classes)
    with pytest.raises(ArgumentError, match=f"y holds {stray!r}, which is not among .*classes"):
        model.compile().loss(params, X, [stray] * 6)


def test_training_reads_classes_once():
    """A batch of the positions 1 and 2 must not be taken for the classes 1 and 2."""
    model, params, _ = classifier((1, 2, 3))
    plain, places = symnn.mlp([4, 3], task="multiclass"), np.array([1, 2, 1, 2, 2, 1])
    ours, expected = (
        symnn.fit(m, X, y, params=params, epochs=2, seed=0).losses
        for m, y in ((model, places + 1), (plain, places))
    )
    np.testing.assert_allclose(ours, expected)


@pytest.mark.parametrize(("y", "words"), [([1.0, 2.0], "1-based"), ([-1.0, 1.0], "pass y > 0")])
def test_whole_floats_are_labels_of_a_binary_task(y, words):
    model = symnn.mlp([4, 1], task="binary")
    with pytest.raises(ArgumentError, match=words):
        model.compile().loss(model.init(seed=0), X, y * 3)


def test_predict_gives_no_label_that_it_lacks():
    model, params, _ = classifier(("a", "b", "c", "d"))
    with pytest.raises(ArgumentError, match="must name 3 labels, but names 4"):
        model.compile().predict(params, X)
    with pytest.raises(ArgumentError, match="the output holds nan"):
        model.compile().predict(params, np.where(X > 1, np.nan, X))
