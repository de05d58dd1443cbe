"""The contenders. Each turns a case into two calls: forward, and loss with gradients.

A call returns a list of arrays in the contender's own type. Peers get their data in their own type
beforehand, use their fused layers and losses, and are compiled for the exact shapes.
"""

import functools
from types import SimpleNamespace

import numpy as np
from scipy import special

from .peers_cases import Network


def _forward_inputs(inputs):
    return {name: array for name, array in inputs.items() if name not in ("y", "upstream")}


def symnn_calls(backend, case, params, inputs):
    f = case.model().compile(backend=backend, wrt=case.wrt(params, inputs))
    given = list(_forward_inputs(inputs).values())
    every = [array for name, array in inputs.items() if name != "upstream"]
    named = {name: array for name, array in inputs.items() if name == "upstream"}

    def both():
        loss, gradients = f.loss_and_grad(params, *every, **named)
        return [loss, *gradients.values()]

    return lambda: [f.forward(params, *given)], both


def torch_calls(case, params, inputs, compiled=False):
    import torch
    from torch.nn import functional

    def scan(step, driven):
        states = [torch.zeros_like(driven[:, 0])]
        for drive in driven.unbind(1):
            states.append(step(states[-1], drive))
        return torch.stack(states[1:], 1)

    summed = {"reduction": "sum"}
    ops = SimpleNamespace(
        **{name: getattr(functional, name) for name in ("linear", "gelu", "silu", "softplus")},
        **{name: getattr(torch, name) for name in ("relu", "tanh", "sigmoid")},
        sine=lambda z: torch.sin(30 * z),
        softmax=lambda z: torch.softmax(z, -1),
        squared_error=lambda z, y: functional.mse_loss(z, y, **summed),
        cross_entropy=lambda z, y: functional.cross_entropy(z, y, **summed),
        binary_cross_entropy=lambda z, y: functional.binary_cross_entropy_with_logits(
            z, y, **summed
        ),
        layer_norm=lambda x, w, b: functional.layer_norm(x, w.shape, w, b),
        batch_norm=lambda x, w, b: functional.batch_norm(x, None, None, w, b, training=True),
        conv2d=lambda x, w, b: functional.conv2d(x, w, b, padding=1),
        scan=scan,
    )
    plain = {name: torch.tensor(array) for name, array in (params | inputs).items()}
    variables = {name: plain[name].clone().requires_grad_() for name in case.wrt(params, inputs)}
    tracked, leaves = plain | variables, list(variables.values())
    forward, loss = (lambda a: case.forward(ops, a)), (lambda a: case.loss(ops, a))
    if compiled:
        torch.compiler.reset()
        forward, loss = (torch.compile(function, dynamic=False) for function in (forward, loss))

    def both():
        value = loss(tracked)
        return [value.detach(), *torch.autograd.grad(value, leaves)]

    return lambda: [forward(plain)], both


def jax_calls(case, params, inputs):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def normalised(axis, x, w, b):
        centred = x - x.mean(axis, keepdims=True)
        return centred * jax.lax.rsqrt((centred**2).mean(axis, keepdims=True) + 1e-5) * w + b

    def scan(step, driven):
        start, steps = jnp.zeros_like(driven[:, 0]), driven.swapaxes(0, 1)
        return jax.lax.scan(lambda h, u: (step(h, u),) * 2, start, steps)[1].swapaxes(0, 1)

    ops = SimpleNamespace(
        **{
            n: getattr(jax.nn, n)
            for n in ("relu", "tanh", "sigmoid", "silu", "softplus", "softmax")
        },
        linear=lambda x, w, b: x @ w.T + b,
        gelu=lambda z: jax.nn.gelu(z, approximate=False),
        sine=lambda z: jnp.sin(30 * z),
        squared_error=lambda z, y: ((z - y) ** 2).sum(),
        cross_entropy=lambda z, y: -jnp.take_along_axis(jax.nn.log_softmax(z), y[:, None], 1).sum(),
        binary_cross_entropy=lambda z, y: (jax.nn.softplus(z) - y * z).sum(),
        layer_norm=functools.partial(normalised, -1),
        batch_norm=functools.partial(normalised, 0),
        conv2d=lambda x, w, b: jax.lax.conv(x, w, (1, 1), "SAME") + b[:, None, None],
        scan=scan,
    )
    arrays, wrt = jax.device_put(params | inputs), case.wrt(params, inputs)
    given = {name: arrays[name] for name in params | _forward_inputs(inputs)}
    forward = jax.jit(lambda a: [case.forward(ops, a)])

    @jax.jit
    def both(a):
        value, gradients = jax.value_and_grad(lambda v: case.loss(ops, a | v))(
            {k: a[k] for k in wrt}
        )
        return [value, *(gradients[name] for name in wrt)]

    def finished(results):
        results[-1].block_until_ready()  # one program's results are all ready together
        return results

    return lambda: finished(forward(given)), lambda: finished(both(arrays))


