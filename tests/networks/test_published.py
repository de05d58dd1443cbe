"""Figures that others have published. Each test names its source."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat

import symnn
from tests.support import ROOT, reference_data

CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


@pytest.mark.parametrize(("l2", "cost"), [(0, 0.287629), (1, 0.383770), (3, 0.576051)])
def test_digits_of_andrew_ngs_course(l2, cost):
    digits = np.load(reference_data() / "ex4data1_f32.npz")
    params = loadmat(reference_data() / "ex4weights.mat")
    x, labels = digits["X"], digits["y"].ravel().astype(int) - 1
    f = symnn.mlp(
        [400, 25, 10],
        activation="sigmoid",
        task="multilabel",
        reduction="mean",
        l2=l2,
        notation="theta",
    ).compile()
    assert f.loss(params, x, labels) == pytest.approx(cost, abs=5e-7)
    assert f.loss(params, x, np.eye(10)[labels]) == pytest.approx(cost, abs=5e-7)
    assert np.mean(f.forward(params, x).argmax(axis=1) == labels) == 0.9752


def test_xnor_of_andrew_ngs_course():
    params = {"Theta1": [[-30, 20, 20], [10, -20, -20]], "Theta2": [[-10, 20, 20]]}
    f = symnn.load(ROOT / "docs/examples/xnor.toml").compile()
    assert_array_equal(f.predict(params, CORNERS), [1, 0, 0, 1])


@pytest.mark.parametrize(
    ("theta", "l2", "cost", "digits", "gradient"),
    [
        (0.0, 1, 0.693, 3, [0.0085, 0.0188, 0.0001, 0.0503, 0.0115]),
        (1.0, 10, 3.16, 2, [0.3460, 0.1614, 0.1948, 0.2269, 0.0922]),
    ],
)
def test_polynomial_logistic_regression_of_andrew_ngs_course(theta, l2, cost, digits, gradient):
    table = np.loadtxt(reference_data() / "ex2data2.txt", delimiter=",")
    model = symnn.mlp(
        [2, 1], task="binary", polynomial=6, reduction="mean", l2=l2, notation="theta"
    )
    params = {"Theta1": np.full((1, 28), theta)}
    loss, gradients = model.compile().loss_and_grad(params, table[:, :2], table[:, 2])
    assert round(float(loss), digits) == cost
    assert_allclose(gradients["Theta1"][0, :5], gradient, atol=5e-5)


def test_xor_of_goodfellow_bengio_and_courville():
    params = {"W1": [[1, 1], [1, 1]], "b1": [0, -1], "W2": [[1, -2]], "b2": [0]}
    assert_array_equal(symnn.mlp([2, 2, 1]).compile().forward(params, CORNERS)[:, 0], [0, 1, 1, 0])


def test_coral_losses_of_coral_pytorch():
    logits = np.array([[2.1, 1.8, -2.1, -1.8], [1.9, -1.0, -1.5, -1.3], [1.9, 1.8, 1.7, 1.6]])
    labels = [2, 1, 4]
    # With a zero weight, the biases are the logits.
    f = symnn.mlp([1, 5], task="ordinal").compile()
    losses = [f.loss({"w": [0.0], "b": b}, [1.0], y) for b, y in zip(logits, labels, strict=True)]
    assert_allclose(losses, [0.5370, 0.8951, 0.6441], atol=5e-5)
    assert sum(losses) == pytest.approx(2.0761, abs=5e-5)
    assert np.mean(losses) == pytest.approx(0.6920, abs=5e-5)


class TestMattMazursExample:
    @pytest.fixture
    def case(self):
        model = symnn.load(ROOT / "docs/examples/mazur.toml")
        return model, {name: np.array(value) for name, value in model.spec.example.items()}

    @staticmethod
    def step(f, example):
        """One update. The post leaves the biases as they are."""
        gradients = f.grad(example, example["x"], example["y"])
        for name in example["train"]:
            example[name] = example[name] - example["learning_rate"] * gradients[name]

    def test_first_pass(self, case):
        model, example = case
        f = model.compile()
        values = f.values(example, example["x"], example["y"])
        gradients = f.grad(example, example["x"], example["y"])
        found = [
            values["z1"][0],
            *values["a1"],
            values["E"],
            gradients["b2"][0],
            gradients["W2"][0, 0],
            gradients["W1"][0, 0],
        ]
        published = [0.3775, 0.593269992, 0.596884378, 0.298371109, 0.138498562, 0.082167041]
        assert_allclose(found, [*published, 0.000438568], rtol=0, atol=4e-9)

    def test_factors_of_the_chain_rule(self, case):
        model, example = case
        factors = symnn.Model(
            f"{model.spec.equations}\ng2 = diff(E, a2)\ns = diff(a2, z2)\ng1 = diff(E, a1)",
            model.spec.inputs,
            model.spec.params,
        )
        values = factors.compile().values(example, example["x"], example["y"])
        found = [values["g2"][0], values["s"][0, 0], values["g1"][0]]
        assert_allclose(found, [0.74136507, 0.186815602, 0.036350306], rtol=0, atol=4e-9)

    def test_updates(self, case):
        model, example = case
        f = model.compile()
        self.step(f, example)
        new_first = [[0.149780716, 0.19956143], [0.24975114, 0.29950229]]
        new_second = [[0.35891648, 0.408666186], [0.51130127, 0.561370121]]
        assert_allclose([example["W1"], example["W2"]], [new_first, new_second], rtol=0, atol=4e-9)
        # The post's next loss is 1.5e-7 too high, and its last figures follow 9,999 updates.
        assert f.loss(example, example["x"], example["y"]) == pytest.approx(0.291027924, abs=2e-7)
        for _ in range(9_998):
            self.step(f, example)
        assert f.loss(example, example["x"], example["y"]) == pytest.approx(3.51085e-5, abs=1e-10)
        assert_allclose(f.forward(example, example["x"]), [0.015912196, 0.984065734], atol=3e-6)
