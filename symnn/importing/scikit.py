"""Reads scikit-learn's fitted MLPs and logistic regressions."""

from dataclasses import replace
from typing import Any

from ..equations.errors import ArgumentError, optional_module
from ..model import Model
from ..networks.initial import Array
from .dense import dense_network


def from_sklearn(estimator: Any, **options: Any) -> tuple[Model, dict[str, Array]]:
    """A fitted `MLPClassifier`, `MLPRegressor` or `LogisticRegression`, as a model and parameters.

    The loss is the task's own, summed and without a penalty, unless `mlp`'s options `reduction`,
    `l2` or `loss` say otherwise. `notation` names the parameters.
    """
    networks = optional_module("sklearn.neural_network", extra="sklearn")
    linear = optional_module("sklearn.linear_model", extra="sklearn")
    name = type(estimator).__name__
    if type(estimator) in (networks.MLPClassifier, networks.MLPRegressor):
        read = _network
    elif type(estimator) in (linear.LogisticRegression, linear.LogisticRegressionCV):
        read = _logistic
    else:
        mend = " Pass pipeline[-1], and transform the data first." if name == "Pipeline" else ""
        raise ArgumentError(
            "from_sklearn takes an MLPClassifier, an MLPRegressor or a LogisticRegression;"
            f" {name} is not supported.{mend}"
        )
    if not hasattr(estimator, "n_features_in_") and not hasattr(estimator, "coef_"):
        raise ArgumentError(f"this {name} is not fitted. Call its fit method first.")
    layers, fixed = read(estimator)
    spec, params = dense_network(layers, options, **fixed)
    if fixed["task"] in ("binary", "multiclass"):
        if len(estimator.classes_) < 2:
            raise ArgumentError(f"this {name} has seen one class only. Fit it on two or more.")
        spec = replace(spec, classes=tuple(estimator.classes_.tolist()))
    return Model.from_spec(spec), params


def _network(estimator: Any) -> tuple[list[tuple[Array, Array | None]], dict[str, str]]:
    output = estimator.out_activation_
    tasks = {
        "identity": "regression",
        "softmax": "multiclass",
        "logistic": "binary" if estimator.n_outputs_ == 1 else "multilabel",
    }
    if output not in tasks:
        raise ArgumentError(
            f"{type(estimator).__name__}(loss={estimator.loss!r}) is not supported."
        )
    layers = [(w.T, b) for w, b in zip(estimator.coefs_, estimator.intercepts_, strict=True)]
    return layers, {"task": tasks[output], "activation": estimator.activation}


def _logistic(estimator: Any) -> tuple[list[tuple[Array, Array | None]], dict[str, str]]:
    binary = len(estimator.classes_) == 2
    scheme = getattr(estimator, "multi_class", None)
    if scheme == ("multinomial" if binary else "ovr"):
        raise ArgumentError(
            f"multi_class={scheme!r} is not supported here. Leave it out and refit."
        )
    if estimator.solver == "liblinear" and not binary:
        raise ArgumentError(
            "solver='liblinear' is not supported for over two classes. Use 'lbfgs'."
        )
    weights = estimator.coef_
    weights = weights.toarray() if hasattr(weights, "toarray") else weights
    bias = estimator.intercept_ if estimator.fit_intercept else None
    return [(weights, bias)], {"task": "binary" if binary else "multiclass"}
