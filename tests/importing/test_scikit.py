import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import symnn
from tests.support import need_module

networks = need_module("sklearn.neural_network")
linear = need_module("sklearn.linear_model")
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(60, 3))
LABELS = {
    "names": np.array(["pear", "fig", "plum"])[X.argmax(axis=1)],
    "two numbers": np.where(X[:, 0] > 0, 7, -1),
    "booleans": X[:, 0] > 0,
}
SHORT = {"hidden_layer_sizes": (5, 4), "max_iter": 10, "solver": "lbfgs", "random_state": 0}


def assert_same_classifier(estimator, **options):
    model, params = symnn.from_sklearn(estimator, **options)
    f = model.compile()
    found = f.forward(params, X)
    assert_allclose(found, estimator.predict_proba(X)[:, -found.shape[1] :], rtol=1e-10)
    assert_array_equal(f.predict(params, X), estimator.predict(X), strict=found.shape[1] == 1)
    return model, params


@pytest.mark.parametrize("labels", [*LABELS.values(), 1 * (X > 0)], ids=[*LABELS, "multilabel"])
@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic", "identity"])
def test_classifier(activation, labels):
    assert_same_classifier(networks.MLPClassifier(activation=activation, **SHORT).fit(X, labels))


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
@pytest.mark.parametrize("intercept", [True, False])
def test_logistic_regression(labels, intercept):
    estimator = linear.LogisticRegression(fit_intercept=intercept).fit(X, labels)
    assert_same_classifier(estimator, notation="theta")
    assert_same_classifier(estimator.sparsify())


@pytest.mark.parametrize("y", [X[:, 0], X[:, :2]], ids=["one output", "two"])
def test_regressor(y):
    estimator = networks.MLPRegressor(**SHORT).fit(X, y)
    model, params = symnn.from_sklearn(estimator)
    assert_allclose(model.compile().predict(params, X).squeeze(), estimator.predict(X), rtol=1e-10)


def test_scikit_learns_own_loss_and_labels_carry_over(tmp_path):
    estimator = networks.MLPClassifier(alpha=0.5, **SHORT).fit(X, LABELS["names"])
    model, params = symnn.from_sklearn(estimator, reduction="mean", l2=0.5)
    model.save(tmp_path / "fruit.toml")
    loaded = symnn.load(tmp_path / "fruit.toml")
    result = symnn.fit(loaded, X, LABELS["names"], params=params, epochs=1)
    assert result.losses[0] == pytest.approx(estimator.loss_, rel=1e-10)
    assert_array_equal(loaded.compile().predict(params, X), estimator.predict(X))


def test_weights_are_copies():
    estimator = linear.LogisticRegression().fit(X, LABELS["booleans"])
    params = symnn.from_sklearn(estimator)[1]
    assert not np.shares_memory(params["W1"], estimator.coef_)
    assert not np.shares_memory(params["b1"], estimator.intercept_)


def test_refusals():
    with pytest.raises(symnn.ArgumentError, match="Ridge is not supported"):
        symnn.from_sklearn(linear.Ridge().fit(X, X))
    with pytest.raises(symnn.ArgumentError, match="not fitted"):
        symnn.from_sklearn(networks.MLPClassifier())
    with pytest.raises(symnn.ArgumentError, match="loss='poisson'"):
        symnn.from_sklearn(networks.MLPRegressor(loss="poisson", **SHORT).fit(X, X[:, 0] ** 2))
