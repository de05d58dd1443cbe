"""Small models that between them use the whole equation language."""

import symnn

_CLASSES = {"inputs": {"x": "I", "y": "K"}, "params": {"W": "K I", "b": "K"}, "loss": "E"}
_SOFTMAX = _CLASSES | {"assume": ["sum(y) == 1"]}
_BINARY = {"inputs": {"x": "I", "y": ""}, "params": {"w": "I", "b": ""}, "loss": "E"}
_NORM = {"inputs": {"x": "D"}, "params": {"w": "D", "b": "D"}, "constants": {"eps": 1e-5}}
_CROSS_ENTROPY = "E = -(y * log(p) + (1 - y) * log(1 - p))"

MODELS = {
    "softmax": ("z = W @ x + b; p = softmax(z); E = -sum(y * log(p))", _SOFTMAX),
    "softmax in one line": ("p = softmax(W @ x + b); E = -sum(y * log(p))", _SOFTMAX),
    "softmax spelled out": (
        "z = W @ x + b; e = exp(z); s = sum(e); p = e / s; E = -sum(y * log(p))",
        _SOFTMAX,
    ),
    "softmax by index": (
        "z = W @ x + b; p[k] = exp(z[k]) / sum(exp(z[j]), j); E = -y @ log(p)",
        _SOFTMAX,
    ),
    "softmax with a shared part": (
        "z = W @ x + b; e = exp(z); p = e / sum(e); E = -sum(y * log(p)) + sum(e * y)",
        _SOFTMAX,
    ),
    "sigmoid": (f"z = w @ x + b; p = sigmoid(z); {_CROSS_ENTROPY}", _BINARY),
    "sigmoid spelled out": (
        f"z = w @ x + b; e = exp(-z); p = 1/(1 + e); {_CROSS_ENTROPY}",
        _BINARY,
    ),
    "bias unit": (
        "z = A @ with_bias(x); a = tanh(z); v = B @ with_bias(a)\n"
        "E = batch_mean(sum((v - y)**2)) + sum(A[:, 1:]**2)",
        {"inputs": {"x": "I", "y": "K"}, "params": {"A": "H I+1", "B": "K H+1"}, "loss": "E"},
    ),
    "activations": (
        "f(u) = u * sigmoid(2*u)\nz = W @ x + b\n"
        "a = gelu(z) + mish(z) * elu(z, 0.5) + leaky_relu(z, 0.1) + f(z) + softplus(z)\n"
        "E = sum(where(abs(a - y) <= 1, (a - y)**2 / 2, abs(a - y) - 0.5)) + max(z)",
        _CLASSES,
    ),
    "layer norm": (
        "mu = mean(x); c = x - mu; v = mean(c**2); r = 1/sqrt(v + eps); n = c * r; y = w * n + b",
        _NORM,
    ),
    "layer norm by moments": (
        "mu = mean(x); v = mean(x**2) - mu**2; r = (v + eps)**-0.5; n = (x - mu)*r; y = w*n + b",
        _NORM,
    ),
    "layer norm in two lines": (
        "r = 1/sqrt(mean((x - mean(x))**2) + eps); n = (x - mean(x)) * r; y = w * n + b",
        _NORM,
    ),
    "batch norm": (
        "mu = batch_mean(x); r = 1/sqrt(batch_mean((x - mu)**2) + eps); n = (x - mu) * r\n"
        "y = w * n + b",
        _NORM,
    ),
    "attention": (
        "S = Q @ K.T / sqrt(D); M[t, s] = where(s <= t, S[t, s], -inf); P = softmax(M); O = P @ V",
        {"inputs": {"Q": "T D", "K": "T D", "V": "T C"}},
    ),
    "convolution against targets": (
        "y[t] = sum(w[k] * x[t + k], k); E = sum((y - d)**2)",
        {"inputs": {"x": "T", "d": "M"}, "params": {"w": "K"}, "loss": "E"},
    ),
    "stride, padding and pooling": (
        "p = pad(x, 1); y[c, t] = sum(w[c, k] * p[2*t + k], k)\n"
        "m[c, t] = max(y[c, 2*t + a], a < 2); f = flatten(m)",
        {"inputs": {"x": "9"}, "params": {"w": "2 3"}},
    ),
    "differences": (
        "d[t] = x[t] - x[t - 1]; c[t] = sum(w[k] * x[t - k], k)\n"
        "E = sum(concat(d, c)**3) + x[0] * x[-1]",
        {"inputs": {"x": "5"}, "params": {"w": "2"}, "loss": "E"},
    ),
    "differences of pooled strides": (
        "z[t] = sum(k[j] * x[2*t + 3*j], j); m[t] = max(z[2*t + a], a < 2)\n"
        "d[t] = m[t + 1] - m[t]; E = sum(d**2)",
        {"inputs": {"x": "14"}, "params": {"k": "2"}, "loss": "E"},
    ),
    "Gaussian process": (
        "K[i, j] = exp(-sum(((X[i, d] - X[j, d]) * w[d])**2, d)); C = K + exp(s) * eye(M)\n"
        "E = y @ inv(C) @ y / 2 + log(det(C)) / 2",
        {"inputs": {"X": "M D", "y": "M"}, "params": {"w": "D", "s": ""}, "loss": "E"},
    ),
    "embedding": (
        "h[t, d] = tanh(W[token[t], d])",
        {"inputs": {"token": "T"}, "params": {"W": "V D"}},
    ),
    "recurrence": (
        "initial(h) = h0; a[t] = W @ h[t - 1] + x[t]; h[t] = tanh(a[t]); E = sum(h[-1]**2)",
        {"inputs": {"x": "T H", "h0": "H"}, "params": {"W": "H H"}, "loss": "E"},
    ),
    "recurrent layer, backwards": (
        "initial(h) = zeros(H); g[t] = sigmoid(W @ h[t + 1] + x[t]); h[t] = g[t] * h[t + 1] + x[t]",
        {"inputs": {"x": "T H"}, "params": {"W": "H H"}},
    ),
    "Laplacian": (
        "z = W @ x; u = v @ sin(z); E = (tr(diff(diff(u, x), x)) - y)**2 + sum(diff(z, x)**2)",
        {"inputs": {"x": "2", "y": ""}, "params": {"W": "3 2", "v": "3"}, "loss": "E"},
    ),
    "matrices": (
        "f = a.T @ inv(X) @ a + det(X) * tr(X @ diag(a)) + sum(pinv(B)**2) + norm(a)",
        {"params": {"X": "N N", "a": "N", "B": "3 2"}, "loss": "f"},
    ),
    "symmetric": (
        "f = x.T @ A @ x",
        {"params": {"A": "N N", "x": "N"}, "loss": "f", "assume": ["A == A.T"]},
    ),
    "monomials": (
        "phi = monomials(x, 3); E = logsumexp(w * phi)",
        {"inputs": {"x": "2"}, "params": {"w": "9"}, "loss": "E"},
    ),
}


def model(name):
    equations, keywords = MODELS[name]
    return symnn.Model(equations, **keywords)
