"""Compiled functions against mpmath, in the tails as well as the middle."""

import functools

import mpmath as mp
import numpy as np
import pytest

import symnn
from tests.support import need_module

pytestmark = pytest.mark.filterwarnings("error")
TOLERANCE = {np.float64: 1e-12, np.float32: 1e-4}
DIGITS = 380  # enough to see exp(-745) beside 1
SIZES = [1e-30, 1e-9, 1e-3, 0.3, 2, 5, 10, 13, 20, 20.5, 37.7, 40, 87, 90, 200, 353, 700, 712, 1000]
POINTS = [sign * size for size in SIZES for sign in (1, -1)]


def sigmoid(u):
    return 1 / (1 + mp.exp(-u))


def softplus(u):
    return mp.log(1 + mp.exp(u))


def gelu(u):
    return u * mp.erfc(-u / mp.sqrt(2)) / 2


def elu(u):
    return u if u > 0 else mp.exp(u) - 1


def tanh_gelu(u):
    return u / 2 * (1 + mp.tanh(mp.sqrt(2 / mp.pi) * (u + mp.mpf("0.044715") * u**3)))


NAMED = {
    "y = relu(x)": lambda u: max(u, 0 * u),
    "y = leaky_relu(x, 0.01)": lambda u: max(u, u / 100),
    "y = elu(x)": elu,
    "y = sigmoid(x)": sigmoid,
    "y = tanh(x)": mp.tanh,
    "y = softplus(x)": softplus,
    "y = silu(x)": lambda u: u * sigmoid(u),
    "y = mish(x)": lambda u: u * mp.tanh(softplus(u)),
    "y = gelu(x)": gelu,
}
SPELLED = {
    "y = 1/(1 + exp(-x))": sigmoid,
    "e = exp(x)\nd = 1 + e\ny = e/d": sigmoid,
    "y = (1 + tanh(x/2))/2": sigmoid,
    "p = sigmoid(x)\ny = (1 - p)**2": lambda u: sigmoid(-u) ** 2,
    "y = 4/(exp(x) + exp(-x))**2": lambda u: mp.sech(u) ** 2,
    "p = sigmoid(x)\ny = p - p**2": lambda u: sigmoid(u) * sigmoid(-u),
    "y = log(1 + exp(x))": softplus,
    "y = max(x, 0) + log(1 + exp(-abs(x)))": softplus,
    "s(u) = 1/(1 + exp(-u))\ny = -log(1 - s(x))": softplus,
    "y = (exp(x) - exp(-x))/(exp(x) + exp(-x))": mp.tanh,
    "y = (exp(2*x) - 1)/(exp(2*x) + 1)": mp.tanh,
    "y = 2*sigmoid(2*x) - 1": mp.tanh,
    "y = x/(1 + exp(-2*x))": lambda u: u * sigmoid(2 * u),
    "y = x*tanh(log(1 + exp(x)))": lambda u: u * mp.tanh(softplus(u)),
    "y = 0.5*x*(1 + erf(x/sqrt(2)))": gelu,
    "y = 0.5*x*(1 + tanh(sqrt(2/pi)*(x + 0.044715*x**3)))": tanh_gelu,
    "y = where(x > 0, x, exp(x) - 1)": elu,
    "e = exp(x)\ny = where(x > 0, x, e - 1)": elu,
    "y = (x > 0)*x + (x <= 0)*(exp(x) - 1)": elu,
    "y = 1/(3 + 2**-x)": lambda u: 1 / (3 + 2**-u),
    "y = 1.7159*tanh(2*x/3)": lambda u: mp.mpf("1.7159") * mp.tanh(2 * u / 3),
    "y = exp(-x**2)": lambda u: mp.exp(-(u**2)),
}
ACTIVATIONS = NAMED | SPELLED
CASES = [(text, "numpy") for text in ACTIVATIONS] + [(text, "numba") for text in NAMED]
dtypes = pytest.mark.parametrize("dtype", TOLERANCE)


@pytest.fixture(autouse=True)
def strict_floats():
    with np.errstate(all="raise"), mp.workdps(DIGITS):
        yield


@functools.cache
def compiled(text, backend, target=None):
    if backend != "numpy":
        need_module(backend)
    if target is None:
        return symnn.Model(text, inputs={"x": "D"}).compile(backend, wrt=["x"])
    model = symnn.Model(text, inputs={"z": "K", "y": target}, loss="E")
    return model.compile(backend, wrt=["z"])


