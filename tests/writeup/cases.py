"""Models that strain a page, and the networks that every language must set."""

import functools

import symnn
from symnn import catalogue

TITLE = r'95% of my_net <b> \input{x} & $a^2$ #1 *y* `z` [1] "q" a--b é θ 重み 😀'
TASKS = ("regression", "binary", "multiclass", "multilabel", "ordinal", "implicit")
NOTATIONS = ("standard", "theta", "units")
MAZUR = {
    "x": [0.05, 0.10],
    "y": [0.01, 0.99],
    "W1": [[0.15, 0.20], [0.25, 0.30]],
    "b1": [0.35, 0.35],
    "W2": [[0.40, 0.45], [0.50, 0.55]],
    "b2": [0.60, 0.60],
    "learning_rate": 0.5,
}


def mazur():
    options = {"activation": "sigmoid", "output_activation": "sigmoid", "loss": "half_squared"}
    return symnn.mlp([2, 2, 2], **options)


@functools.cache
def network(task, notation):
    """Each notation also brings other options into play."""
    options = {
        "standard": {},
        "theta": {"l2": 1.0, "reduction": "mean", "polynomial": 2, "activation": "sigmoid"},
        "units": {"fourier": 2} if task == "implicit" else {"activation": "leaky_relu"},
    }[notation]
    sizes = ["I", "J"] if notation == "units" else [400, 25]
    return symnn.mlp(
        [*sizes, 1 if task == "binary" else 10], task=task, notation=notation, **options
    )


def _terms(pattern, sign=" + "):
    return sign.join(pattern.format(k) for k in range(2, 16))


_SCALED = {"inputs": {"x": "D"}, "params": {"w": "D"}}
STRAINING = {
    "long sum": lambda: symnn.Model(f"y = w * tanh({_terms('sin({} * x)')})", **_SCALED),
    "long product": lambda: symnn.Model(
        f"y = w * {_terms('sin({} + x)', ' * ')}; E = sum(y)", **_SCALED, loss="E"
    ),
    "long fraction": lambda: symnn.Model(f"y = w / sqrt({_terms('exp({} * x)')})", **_SCALED),
    "long function": lambda: symnn.Model(
        f"f(u) = u / ({_terms('exp({} * u)')}); y = f(w * x)", **_SCALED
    ),
    "long names": lambda: symnn.Model(
        "hidden_layer_activation = tanh(first_layer_weight_matrix @ input_features + 重み)\n"
        "θ = sum(hidden_layer_activation**2); local = θ * l",
        {"input_features": "number_of_inputs", "l": ""},
        {"first_layer_weight_matrix": "units number_of_inputs", "重み": "units"},
        loss="local",
        title=TITLE + "x" * 70,
    ),
    "own symbols": lambda: symnn.Model(
        "z = W @ x; p = softmax(z); E = -sum(y * log(p))",
        {"x": "I", "y": "K"},
        {"W": "K I"},
        loss="E",
        symbols={"p": r"\hat{y}", "W": r"\Theta_{\mathrm{out}}", "E": r"\mathcal{L}"},
    ),
    "no input": lambda: symnn.Model("y = 2 * pi"),
    "unused parameter": lambda: symnn.Model("E = sum(x**2)", **_SCALED, loss="E"),
    "abstract": lambda: symnn.mlp(["I", "J", "K"], activation="f", notation="units"),
    "deep": lambda: symnn.mlp([9, *[6] * 8, 3], activation=["relu", "gelu"] * 4, l2=0.1),
    "convolutional": lambda: catalogue.chain(
        "conv2d", "relu", "max_pool2d", "flatten", "dense", "cross_entropy"
    ),
}
