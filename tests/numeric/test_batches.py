"""Large batches, threads, and what a caller may rely on."""

import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import symnn
from symnn.compiling import compile_system
from symnn.numeric.evaluation import checked, evaluate

RNG = np.random.default_rng(2)


@pytest.fixture(scope="module")
def model():
    return symnn.mlp([3, 8, 4], activation="tanh", task="multiclass", reduction="mean", l2=0.5)


def data(count):
    return RNG.normal(size=(count, 3)), RNG.integers(0, 4, count)


def reference(params, x, labels):
    """The output, and the gradient by the first weights."""
    a = np.tanh(x @ params["W1"].T + params["b1"])
    p = np.exp(a @ params["W2"].T + params["b2"])
    p /= p.sum(1, keepdims=True)
    delta = (p - np.eye(4)[labels]) @ params["W2"] * (1 - a**2)
    return p, (delta.T @ x + 0.5 * params["W1"]) / len(x)


def test_blocks_give_the_whole_batch_s_answer(model):
    f, params, (x, y) = model.compile(), model.init(), data(50_001)
    p, gradient = reference(params, x, y)
    np.testing.assert_allclose(f.forward(params, x), p, rtol=1e-12)
    np.testing.assert_allclose(f.grad(params, x, y)["W1"], gradient, rtol=1e-10)


@pytest.mark.parametrize("dtype", [np.float64, np.uint8])
def test_memory_is_flat_in_the_batch(model, dtype):
    f, params, peaks = model.compile(), model.init(), []
    for count in (100_000, 100_000, 1_000_000):
        x, y = data(count)
        x = abs(x).astype(dtype)
        tracemalloc.start()
        f.loss_and_grad(params, x, y)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 2.5 * peaks[1]  # the lanes' peaks may or may not coincide


def test_concurrent_calls_agree_and_leave_blas_as_it_was(model):
    f, params, (x, y) = model.compile(), model.init(), data(40_000)
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda _: f.grad(params, x, y)["W1"], range(12)))
        assert threadpool_info() == before
    assert len({result.tobytes() for result in results}) == 1


def test_arguments_stay_whole_and_results_are_the_caller_s():
    equations = "u = x\ny = u + b + c\nv = y\nk = ones(D)"
    model = symnn.Model(equations, {"x": "D"}, {"b": "D", "c": "D", "unused": "D"}, output="v")
    f, x = model.compile(wrt=["x", "b", "c", "unused"]), RNG.normal(size=(2, 3))
    x.flags.writeable = False
    params = dict.fromkeys(["b", "c", "unused"], x[0])
    calls = [f.values(params, x), f.grad(params, x, upstream=x), f.grad(params, x, upstream=x)]
    results = [result for call in calls for result in call.values()]
    for place, result in enumerate(results):
        assert result.flags.writeable
        assert not any(np.shares_memory(result, other) for other in (x, *results[:place]))
    np.testing.assert_array_equal(calls[1]["unused"], np.zeros(3))


def test_functions_can_be_pickled(model):
    f, params, (x, y) = model.compile(wrt="W1"), model.init(), data(5)
    f.grad(params, x, y)
    for grad in (pickle.loads(pickle.dumps(f)).grad, pickle.loads(pickle.dumps(f.grad))):
        assert list(grad(params, x, y)) == ["W1"]
        np.testing.assert_allclose(grad(params, x, y)["W1"], reference(params, x, y)[1])


def test_batches_of_a_population_average_to_the_whole(model):
    f, params, (x, y) = compile_system(model.system, population=12), model.init(), data(12)
    halves = [f.grad(params, x[k::2], y[k::2])["W1"] for k in range(2)]
    np.testing.assert_allclose(sum(halves) / 2, reference(params, x, y)[1])


def test_the_source_stands_alone_whatever_the_names(tmp_path):
    equations = "total = np * lambda / n + θ  # ''' \"\"\"\nt1 = sum(total**2)\nlen = t1 / dtype"
    shapes = {"np": "n", "lambda": "dtype"}, {"θ": "n"}
    model = symnn.Model(equations.replace("lambda", "sum(lambda)"), *shapes, loss="len")
    (tmp_path / "network.py").write_text(model.compile().source, encoding="utf-8")
    script = """
import sys
sys.modules.update(symnn=None, sympy=None, scipy=None, threadpoolctl=None)
import network
loss, gradients = network.loss_and_grad({"\\u03b8": [1, 2]}, [2, 4], [3])
print(loss, *gradients["\\u03b8"])
"""
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert (run.stderr, run.stdout.split()) == ("", ["80.0", "8.0", "16.0"])


def test_equations_can_be_evaluated_once(model):
    params, (x, y) = model.init(), data(1)
    given, sizes = checked(model.system, {**params, "x": x[0].tolist(), "y": int(y[0])})
    (p,) = evaluate(model.system.program, given, [model.system.output], sizes)
    np.testing.assert_allclose(p, reference(params, x, y)[0])
    np.testing.assert_array_equal(given[model.system.tensor("y")], np.eye(4)[y])


def test_numpy_s_settings_are_left_as_they_were():
    f, x = symnn.Model("y = x - mean(x)", {"x": "D"}).compile(), RNG.normal(size=(600, 600))
    before = np.getbufsize(), np.geterr()
    np.testing.assert_allclose(f.forward({}, x), x - x.mean(1, keepdims=True), atol=1e-14)
    assert (np.getbufsize(), np.geterr()) == before