def assert_accurate(actual, expected, dtype):
    """Relative error where the true value is a normal number; absolute error below that."""
    assert actual.dtype == dtype
    floor = mp.mpf(float(np.finfo(dtype).tiny))
    for place, (got, true) in enumerate(zip(np.ravel(actual), expected, strict=True)):
        allowed = TOLERANCE[dtype] * abs(true) if abs(true) >= floor else floor
        assert abs(float(got) - true) <= allowed, (place, got, mp.nstr(true, 17))


def exact(array):
    return [mp.mpf(float(value)) for value in np.ravel(array)]


def differences(function, u):
    """The value, slope and curvature, by central differences."""
    with mp.workdps(DIGITS + 80):
        h = min(abs(u), 1) * mp.mpf(10) ** -20
        below, value, above = function(u - h), function(u), function(u + h)
        return value, (above - below) / (2 * h), (above - 2 * value + below) / h**2


@dtypes
@pytest.mark.parametrize(("text", "backend"), CASES)
def test_activations_and_two_derivatives(text, backend, dtype):
    f, x = compiled(text, backend), np.array(POINTS, dtype)
    ones = np.ones_like(x)
    rows = [differences(ACTIVATIONS[text], u) for u in exact(x)]
    values, slopes, curvatures = zip(*rows, strict=True)
    assert_accurate(f.forward({}, x), values, dtype)
    assert_accurate(f.grad({}, x, upstream=ones)["x"], slopes, dtype)
    assert_accurate(f.hvp({}, {"x": ones}, x, upstream=ones)["x"], curvatures, dtype)


@dtypes
@pytest.mark.parametrize(("text", "backend"), CASES)
def test_the_largest_floats_follow_the_asymptotes(text, backend, dtype):
    largest = float(np.finfo(dtype).max)
    x = np.array([s * u for u in (largest**0.4, largest**0.6, largest) for s in (1, -1)], dtype)
    f, ones = compiled(text, backend), np.ones_like(x)
    values, slopes = [], []
    for u in exact(x):
        far = 5000 * mp.sign(u)
        value, further = ACTIVATIONS[text](far), ACTIVATIONS[text](2 * far)
        slopes.append(mp.chop((further - value) / far, 1e-100))
        values.append(value + slopes[-1] * (u - far))
    assert_accurate(f.forward({}, x), values, dtype)
    assert_accurate(f.grad({}, x, upstream=ones)["x"], slopes, dtype)
    assert not f.hvp({}, {"x": ones}, x, upstream=ones)["x"][:4].any()


@pytest.mark.parametrize(("text", "backend"), CASES)
def test_nan_in_gives_nan_out(text, backend):
    f, x = compiled(text, backend), np.array([np.nan, 1.0])
    assert np.isnan(f.forward({}, x)).tolist() == [True, False]
    assert np.isnan(f.grad({}, x, upstream=np.ones(2))["x"]).tolist() == [True, False]


@pytest.mark.parametrize(
    ("text", "slopes"),
    [("y = x*tanh(exp(x))", [0, 1]), ("e = exp(-x)\ny = exp(-e)", [0, 0])],
)
def test_an_exponential_inside_a_saturating_function(text, slopes):
    gradient = compiled(text, "numpy").grad({}, [-1000.0, 1000], upstream=np.ones(2))
    assert gradient["x"].tolist() == slopes


BINARY = [
    "p = sigmoid(z)\nE = -sum(y*log(p) + (1 - y)*log(1 - p))",
    "p = 1/(1 + exp(-z))\nq = 1 - p\nE = -y @ log(p) - (1 - y) @ log(q)",
    "e = exp(z)\np = e/(1 + e)\nE = -batch_mean(sum(log(p**y * (1 - p)**(1 - y))))",
    "E = sum(log(1 + exp(z)) - y*z)",
    "E = sum(max(z, 0) - z*y + log(1 + exp(-abs(z))))",
    "E = sum((1 - y)*z + log(1 + exp(-z)))",
]
MULTICLASS = [
    "p = softmax(z)\nE = -sum(y*log(p))",
    "E = -batch_mean(y @ log_softmax(z))",
    "e = exp(z)\ns = sum(e)\nq = e/s\nE = -sum(y*log(q))",
    "m = max(z)\ne = exp(z - m)\nq[k] = e[k]/sum(e[j], j)\nE = -sum(y[k]*log(q[k]), k)",
    "s = z - max(z)\nl = s - log(sum(exp(s)))\nE = -sum(y*l)",
    "E = sum(y)*log(sum(exp(z))) - y @ z",
    "m = max(z)\nl = m + log(sum(exp(z - m)))\nE = sum(y*(l - z))",
]
LOGITS = [
    (40, 0, -3),
    (0, 40, 1),
    (1000, -1000, 0),
    (-800, -800, -801),
    (0.5, 0.2, -1),
    (700, 0, 1),
]
TARGETS = [(1, 0, 0), (0, 0, 1), (0.25, 0.5, 0.25), (2, 0, 0.5), (0, 0, 0)]