def pytensor_calls(case, params, inputs):
    if not isinstance(case, Network):
        return None
    import pytensor
    import pytensor.tensor as pt

    def scaled(function, factor):
        return lambda z: function(np.dtype(case.dtype).type(factor) * z)

    ops = SimpleNamespace(
        **{name: getattr(pt, name) for name in ("tanh", "sigmoid", "softplus")},
        linear=lambda x, w, b: x @ w.T + b,
        relu=lambda z: pt.maximum(z, 0),
        gelu=lambda z: z * (1 + scaled(pt.erf, 0.5**0.5)(z)) / 2,
        silu=lambda z: z * pt.sigmoid(z),
        sine=scaled(pt.sin, 30),
        softmax=lambda z: pt.special.softmax(z, -1),
        squared_error=lambda z, y: ((z - y) ** 2).sum(),
        cross_entropy=lambda z, y: -pt.special.log_softmax(z, -1)[pt.arange(case.samples), y].sum(),
        binary_cross_entropy=lambda z, y: (pt.softplus(z) - y * z).sum(),
    )
    arrays = params | inputs
    symbols = {name: pt.tensor(name, dtype=a.dtype, shape=a.shape) for name, a in arrays.items()}

    def call(names, outputs):
        function = pytensor.function([symbols[name] for name in names], outputs, trust_input=True)
        return functools.partial(function, *(arrays[name] for name in names))

    loss = case.loss(ops, symbols)
    gradients = pytensor.grad(loss, [symbols[name] for name in params])
    return call([*params, "x"], [case.forward(ops, symbols)]), call(arrays, [loss, *gradients])


def _sigmoid(z):
    return 1 / (1 + np.exp(-z))


# Each activation, and its slope from its argument and its value.
_BY_HAND = {
    "relu": (lambda z: np.maximum(z, 0), lambda z, a: z > 0),
    "tanh": (np.tanh, lambda z, a: 1 - a * a),
    "sigmoid": (_sigmoid, lambda z, a: a * (1 - a)),
    "sine": (lambda z: np.sin(30 * z), lambda z, a: 30 * np.cos(30 * z)),
    "softplus": (lambda z: np.log1p(np.exp(z)), lambda z, a: _sigmoid(z)),
    "silu": (lambda z: z * _sigmoid(z), lambda z, a: a + _sigmoid(z) * (1 - a)),
    "gelu": (
        lambda z: z * special.ndtr(z),
        lambda z, a: special.ndtr(z) + z * np.exp(-z * z / 2) / (2 * np.pi) ** 0.5,
    ),
}


def plain_numpy_calls(case, params, inputs):
    """Backpropagation as a textbook writes it."""
    if not isinstance(case, Network):
        return None
    (activation, slope), y = _BY_HAND[case.activation], inputs["y"]
    layers = [(params[f"W{k}"], params[f"b{k}"]) for k in case.layers]

    def run():
        zs, values = [], [inputs["x"]]
        for w, b in layers:
            if zs:
                values.append(activation(zs[-1]))
            zs.append(values[-1] @ w.T + b)
        output = zs[-1]
        if case.task == "multiclass":
            output = np.exp(output - output.max(axis=1, keepdims=True))
            output /= output.sum(axis=1, keepdims=True)
        elif case.task != "regression":
            output = _sigmoid(output)
        return zs, values, output

    def both():
        zs, values, p = run()
        if case.task == "regression":
            loss, delta = ((p - y) ** 2).sum(), 2 * (p - y)
        elif case.task == "multiclass":
            chosen = np.arange(len(y)), y
            loss, delta = -np.log(p[chosen]).sum(), p
            delta[chosen] -= 1
        else:
            loss, delta = -(y * np.log(p) + (1 - y) * np.log(1 - p)).sum(), p - y
        gradients = []
        for k in reversed(range(len(layers))):
            gradients[:0] = delta.T @ values[k], delta.sum(axis=0)
            if k:
                delta = delta @ layers[k][0] * slope(zs[k - 1], values[k])
        return [loss, *gradients]

    return lambda: [run()[2]], both


def bare_products(case, params, inputs):
    """Only the matrix products of a network's two passes, into arrays that exist already."""
    weights = [params[f"W{k}"] for k in case.layers]
    random = np.random.default_rng(0)
    values = [random.standard_normal((case.samples, size), case.dtype) for size in case.sizes]
    spare, gradients = [v.copy() for v in values], [w.copy() for w in weights]

    def work():
        for k, w in enumerate(weights):
            np.matmul(values[k], w.T, out=spare[k + 1])
            np.matmul(values[k + 1].T, values[k], out=gradients[k])
            if k:
                np.matmul(values[k + 1], w, out=spare[k])

    return work


OURS = {
    "symnn Numba": functools.partial(symnn_calls, "numba"),
    "symnn NumPy": functools.partial(symnn_calls, "numpy"),
}
FRAMEWORKS = {"PyTorch": torch_calls, "jax.jit": jax_calls}
SLOW_TO_COMPILE = {
    "torch.compile": functools.partial(torch_calls, compiled=True),
    "PyTensor": pytensor_calls,
}
CONTENDERS = {**OURS, **FRAMEWORKS, **SLOW_TO_COMPILE, "plain NumPy": plain_numpy_calls}
