"""Spelled-out functions get their names, and nothing else changes."""

import pytest

import symnn
from symnn.calculus.recognise import recognise, recognised

INPUTS = {"x": "K", "v": "K", "S": "T K", "c": "", "label": ""}


def system(text):
    return symnn.Model(text, inputs=INPUTS).system


@pytest.mark.parametrize(
    ("spelled", "named"),
    [
        ("y = 1/(1 + exp(-x))", "y = sigmoid(x)"),
        ("y = (exp(-x) + 1)**-1", "y = sigmoid(x)"),
        ("y = exp(x)/(exp(x) + 1)", "y = sigmoid(x)"),
        ("y = 1/(1 + 1/exp(x))", "y = sigmoid(x)"),
        ("y = 3*v/(2 + 2*exp(c - x))", "y = 3*v*sigmoid(x - c)/2"),
        ("e = exp(x); d = 1 + e; r = 1/d; y = e*r", "y = sigmoid(x)"),
        ("y = exp(x)/(exp(x) + exp(v))", "y = sigmoid(x - v)"),
        ("y = exp(x)/(1 + exp(x))**2", "y = sigmoid(x)*sigmoid(-x)"),
        ("y = 1/(3 + 2**-x)", "y = sigmoid(log(2)*x - log(1/3))/3"),
        ("y = log(1 + exp(2*x))/2", "y = softplus(2*x)/2"),
        ("e = exp(x); y = log1p(e)", "y = softplus(x)"),
        ("y = relu(x) + log(1 + exp(-abs(x)))", "y = softplus(x)"),
        ("y = (exp(x) - exp(-x))/(exp(x) + exp(-x))", "y = tanh(x)"),
        ("a = exp(x); b = exp(-x); y = (a - b)/(a + b)", "y = tanh(x)"),
        ("y = (1 - exp(-2*x))/(1 + exp(-2*x))", "y = tanh(x)"),
        ("y = (1 - exp(x))/(1 + exp(x))", "y = -tanh(x/2)"),
        ("y = 1 - 2/(exp(2*x) + 1)", "y = tanh(x)"),
        ("y = sinh(x)/cosh(x)", "y = tanh(x)"),
        ("y = (exp(x) - exp(-x))/2", "y = sinh(x)"),
        ("y = x/(1 + exp(-x))", "y = silu(x)"),
        ("y = (1 + erf(x/sqrt(2)))/2", "y = normal_cdf(x)"),
        ("y = 0.5*x*(1 + erf(x/sqrt(2)))", "y = gelu(x)"),
        ("y = exp(x)/sum(exp(x))", "y = softmax(x)"),
        ("e = exp(x/c); s = sum(e); r = 1/s; y = r*e", "y = softmax(x/c)"),
        ("y[k] = 1/sum(exp(x[j] - x[k]), j)", "y[k] = softmax(x - x[k])[k]"),
        ("m = max(x); s = x - m; e = exp(s); y = e/sum(e)", "y = softmax(x)"),
        ("e = exp((x - max(x))/c); y = e/sum(e)", "y = softmax(x/c)"),
        ("e = exp(S); y = e/sum(e, axis=0, keepdims=True)", "y = softmax(S, axis=0)"),
        ("e = exp(S); y = e/sum(e)", "y = softmax(S, axis=(0, 1))"),
        ("e = where(v > 0, exp(x), 0); y = e/sum(e)", "y = softmax(where(v > 0, x, -inf))"),
        ("y = sum(exp(x)*v)/sum(exp(x))", "y = sum(softmax(x)*v)"),
        ("y = exp(x[label])/sum(exp(x))", "y = softmax(x)[label]"),
        ("y = exp(x - log(sum(exp(x))))", "y = softmax(x)"),
        ("y = log(sum(exp(x)))", "y = logsumexp(x)"),
        ("m = max(x); y = m + log(sum(exp(x - m)))", "y = logsumexp(x)"),
        ("t = log(sum(exp(x))); y = x - t", "y = log_softmax(x)"),
        ("m = max(x); y = x - m - log(sum(exp(x - m)))", "y = log_softmax(x)"),
        ("f(u) = u**2/(1 + exp(-u)); y = f(x)", "f(u) = u**2*sigmoid(u); y = f(x)"),
    ],
)
def test_spellings(spelled, named):
    found, expected = system(spelled), system(named)
    assert recognised(found.program)[found.output] == expected.program[expected.output]


@pytest.mark.parametrize(
    "text",
    [
        "y = x*sigmoid(x)",
        "y = 1/cosh(x)**2",
        "y = 1/(1 - exp(-x))",
        "y = 1/(1 + x**2)",
        "y = exp(x)/sum(exp(v))",
        "y = exp(x)/sum(exp(2*x))",
        "y = exp(x)/sum(v*exp(x))",
        "y = exp(x)/(1 + sum(exp(x)))",
        "y = exp(S[0])/sum(exp(S[1]))",
        "y = exp(x)/sum(exp(x[1:]))",
        "y = softmax(x + c)",
        "y = v - logsumexp(x)",
        "p = sigmoid(x); y = 2*p - 1",
        "e = exp(x); p = e/sum(e); y = p*v",
    ],
)
def test_near_misses_and_names_are_left_alone(text):
    found = system(text)
    body = found.program[found.output]
    assert recognise(body, found.program) is body


def test_a_tensor_that_a_derivative_is_taken_by_is_not_looked_through():
    found = system("e = exp(x); p = e/(1 + e); y = diff(p, e)")
    assert recognised(found.program) == found.program