def losses(texts):
    return pytest.mark.parametrize(
        ("text", "backend"), [(texts[0], "numba"), *((text, "numpy") for text in texts)]
    )


@dtypes
@losses(BINARY)
def test_binary_cross_entropy(text, backend, dtype):
    f = compiled(text, backend, "K")
    for u in np.array(POINTS, dtype)[:, None]:
        for y in (0, 1, 0.25):
            target, (logit,) = np.array([y], dtype), exact(u)
            loss, gradient = f.loss_and_grad({}, u, target)
            assert_accurate(loss, [y * softplus(-logit) + (1 - y) * softplus(logit)], dtype)
            assert_accurate(gradient["z"], [sigmoid(logit) - y], dtype)
            curvature = f.hvp({}, {"z": np.ones_like(u)}, u, target)["z"]
            assert_accurate(curvature, [sigmoid(logit) * sigmoid(-logit)], dtype)


def softmax(z):
    weights = [mp.exp(u) for u in exact(z)]
    return [weight / mp.fsum(weights) for weight in weights]


def softmax_backward(p, g):
    return [p[k] * mp.fsum(p[j] * (g[k] - g[j]) for j in range(len(p))) for k in range(len(p))]


@dtypes
@losses(MULTICLASS)
def test_multiclass_cross_entropy_for_any_targets(text, backend, dtype):
    f, direction = compiled(text, backend, "K"), np.array([1, -2, 0.5], dtype)
    for z in np.array(LOGITS, dtype):
        for y in TARGETS:
            p, target = softmax(z), np.array(y, dtype)
            loss, gradient = f.loss_and_grad({}, z, target)
            assert_accurate(loss, [-mp.fdot(y, map(mp.log, p))], dtype)
            assert_accurate(gradient["z"], [sum(y) * p[k] - y[k] for k in range(3)], dtype)
            curvature = [sum(y) * value for value in softmax_backward(p, exact(direction))]
            assert_accurate(f.hvp({}, {"z": direction}, z, target)["z"], curvature, dtype)


@dtypes
@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_softmax_and_its_backward_pass(backend, dtype):
    f, upstream = compiled("y = softmax(x)", backend), np.array([1, -2, 0.5], dtype)
    for z in np.array(LOGITS, dtype):
        assert_accurate(f.forward({}, z), softmax(z), dtype)
        expected = softmax_backward(softmax(z), exact(upstream))
        assert_accurate(f.grad({}, z, upstream=upstream)["x"], expected, dtype)


@losses(
    [
        *MULTICLASS,
        "E = logsumexp(z) - sum(y*z)",
        "p = softmax(z)\nE = -sum(p*log(p))",
        "p = softmax(z)\nE = sum(y*(log(y) - log(p)))",
        "p = softmax(z)\nE = sum(y*log(y/p))",
        "E = sum((softmax(z) - y)**2)",
    ]
)
def test_a_masked_logit_is_as_if_absent(text, backend):
    f = compiled(text, backend, "K")
    loss, gradient = f.loss_and_grad({}, [1.0, -np.inf, 0.5], [0.25, 0, 0.75])
    short_loss, short = f.loss_and_grad({}, [1.0, 0.5], [0.25, 0.75])
    np.testing.assert_allclose(loss, short_loss, rtol=1e-13)
    np.testing.assert_allclose(gradient["z"], np.insert(short["z"], 1, 0), rtol=1e-13)


@losses(BINARY)
def test_certain_and_right_binary_predictions_cost_nothing(text, backend):
    loss, gradient = compiled(text, backend, "K").loss_and_grad({}, [np.inf, -np.inf], [1.0, 0])
    assert loss == 0 and not gradient["z"].any()


