"""Every recorded step, and so every derived gradient, against the independent oracle."""

import numpy as np
import pytest

import symnn
from symnn.calculus.steps import RULES
from symnn.equations.atoms import gradient_of, total_gradient_of
from symnn.equations.nodes import Partial, entry
from symnn.equations.system import OBJECTIVE
from symnn.verify.oracle import Oracle, floats
from symnn.verify.points import Sampler
from tests.models import MODELS, model

NETWORKS = [
    {"task": task, "notation": notation, "activation": activation, "reduction": "mean", "l2": 0.5}
    for task, notation, activation in [
        ("regression", "units", "silu"),
        ("binary", "standard", "relu"),
        ("multiclass", "theta", "tanh"),
        ("multilabel", "theta", "sigmoid"),
        ("ordinal", "standard", "leaky_relu"),
        ("implicit", "units", None),
    ]
]


def oracle(derivation, forward, point):
    """An oracle in which each gradient is a difference of these forward equations."""
    plan = dict(forward)
    for tensor in (*derivation.system.params, *derivation.system.inputs, *forward):
        for name in (gradient_of(tensor), total_gradient_of(tensor)):
            if name in derivation.gradients:
                plan[name] = Partial(entry(OBJECTIVE), entry(tensor))
    return Oracle(plan, point)


def assert_equal(truth, first, second, tensor):
    values = (floats(truth.evaluate(expr, tensor.indices)) for expr in (first, second))
    message = f"{tensor}: {first} against {second}"
    np.testing.assert_allclose(*values, rtol=1e-12, atol=1e-20, equal_nan=False, err_msg=message)


def assert_steps_hold(subject):
    system, derivation = subject.system, subject.derivation
    point = Sampler(system.scope, system.assumptions).point(0)
    as_written = oracle(derivation, derivation.as_written, point)
    for tensor, body in derivation.gradients.items():
        assert_equal(as_written, entry(tensor), body, tensor)
    named = oracle(derivation, derivation.forward, point)
    assert derivation.steps
    for step in derivation.steps:
        assert step.rule in RULES
        assert_equal(named, step.before, step.after, step.target)


@pytest.mark.parametrize("name", MODELS)
def test_each_step_keeps_the_value(name):
    assert_steps_hold(model(name))


@pytest.mark.parametrize("options", NETWORKS, ids=lambda options: options["task"])
def test_each_step_of_a_network_keeps_the_value(options):
    outputs = 1 if options["task"] == "binary" else 4
    assert_steps_hold(symnn.mlp([2, 3, 5, outputs], **options))


@pytest.mark.parametrize("name", MODELS)
def test_steps_lead_from_the_name_to_the_result(name):
    derivation = model(name).derivation
    for tensor, body in derivation.gradients.items():
        chain = [entry(tensor)]
        for step in derivation.steps_of(tensor):
            assert step.before == chain[-1]
            chain.append(step.after)
        assert chain[-1] == body


def test_an_assumption_is_named_where_it_is_used():
    steps = model("softmax").derivation.steps
    assert [str(step.assumption) for step in steps if step.rule == "assumption"] == ["sum(y) == 1"]
