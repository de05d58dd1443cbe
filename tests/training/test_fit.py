import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import symnn
from symnn import catalogue
from symnn.training import DivergenceError, plot_decision_regions, plot_losses
from symnn.training.data import Data
from symnn.training.problem import Problem
from tests.support import need_module

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(120, 3))
Y = X @ [[1.0], [-2.0], [0.5]] + 1 + RANDOM.normal(size=(120, 1)) / 10
LABELS = X.argmax(axis=1)
LINE = symnn.mlp([3, 1])


@pytest.mark.parametrize("optimizer", ["adam", "SGD", "lbfgs"])
@pytest.mark.parametrize("reduction", ["sum", "mean"])
def test_defaults_reach_the_ridge_solution_of_the_whole_data_set(optimizer, reduction):
    model = symnn.mlp([3, 1], l2=40, reduction=reduction, notation="theta")
    design = np.column_stack([np.ones(len(X)), X])
    exact = np.linalg.solve(design.T @ design + np.diag([0, 20, 20, 20]), design.T @ Y)
    result = symnn.fit(model, X, Y, optimizer=optimizer, batch_size=16)
    assert_allclose(result.params["Theta1"], exact.T, atol=0.01)
    assert result.loss == pytest.approx(result.losses[-1], rel=1e-3)
    assert result.loss == pytest.approx(model.compile().loss(result.params, X, Y), rel=1e-12)


@pytest.mark.parametrize("options", [{}, {"l2": 3}, {"reduction": "mean", "l2": 3}], ids=str)
def test_an_epochs_gradients_average_to_the_whole_gradient(options):
    model = symnn.mlp([3, 4, 3], task="multiclass", **options)
    params = model.init()
    problem = Problem(model.system, Data(params, [X, LABELS], len(X)), list(params), "numpy")
    estimates = [
        np.hstack(problem.estimate(batch)) for batch in problem.batches(6, np.random.default_rng(0))
    ]
    loss, whole = model.compile().loss_and_grad(params, X, LABELS)
    assert len(estimates) == 6
    assert_allclose(np.mean(estimates, axis=0), np.concatenate([loss, *whole.values()], axis=None))


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_updates_are_pytorchs(optimizer):
    torch = need_module("torch")
    torch.manual_seed(0)
    layers = torch.nn.Linear(3, 3300), torch.nn.Tanh(), torch.nn.Linear(3300, 1)
    module = torch.nn.Sequential(*layers).double()
    model, start = symnn.from_torch(module, reduction="mean")
    if optimizer == "adam":
        theirs = torch.optim.Adam(module.parameters(), lr=1e-5)
    else:
        theirs = torch.optim.SGD(module.parameters(), lr=1e-5, momentum=0.9)
    for _ in range(5):
        theirs.zero_grad()
        torch.nn.functional.mse_loss(module(torch.tensor(X)), torch.tensor(Y)).backward()
        theirs.step()
    options = {"optimizer": optimizer, "learning_rate": 1e-5, "epochs": 5, "batch_size": 120}
    result = symnn.fit(model, X, Y, params=start, **options)
    for name, expected in symnn.from_torch(module)[1].items():
        assert_allclose(result.params[name] - start[name], expected - start[name], rtol=1e-6)


def test_the_seed_decides_the_result():
    first, again, other = (symnn.fit(LINE, X, Y, seed=seed, epochs=3) for seed in (1, 1, 2))
    assert first.losses == again.losses != other.losses
    assert len(first.losses) == 4


@pytest.mark.parametrize(("task", "rows"), [("multiclass", 3), ("ordinal", 2)])
@pytest.mark.parametrize("labels", [LABELS, 1.0 * LABELS[:, None]], ids=["integers", "column"])
def test_sizes_come_from_the_data(task, rows, labels):
    model = symnn.mlp(["I", "H", "K"], task=task)
    params = symnn.fit(model, X, labels, sizes={"H": 5}, epochs=1).params
    assert params["W1"].shape == (5, 3)
    assert list(params.values())[-1].shape == (rows,)
    with pytest.raises(symnn.ArgumentError, match=r"sizes=dict\(H=4\)"):
        symnn.fit(model, X, labels)


def test_vectors_are_samples_of_one_number():
    params = symnn.fit(symnn.mlp(["I", "K"]), X[:, 0], 2 * X[:, 0], optimizer="lbfgs").params
    assert_allclose(params["W1"], [[2]], atol=1e-6)


def test_one_sample_and_no_samples():
    assert symnn.fit(LINE, X[0], Y[0], optimizer="lbfgs").loss < 1e-12
    valley = symnn.Model("E = (1 - a)^2 + 100 * (b - a^2)^2", params={"a": "", "b": ""}, loss="E")
    params = symnn.fit(valley, optimizer="lbfgs").params
    assert_allclose([params["a"], params["b"]], 1, atol=1e-5)


def test_only_the_chosen_parameters_change_and_the_start_is_kept():
    start = {"W1": np.zeros((1, 3)), "b1": np.array([[5]]), "other": "ignored"}
    result = symnn.fit(LINE, X, Y, params=start, train="W1", epochs=3)
    assert_array_equal(result.params["b1"], [5])
    assert result.params["W1"].all()
    assert not start["W1"].any()


