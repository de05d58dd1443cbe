"""Fused kernels against textbook backpropagation and PyTorch's autograd."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import symnn
from tests.reference import networks
from tests.support import need_module

TOLERANCE = {np.float64: 1e-11, np.float32: 1e-4}


def assert_close(ours, expected, tolerance=1e-11, what=""):
    assert np.shape(ours) == np.shape(expected), what
    np.testing.assert_allclose(ours, expected, 0, tolerance * np.max(abs(expected)), err_msg=what)


class Network:
    """An `mlp` with its data, and what the reference makes of them."""

    def __init__(self, sizes, dtype=np.float64, notation="standard", **options):
        self.random, self.sizes, self.dtype = np.random.default_rng(0), sizes, dtype
        self.notation, self.options = notation, {"activation": "tanh"} | options
        self.layers = [
            (self.draw(size, fan_in) / dtype(fan_in**0.5), self.draw(size))
            for fan_in, size in zip(sizes, sizes[1:], strict=False)
        ]
        self.params = networks.named(self.layers, notation)
        self.f = symnn.mlp(sizes, notation=notation, **self.options).compile(backend="numba")

    def draw(self, *shape):
        return self.random.normal(size=shape).astype(self.dtype)

    def data(self, count):
        y = networks.one_hot(self.random.integers(self.sizes[-1], size=count), self.sizes[-1])
        return self.draw(count, self.sizes[0]), y.astype(self.dtype)

    def check(self, x, y, params=None):
        targets = y if y.ndim == 2 else networks.one_hot(y, self.sizes[-1])
        _, loss, gradients = networks.backpropagate(
            self.layers, np.float64(x), targets, **self.options
        )
        ours, grads = self.f.loss_and_grad(params or self.params, x, y)
        assert_close(ours, loss, TOLERANCE[self.dtype])
        for name, expected in networks.named(gradients, self.notation).items():
            assert grads[name].dtype == self.dtype
            assert_close(grads[name], expected, TOLERANCE[self.dtype], f"{name}, {len(x)} samples")


@pytest.mark.parametrize(
    ("machine", "dtype", "sizes", "options"),
    [
        ("host", np.float32, [67, 25, 3], {"task": "multiclass", "reduction": "mean"}),
        ("avx2", np.float64, [2, 33, 9], {"task": "multilabel", "notation": "theta", "l2": 0.3}),
        ("neon", np.float32, [19, 17, 1], {"activation": "gelu", "loss": "huber"}),
    ],
)
def test_batches_that_end_anywhere_in_a_panel(machine, dtype, sizes, options, registers, declined):
    registers(machine)
    network = Network(sizes, dtype, **options)
    for count in (1, 3, 1001, 1024, 20_011):
        network.check(*network.data(count))
    assert not declined()


def test_wide_layers_in_several_blocks_on_threads(three_threads, monkeypatch, declined):
    monkeypatch.setattr("symnn.numeric.fused.driver._BLOCKS_PER_RUN", 2)
    network = Network([290, 203, 150, 2])
    x, y = network.data(1700)
    network.check(x, y)
    network.check(x[:3], y[:3])
    expected = networks.backpropagate(network.layers, x, y, activation="tanh")[0]
    assert_close(network.f.forward(network.params, x), expected)
    assert not declined()


def test_any_strides_and_integer_labels(three_threads, declined):
    network = Network([21, 8, 5], task="multiclass")
    x, y = network.data(500)
    turned = {name: np.asfortranarray(array) for name, array in network.params.items()}
    unaligned = np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)
    network.check(np.asfortranarray(x), y, turned)
    network.check(np.repeat(x, 2, axis=1)[::-1, ::2], np.broadcast_to(y[0], y.shape))
    network.check(unaligned, np.repeat(y.argmax(axis=1), 2)[::2])
    assert not declined()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_inputs_of_any_type(dtype, declined):
    network = Network([21, 8, 5], dtype, task="multilabel")
    x, y = network.random.integers(0, 200, (90, 21)), network.data(90)[1]
    network.layers[0][0][:] /= 100
    for other in (np.uint8, np.int16, np.int64, np.longlong, ">i8", np.float16, np.float32, ">f4"):
        network.check(x.astype(other), y.astype(bool))
    assert not declined()


def test_calls_from_threads_repeat_exactly_and_leave_earlier_results(three_threads):
    network = Network([5, 12, 2])
    batches = [network.data(700) for _ in range(4)]
    first = [network.f.grad(network.params, *batch) for batch in batches]
    copies = pickle.loads(pickle.dumps(first))
    other = pickle.loads(pickle.dumps(network.f))
    with ThreadPoolExecutor(4) as pool:
        again = list(pool.map(lambda batch: other.grad(network.params, *batch), batches * 20))
    network.f.grad(network.params, *network.data(700))
    np.testing.assert_equal(first, copies)
    np.testing.assert_equal(again, copies * 20)


def test_a_bad_sample_spoils_nothing_but_its_own_call():
    network = Network([5, 12, 2])
    x, y = network.data(200)
    spoiled = x.copy()
    spoiled[-1] = np.nan
    assert np.isnan(network.f.forward(network.params, spoiled)).any(axis=1).nonzero()[0] == [199]
    assert np.isnan(network.f.grad(network.params, spoiled, y)["W1"]).all()
    network.check(x[:197], y[:197])


def test_a_million_samples_take_no_more_memory_and_keep_their_accuracy():
    network = Network([3, 8, 1], np.float32)
    x, y = (np.asfortranarray(np.tile(array, (250_000, 1))) for array in network.data(4))
    network.f.loss_and_grad(network.params, x, y)
    tracemalloc.start()
    loss, gradients = network.f.loss_and_grad(network.params, x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000
    _, few, layers = networks.backpropagate(network.layers, x[:4], y[:4], activation="tanh")
    assert_close(loss, 250_000 * few, 1e-5)
    assert_close(gradients["W1"], 250_000 * layers[0][0], 1e-5)


def test_a_long_sum_keeps_its_accuracy(declined):
    x = np.full((16, 3, 70_001), 0.1, np.float32)
    f = symnn.Model("y = sum(sqrt(x))", inputs={"x": "C T"}).compile("numba")
    assert_close(f.forward({}, x), np.full(16, x[0].size * 0.1**0.5), 3e-5)
    assert not declined()


def test_equal_layers_share_their_code(monkeypatch, declined):
    from symnn.numeric.fused import kernels

    monkeypatch.setattr(kernels, "MOST_INSTRUCTIONS", 10_000)
    network = Network([8] * 25)
    network.check(*network.data(100))
    assert not declined()


@pytest.mark.parametrize("seed", range(100, 116))
def test_random_equations(seed, registers, three_threads, declined):
    torch = need_module("torch")
    models = need_module("tests.numeric.random_models").RandomModel
    skipped = ("layer_look_up", "layer_matrices", "layer_over_samples")
    case = type("Fusable", (models,), dict.fromkeys(skipped, lambda self: None))(seed)
    registers(("host", "avx2")[seed % 2])
    chosen, case.count = case.rng.integers(case.count, size=75), 75
    inputs = {name: case.arrays[name][chosen] for name in case.shapes["inputs"]}
    inputs[case.first] += 0.1 * case.rng.normal(size=inputs[case.first].shape)
    wrt = [name for name, array in case.arrays.items() if array.dtype == float]
    tensors = {
        k: torch.tensor(v, requires_grad=k in wrt) for k, v in (case.arrays | inputs).items()
    }
    if case.loss is None:
        inputs["upstream"] = case.rng.normal(size=case.output(tensors).shape)
    objective = case.objective(tensors, inputs.get("upstream"))
    gradients = torch.autograd.grad(objective, [tensors[name] for name in wrt])
    loss, ours = case.model.compile("numba", wrt=wrt).loss_and_grad(case.arrays, **inputs)
    for got, wanted in zip((loss, *ours.values()), (objective, *gradients), strict=True):
        np.testing.assert_allclose(got, wanted.detach(), 1e-8, 1e-9, err_msg=repr(case.model))
    assert not declined()


@pytest.mark.parametrize(
    ("equations", "expected", "reason"),
    [
        ("y = x - batch_mean(x @ A)", lambda x, A: x - (x @ A).mean(0), "coupled"),
        ("y = x @ inv(A)", lambda x, A: x @ np.linalg.inv(A), "matrix function"),
        ("B = A @ A.T; y = tanh(x @ B)", lambda x, A: np.tanh(x @ A @ A.T), "of parameters"),
    ],
)
def test_numpy_takes_what_cannot_be_fused(equations, expected, reason, declined):
    random = np.random.default_rng(0)
    x, A = random.normal(size=(5, 90)), random.normal(size=(90, 90))
    f = symnn.Model(equations, inputs={"x": "D"}, params={"A": "D D"}).compile("numba")
    assert_close(f.forward({"A": A}, x), expected(x, A), 1e-9)
    assert reason in declined()[0]


def test_look_ups_in_a_short_axis_are_fused(declined):
    random = np.random.default_rng(0)
    table, tokens = random.normal(size=(7, 3)), random.integers(6, size=(40, 2))
    table[6] = np.nan  # never looked up
    model = symnn.Model(
        "h[t, d] = W[token[t], d]; E = sum(h**2)",
        inputs={"token": "T"},
        params={"W": "V D"},
        loss="E",
    )
    loss, gradients = model.compile("numba").loss_and_grad({"W": table}, tokens)
    assert_close(loss, (table[tokens] ** 2).sum())
    counts = np.bincount(tokens.ravel(), minlength=7)
    assert_close(gradients["W"], 2 * counts[:, None] * np.nan_to_num(table))
    assert not declined()
