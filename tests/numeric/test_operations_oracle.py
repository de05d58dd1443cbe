"""Unusual index forms: values against the checker's interpreter, derivatives by differences."""

import re

import numpy as np
import pytest

import symnn
from symnn.equations.atoms import BATCH
from symnn.numeric import batches
from symnn.verify.oracle import Oracle, Point
from symnn.verify.precise import precise

INPUTS = {"x": "T", "X": "T D", "k": "T", "j": "", "s": ""}
PARAMS = {"w": "K", "A": "T T", "B": "D D", "v": "D", "c": "", "u": "T"}
SIZES = {"T": 5, "D": 3, "K": 2, BATCH.name: 3}
STEP = 1e-6
EQUATIONS = """
y[t,a] = x[t + a] * w[a]
y[t] = sum(x[t + a + b] * w[a] * w[b], a, b)
y[t] = sum(A[t + a, t + a] * w[a], a)
y[t<T] = sum(w[a] * x[t - a], a)
y[t<T] = sum(w[a] * x[2*t - 3*a + 1], a)
y[t<T] = max(x[t + a - 1], a < 3)
y[t] = x[k[t]] * u[k[t]] + A[k[t], t] + A[k[t], k[t]]
y[t,d] = X[k[t], d] * B[d, d] + u[j]
y = A[j, j] * X[j] + s
y[t] = x[k[k[t]]] * t + k[t]
y[t,r] = where(k[t] == r, u[r], 0) + where(t < r, A[t,r], c)
y[t] = sum(where(r <= t, A[t,r]*x[r], u[t]*x[r]*c), r)
y[t] = sum(where(x[r] > 0.5, u[t]*log(x[r]-0.5), 0), r)
y[t] = logsumexp(where(r <= t, x[r]*u[r], -inf), r) + 0*u[t]
y[t] = max(where(r <= t, x[r]*u[t], -inf), r)
y = softmax(X, axis=(0,1)) * sum(v) + log_softmax(X @ B, axis=0)
y = softmax(ones(D)*c) + logsumexp(ones(T)*c) + max(ones(D)*s)
y = concat(c, x, s, u*c)
y = pad(X, 1, 2, axis=(0,1), value=2) * c
y = sum(pad(X @ B, 2, axis=0) * c, axis=0)
y = with_bias(X) @ with_bias(X).T @ A
y = flatten(X.T) * c
y = reshape(flatten(X), D, T) @ u
y = reshape(X, D, T) @ u
y = diag(u) @ A @ diag(x) + diag(diag(A))
y = inv(A + 3*eye(T)) @ x * det(B) + tr(inv(A + outer(x,x) + 4*eye(T)))
y = pinv(X) @ u
y = batch_sum(outer(x, x)) @ u + batch_mean(s) * batch_size()
y = x @ batch_mean(outer(x, u)) / batch_size() + batch_sum(c)
y = sum(X)**2 + c**s + abs(c)**1.5 + s**-2
y[t,r] = sqrt(sum((X[t,d] - X[r,d]*v[d])**2, d) + 1)
initial(y) = c;y[t] = tanh(y[t-1]*x[t] + y[t-2]*u[t])
initial(y) = v;y[t] = softmax(B @ y[t+1] + X[t])
initial(h) = v;h[t] = tanh(B @ h[t-1] + u[t]);y = X @ h[-1] + h @ v
initial(h) = zeros(D);h[t] = sin(h[t-1] + X[t] - batch_mean(h[t-1]**2) + v);y = h[1:]
initial(S) = zeros(D,D);S[t] = c*S[t-1] + outer(X[t], v);y[t] = S[t] @ X[t]
initial(y) = 0;y[t] = max(y[t-1] + x[t] - c, 0.1) + where(t == 2, u[t], 0)
f = v @ tanh(X.T @ x * v);y = diff(f, x) * u + diff(diff(f, x), x) @ u
f = softmax(A @ x);y = diff(f, x) @ u + diff(f, x).T @ x
f = sin(B @ v * s);y = diff(f, v)
y = x[1:] * u[:-1] + x[0] + x[-1]*u[2]
y = X[::2, 1:] * c
y = first_max(x * u) * x
y[t] = sum(X[t + a, d] * v[d] * w[a], a, d) - mean(x[t + a], a < K)
y = monomials(v * s, 3)
y = x
y = c * 2
y = 3 + 0*s
""".strip().splitlines()


def declared(table, equations):
    """The arrays that the equations name, and two that give every size."""
    names = {"X", "w", *re.findall(r"\w+", equations)}
    return {name: shape for name, shape in table.items() if name in names}


@pytest.mark.parametrize("equations", EQUATIONS)
def test_values_and_derivatives(equations, monkeypatch):
    monkeypatch.setattr(batches, "BLOCK_BYTES", 1)
    inputs, params = declared(INPUTS, equations), declared(PARAMS, equations)
    model = symnn.Model(equations.replace(";", "\n"), inputs, params, output="y")
    system, rng, point = model.system, np.random.default_rng(0), Point(SIZES, {})
    arrays, direction = {}, {}
    for tensor in (*system.params, *system.inputs):
        shape = point.shape(tensor)
        if tensor in system.scope.index_inputs:
            arrays[tensor.name] = rng.integers(0, SIZES["T"], shape)
        else:
            arrays[tensor.name] = rng.uniform(0.1, 0.9, shape)
            direction[tensor.name] = rng.normal(size=shape)
        point.values[tensor] = precise(arrays[tensor.name])
    f = model.compile(wrt=direction)
    given = {name: arrays[name] for name in inputs}
    output = f.forward(arrays, **given)
    expected = np.array(Oracle(system.program, point).value(system.output), float)
    np.testing.assert_allclose(output, expected.reshape(np.shape(output)), 1e-10, 1e-12)

    upstream = rng.normal(size=np.shape(output))

    def at(step):
        moved = arrays | {name: arrays[name] + step * d for name, d in direction.items()}
        return f.loss_and_grad(moved, **{name: moved[name] for name in inputs}, upstream=upstream)

    (above, ahead), (below, behind), (_, gradients) = at(STEP), at(-STEP), at(0)
    slope = sum((gradients[name] * d).sum() for name, d in direction.items())
    assert slope == pytest.approx((above - below) / (2 * STEP), rel=1e-6, abs=1e-6)
    for name, product in f.hvp(arrays, direction, **given, upstream=upstream).items():
        np.testing.assert_allclose(product, (ahead[name] - behind[name]) / (2 * STEP), 1e-5, 1e-5)