@losses([*MULTICLASS, *BINARY])
def test_a_nan_logit_shows_in_the_loss(text, backend):
    loss, gradient = compiled(text, backend, "K").loss_and_grad({}, [np.nan, 1.0], [0.0, 1])
    assert np.isnan(loss) and np.isnan(gradient["z"][0])


@pytest.mark.parametrize(
    "text",
    [
        "E = logsumexp(z) - z[y]",
        "p = softmax(z)\nE = -log(p[y])",
        "E = -log(exp(z[y])/sum(exp(z)))",
    ],
)
def test_a_class_that_is_picked_by_its_label(text):
    loss, gradient = compiled(text, "numpy", "").loss_and_grad({}, [40.0, 0], 0)
    tail = softplus(mp.mpf(-40))
    assert_accurate(loss, [tail], np.float64)
    assert_accurate(gradient["z"], [-tail, tail], np.float64)


@pytest.mark.parametrize(
    ("text", "slopes"),
    [
        ("y = where(x > 0, log(x), 0)", [0, 0, 0.25]),
        ("r = sqrt(x)\ny = where(x > 0, r, 0)", [0, 0, 0.25]),
        ("r = 1/x\ny = where(x <= 0, 1, r)", [0, 0, -1 / 16]),
        ("a = relu(x)\ny = sqrt(a)", [0, 0, 0.25]),
    ],
)
def test_a_branch_that_is_not_chosen_has_no_gradient(text, slopes):
    gradient = compiled(text, "numpy").grad({}, [-1.0, 0, 4], upstream=np.ones(3))
    assert gradient["x"].tolist() == slopes


def others(p, k):
    return mp.fsum(p[:k] + p[k + 1 :])


@pytest.mark.parametrize(
    ("loss", "reference"),
    [
        ("-sum(y*(1 - p)**2*log(p))", lambda p, s: -(others(p, 0) ** 2) * mp.log(p[0])),
        ("-sum(y*(1 - p)**0.5*log(p))", lambda p, s: -mp.sqrt(others(p, 0)) * mp.log(p[0])),
        ("-log(sum(y*p))", lambda p, s: -mp.log(p[0])),
        ("-sum((1 - y)*log(1 - p))", lambda p, s: -mp.log(others(p, 1) * others(p, 2))),
        ("sum((p - y)**2)", lambda p, s: others(p, 0) ** 2 + p[1] ** 2 + p[2] ** 2),
        ("-sum(log(y*s + (1 - y)*(1 - s)))", lambda p, s: -mp.log(s[0] * s[1] * s[2])),
        ("-sum(log(where(y == 1, s, 1 - s)))", lambda p, s: -mp.log(s[0] * s[1] * s[2])),
        ("-sum(3*y*log(s) + (1 - y)*log(1 - s))", lambda p, s: -mp.log(s[0] ** 3 * s[1] * s[2])),
        ("sum(y*sqrt(s))", lambda p, s: mp.sqrt(s[0])),
    ],
)
def test_other_losses_on_probabilities(loss, reference):
    def true_loss(*z):
        weights = [mp.exp(u) for u in z]
        right = [sigmoid(z[0]), sigmoid(-z[1]), sigmoid(-z[2])]
        return reference([weight / mp.fsum(weights) for weight in weights], right)

    f = compiled(f"p = softmax(z)\ns = sigmoid(z)\nE = {loss}", "numpy", "K")
    for z in [(40.0, 0, -3), (0, 40.0, 1), (1e3, -1e3, 0), (-1e3, 1e3, 0), (0.5, 0.2, -1)]:
        value, gradient = f.loss_and_grad({}, z, [1.0, 0, 0])
        assert_accurate(value, [true_loss(*z)], np.float64)
        slopes = [mp.diff(true_loss, z, order) for order in ((1, 0, 0), (0, 1, 0), (0, 0, 1))]
        assert_accurate(gradient["z"], slopes, np.float64)


@pytest.mark.parametrize("logits", ["z/T", "T*where(y > 0, z, -inf)"])
def test_a_temperature_has_a_gradient_beside_a_masked_logit(logits):
    text = f"s = {logits}\nE = -sum(y*log(softmax(s)))"
    f = symnn.Model(text, inputs={"z": "K", "y": "K"}, params={"T": ""}, loss="E").compile()
    masked = f.grad({"T": 2.0}, [1.0, -np.inf, 0.5], [0.25, 0, 0.75])["T"]
    np.testing.assert_allclose(masked, f.grad({"T": 2.0}, [1.0, 0.5], [0.25, 0.75])["T"], 1e-13)
