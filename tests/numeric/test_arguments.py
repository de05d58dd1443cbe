"""How calls are read, and what bad ones are told."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import symnn
from symnn import ArgumentError, LimitError, ModelError, ShapeError

RNG = np.random.default_rng(0)
W, B, X = RNG.normal(size=(3, 4)), RNG.normal(size=3), RNG.normal(size=(5, 4))
PARAMS = {"W": W, "b": B}
LABELS = np.array([0, 2, 1, 1, 0])
Y = np.eye(3)[LABELS]
P = np.exp(X @ W.T + B) / np.exp(X @ W.T + B).sum(1, keepdims=True)


def classifier(kind="class"):
    return symnn.Model(
        "z = W @ x + b\np = softmax(z)\nE = -sum(y * log(p))",
        {"x": "I", "y": "K"},
        {"W": "K I", "b": "K"},
        output="p",
        loss="E",
        labels={"y": kind},
        predict="argmax",
    )


@pytest.fixture(scope="module", params=["compiled", "source"])
def f(request):
    """The standalone module must behave as the compiled functions do."""
    compiled = classifier().compile()
    if request.param == "compiled":
        return compiled
    module = type(np)("standalone")
    exec(compiled.source, vars(module))
    return module


def close(ours, expected):
    assert np.shape(ours) == np.shape(expected)
    np.testing.assert_allclose(ours, expected, rtol=1e-12, atol=1e-14)


def test_inputs_go_by_position_or_name(f):
    for loss in (f.loss(PARAMS, X, Y), f.loss(PARAMS, y=Y, x=X), f.loss(params=PARAMS, x=X, y=Y)):
        close(loss, -(Y * np.log(P)).sum())
    close(f.forward(PARAMS, X), P)
    close(f.forward(PARAMS, X, Y), P)
    close(f.predict(PARAMS, X), P.argmax(1))


def test_one_sample_has_no_axis_of_samples(f):
    close(f.forward(PARAMS, X[0].tolist()), P[0])
    close(f.forward(PARAMS, X[:1]), P[:1])
    close(f.grad(PARAMS, X[1], 2)["W"], np.outer(P[1] - Y[1], X[1]))
    values = f.values(PARAMS, X[0], Y[0])
    assert {name: np.shape(value) for name, value in values.items()} == {
        "z": (3,),
        "p": (3,),
        "E": (),
    }


@pytest.mark.parametrize(
    "y", [LABELS, LABELS.tolist(), LABELS[:, None].astype(np.uint8), LABELS.astype(float), Y > 0]
)
def test_labels_stand_for_their_vectors(f, y):
    close(f.grad(PARAMS, X, y)["b"], (P - Y).sum(0))


def test_as_many_labels_as_classes_are_still_labels(f):
    close(f.grad(PARAMS, X[:3], LABELS[:3])["b"], (P - Y)[:3].sum(0))


def test_targets_that_break_an_assumption_are_exact(f):
    y = 3 * Y + 1
    close(f.grad(PARAMS, X, y)["b"], (P * y.sum(1, keepdims=True) - y).sum(0))


def test_ranks_and_soft_ranks():
    ranks = np.array([0, 3, 1, 2, 0])
    close(
        classifier("rank").compile().loss(PARAMS, X, ranks),
        -np.log(P)[ranks[:, None] > [0, 1, 2]].sum(),
    )
    soft = np.exp(-abs(LABELS[:, None] - np.arange(3)))
    soft /= soft.sum(1, keepdims=True)
    close(classifier("soft_rank").compile().loss(PARAMS, X, LABELS), -(soft * np.log(P)).sum())


def test_saved_files_work_as_they_are(f, tmp_path):
    scipy.io.savemat(tmp_path / "p.mat", PARAMS)
    np.savez(tmp_path / "p.npz", W=W, b=B[:, None], other="ignored")
    close(f.grad(scipy.io.loadmat(tmp_path / "p.mat"), X, Y)["b"], (P - Y).sum(0)[None])
    with np.load(tmp_path / "p.npz") as saved:
        close(f.grad(saved, X, Y)["b"], (P - Y).sum(0)[:, None])


@pytest.mark.parametrize(
    ("params", "x", "y", "expected"),
    [
        ("f4", "f4", "f4", "f4"),
        ("f4", "u1", "i8", "f4"),
        ("f4", "f8", "i8", "f8"),
        ("f2", "f2", "i1", "f2"),
        ("i8", "i8", "?", "f8"),
        (">f4", ">f4", "i2", "f4"),
    ],
)
def test_the_floats_set_the_type(f, params, x, y, expected):
    given = {name: array.astype(params) for name, array in PARAMS.items()}
    loss, gradients = f.loss_and_grad(given, abs(X).astype(x), Y.astype(y))
    assert {loss.dtype, *(g.dtype for g in gradients.values())} == {np.dtype(expected)}


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda f: f.loss({"w": W, "b": B}, X, Y), ArgumentError, "W is missing.*mean 'w'"),
        (lambda f: f.loss(X, Y), ArgumentError, "params must be a mapping"),
        (lambda f: f.loss({"W": W.T, "b": B}, X, Y), ShapeError, "W looks transposed"),
        (lambda f: f.forward({"W": W.T, "b": B}, X), ShapeError, "W looks transposed"),
        (lambda f: f.forward(PARAMS, X.T), ShapeError, r"x has shape \(4, 5\).*I = 4 from W.*x\.T"),
        (lambda f: f.forward(PARAMS, X[None]), ShapeError, r"x has shape \(1, 5, 4\)"),
        (lambda f: f.forward({"W": W, "b": B[:2]}, X), ShapeError, "K = 3 from W"),
        (lambda f: f.loss(PARAMS, X, Y[:4]), ShapeError, "x has 5 sample"),
        (lambda f: f.loss(PARAMS, X, Y[0]), ShapeError, "x has 5 sample"),
        (lambda f: f.loss(PARAMS, X, Y.T), ShapeError, r"x has 5 sample.*pass y\.T"),
        (lambda f: f.loss(PARAMS, X, X), ShapeError, r"each of the 5 sample.* in x: \(5, 3\)"),
        (lambda f: f.loss(PARAMS, X[0], Y), ShapeError, "since x is one sample"),
        (lambda f: f.loss(PARAMS, X, None), ArgumentError, "y must be .* but it is None"),
        (lambda f: f.forward(PARAMS, scipy.sparse.csr_array(X)), ArgumentError, r"x\.toarray"),
        (lambda f: f.loss(PARAMS, X[:0], Y[:0]), ShapeError, "the batch is empty"),
        (lambda f: f.loss(PARAMS, X, LABELS + 1), ArgumentError, "from 1 to 3.*1-based"),
        (lambda f: f.loss(PARAMS, X, LABELS - 1), ArgumentError, "from -1 to 1.*from 0 to 2"),
        (lambda f: f.loss(PARAMS, X, LABELS / 2), ArgumentError, "not whole numbers"),
        (lambda f: f.loss(PARAMS, X, LABELS * np.nan), ArgumentError, "not whole numbers"),
        (lambda f: f.loss(PARAMS, X), ArgumentError, r"loss\(params, x, y\), but y is missing"),
        (lambda f: f.loss(PARAMS, X, Y, Y), ArgumentError, "got 3 inputs"),
        (lambda f: f.loss(PARAMS, X, Y, x=X), ArgumentError, "x twice"),
        (lambda f: f.loss(PARAMS, X, t=Y), ArgumentError, "unknown input 't'"),
        (lambda f: f.forward(PARAMS, X * 1j), ArgumentError, "x must be an array of real"),
        (lambda f: f.forward(PARAMS, [[1, 2], [3]]), ArgumentError, "x must be an array of real"),
        (lambda f: f.hvp(PARAMS, {"W": W}, X, Y), ArgumentError, "b is missing from vector"),
        (lambda f: f.hvp(PARAMS, {"W": W, "b": W}, X, Y), ShapeError, r"vector\['b'\] has shape"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_bad_calls_name_the_cause(f, call, error, words):
    with pytest.raises(getattr(f, error.__name__, error), match=words):
        call(f)


def test_labels_are_checked_on_every_call(f):
    f.loss(PARAMS, X, LABELS)
    with pytest.raises(Exception, match="out of range"):
        f.loss(PARAMS, X, LABELS + 5)


@pytest.mark.parametrize("declared", ["K", "1", ""])
def test_flat_and_column_targets_are_taken_as_meant(declared):
    shapes = {"x": "I", "y": declared}, {"W": f"{declared} I"}
    f = symnn.Model("E = sum((W @ x - y)**2)", *shapes, loss="E").compile()
    y, params = X[:, 0] ** 2, {"W": W[:1]}
    for given in (y, y[:, None]):
        close(f.loss(params, X, given), ((X @ W[0] - y) ** 2).sum())
    close(f.loss({"W": W[:1, :1]}, X[:, 1], y), ((X[:, 1] * W[0, 0] - y) ** 2).sum())


def test_sizes_are_solved_from_formulas():
    f = symnn.Model("y = sum(W) * H + x * G", {"x": ""}, {"W": "2*H+1 H*G"}).compile()
    close(f.forward({"W": np.ones((7, 6))}, 10.0), 42 * 3 + 10 * 2)
    with pytest.raises(ShapeError, match="no value for H"):
        f.forward({"W": np.ones((6, 6))}, 10.0)


def test_a_size_may_come_from_an_array_that_is_not_read():
    f = symnn.Model("y = x / D", {"x": ""}, {"w": "D"}).compile()
    close(f.forward({"w": np.ones(4)}, 2.0), 0.5)


def test_a_python_float_takes_the_type_of_the_arrays():
    f = symnn.Model("E = sum(c * x)", {"x": "I"}, {"c": ""}, loss="E").compile()
    gradient = f.grad({"c": 2.0}, np.ones(3, np.float32))["c"]
    assert (type(gradient), gradient.dtype, gradient) == (np.ndarray, np.float32, 3)
    assert f.loss({"c": np.array(2.0)}, np.ones(3, np.float32)).dtype == np.float64


def test_a_layer_needs_upstream():
    f = symnn.Model("y = W @ x", {"x": "I"}, {"W": "K I"}).compile(wrt=["x", "W"])
    gradients = f.grad(PARAMS, X, upstream=Y)
    close(gradients["x"], Y @ W)
    close(gradients["W"], Y.T @ X)
    with pytest.raises(ArgumentError, match="upstream is missing"):
        f.grad(PARAMS, X)
    with pytest.raises(ShapeError, match=r"upstream has shape \(5, 4\)"):
        f.grad(PARAMS, X, upstream=X)
    with pytest.raises(ArgumentError, match="no prediction rule"):
        f.predict(PARAMS, X)


def test_an_index_must_be_in_range():
    f = symnn.Model("h[t, d] = W[token[t], d]", {"token": "T"}, {"W": "V D"}).compile()
    close(f.forward(PARAMS, [2, 0]), W[[2, 0]])
    for tokens in ([0, 3], [-1, 0]):
        with pytest.raises(ArgumentError, match="token holds indices.*from 0 to 2"):
            f.forward(PARAMS, tokens)


def test_a_kernel_must_fit_its_input():
    f = symnn.Model("y[t] = sum(w[k] * x[t + k], k)", {"x": "T"}, {"w": "K"}).compile()
    with pytest.raises(ShapeError, match="kernel larger.*K = 5 from w"):
        f.forward({"w": np.ones(5)}, np.ones(4))


def test_too_many_monomials_are_refused():
    f = symnn.Model("y = sum(monomials(x, 2))", {"x": "I"}).compile()
    with pytest.raises(LimitError, match="50,015,000"):
        f.forward({}, np.ones(10_000))


def test_what_cannot_be_compiled_says_so():
    with pytest.raises(ModelError, match="f is an abstract function"):
        symnn.Model("y = f(x)", {"x": "I"}, functions=["f"]).compile()
    with pytest.raises(ArgumentError, match="z is defined by an equation"):
        classifier().compile(wrt="z")
    with pytest.raises(ArgumentError, match="Did you mean 'numpy'"):
        classifier().compile("nunpy")