def test_float32_data_gives_float32_parameters():
    result = symnn.fit(LINE, X.astype(np.float32), Y.astype(np.float32), epochs=2)
    assert {array.dtype for array in result.params.values()} == {np.dtype(np.float32)}


def test_a_chain_learns():
    images = RANDOM.normal(size=(200, 1, 6)) / 4
    rising = RANDOM.integers(2, size=200)
    images[:, 0] += np.outer(2 * rising - 1, np.linspace(-1, 1, 6))
    convolution = catalogue.get("conv1d", O=3, K=3)
    model = catalogue.chain(convolution, "batch_norm", "relu", "flatten", "dense", "cross_entropy")
    params = symnn.fit(model, images, rising, epochs=20).params
    assert np.mean(model.compile().predict(params, images) == rising) > 0.98


def test_a_symmetric_parameter_stays_symmetric():
    x = X @ [[1, 0.5], [0, 1], [0.5, 0]]
    params = symnn.fit(catalogue.get("multivariate_gaussian"), x=x).params
    assert_array_equal(params["Sigma"], params["Sigma"].T)
    assert_allclose(params["Sigma"], np.cov(x.T, bias=True), atol=0.01)


def test_ctrl_c_gives_the_best_parameters_so_far(monkeypatch):
    batches, epochs = Problem.batches, iter(range(4))

    def interrupted(problem, *arguments):
        yield from batches(problem, *arguments)
        if next(epochs, None) is None:
            problem.flat[:] = np.nan
            raise KeyboardInterrupt

    monkeypatch.setattr(Problem, "batches", interrupted)
    result = symnn.fit(LINE, X, Y)
    assert result.interrupted
    assert len(result.losses) == 5
    assert LINE.compile().loss(result.params, X, Y) == pytest.approx(result.loss)
    assert result.loss < min(result.losses)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("optimizer", "rate"), [("sgd", 1.0), ("sgd", 1e300), ("adam", 1e3)])
def test_divergence_is_an_error(optimizer, rate):
    with pytest.raises(DivergenceError, match="diverged.*Lower learning_rate"):
        symnn.fit(LINE, X, Y, optimizer=optimizer, learning_rate=rate, epochs=5)


def test_the_bar_stays_out_of_logs_unless_asked_for(capsys):
    symnn.fit(LINE, X, Y, epochs=3)
    assert capsys.readouterr() == ("", "")
    symnn.fit(LINE, X, Y, epochs=3, progress=True)
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("model", "data", "options", "message"),
    [
        (LINE, (X,), {}, r"expected fit\(model, x, y\)"),
        (LINE, (X, Y[:5]), {}, "120 sample"),
        (LINE, (X[:0], Y[:0]), {}, "empty"),
        (LINE, (np.where(X == X[7, 1], np.nan, X), Y), {}, r"x holds nan at \(7, 1\)"),
        (LINE, (X, Y.astype(str)), {}, "real numbers"),
        (LINE, (X, Y), {"lr": 0.1}, "unknown option of fit 'lr'.*learning_rate"),
        (LINE, (X, Y), {"optimizer": "adamw"}, "Did you mean 'adam'"),
        (LINE, (X, Y), {"epochs": 0}, "epochs must be"),
        (LINE, (X, Y), {"learning_rate": 0}, "above 0"),
        (LINE, (X, Y), {"momentum": 1}, "below 1"),
        (LINE, (X, Y), {"train": "W"}, "Did you mean 'W1'"),
        (LINE, (X, Y), {"train": []}, "at least one"),
        (LINE, (X, Y), {"params": {"W1": X[:1]}}, "b1 is missing"),
        (LINE.compile(), (X, Y), {}, "takes a Model"),
        (catalogue.get("dense"), (X,), {}, "a loss"),
        (symnn.mlp([3, 3], task="multiclass"), (X, LABELS + 1), {}, "1-based"),
        (symnn.mlp([3, 1], task="binary"), (X, 2.0 * (Y > 0) - 1), {}, "from 0 to 1"),
    ],
)
def test_bad_calls(model, data, options, message):
    with pytest.raises(symnn.SymnnError, match=message):
        symnn.fit(model, *data, **options)


def test_plots():
    left, right = need_module("matplotlib.figure").Figure().subplots(1, 2)
    model = symnn.mlp([2, 1], task="binary")
    result = symnn.fit(model, X[:, :2], X[:, 0] > 0, epochs=3)
    assert_array_equal(plot_losses(result, left).lines[0].get_ydata(), result.losses)

    plot_decision_regions(model, {"W1": [[1, 0]], "b1": [0]}, X[:, :2], X[:, 0] > 0, right)
    regions, dots = right.collections
    assert_array_equal(regions.get_array()[:, [0, -1]].mean(axis=0), [0, 1])
    assert_array_equal(dots.get_array(), X[:, 0] > 0)
    with pytest.raises(symnn.ArgumentError, match="two features"):
        plot_decision_regions(model, result.params, X)
