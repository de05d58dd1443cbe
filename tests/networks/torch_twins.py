"""Each catalogue entry in PyTorch's own layers.

`TWINS[name](t, **options)` takes the entry's options, and its batched tensors as attributes of `t`.
It gives the loss of the batch or, for a layer, the output.
"""

from functools import cache, partial

from tests.support import need_module

torch = need_module("torch")
F = torch.nn.functional


def _stacked(t, gates):
    """A recurrent layer's weights: PyTorch stacks the gates', and has a second bias."""
    W, U, b = (
        torch.cat([getattr(t, f"{name}_{gate}") for gate in gates]) if gates else getattr(t, name)
        for name in "WUb"
    )
    second = F.pad(t.b_q, (2 * len(t.b_q), 0)) if hasattr(t, "b_q") else torch.zeros_like(b)
    return W, U, b, second


def _sequence(layer, gates, t, last=False):
    weights = _stacked(t, gates)
    start = t.x.new_zeros(1, len(t.x), weights[1].shape[1])
    state = (start, start) if layer is torch.lstm else start
    # With biases, one layer, no dropout, for training, in one direction, samples first.
    states = layer(t.x, state, weights, True, 1, 0.0, True, False, True)[0]
    return states[:, -1] if last else states


@cache
def _module(kind, *arguments, **keywords):
    return kind(*arguments, **keywords, batch_first=True)


def _attention_weights(t, prefix=""):
    projections = torch.cat([W.mT.flatten(0, 1) for W in (t.W_Q, t.W_K, t.W_V)])
    weights = {"in_proj_weight": projections, "out_proj.weight": t.W_O.flatten(0, 1).T}
    if hasattr(t, "b_O"):
        weights["in_proj_bias"] = torch.cat([t.b_Q, t.b_K, t.b_V]).flatten()
        weights["out_proj.bias"] = t.b_O
    return {prefix + name: value for name, value in weights.items()}


def _future(t, causal):
    return torch.ones(t.X.shape[1], t.X.shape[1]).triu(1).bool() if causal else None


def _self_attention(t, causal=False, bias=False):
    module = _module(torch.nn.MultiheadAttention, t.X.shape[-1], len(t.W_Q), bias=bias)
    keywords = {"attn_mask": _future(t, causal), "need_weights": False}
    return torch.func.functional_call(module, _attention_weights(t), (t.X,) * 3, keywords)[0]


def _transformer(t, causal=False, norm_first=True, activation="gelu"):
    sizes = t.X.shape[-1], len(t.W_Q), len(t.b1)
    module = _module(torch.nn.TransformerEncoderLayer, *sizes, 0, activation, norm_first=norm_first)
    weights = _attention_weights(t, "self_attn.")
    for k in "12":
        weights[f"linear{k}.weight"] = getattr(t, f"W{k}").T
        weights[f"linear{k}.bias"] = getattr(t, f"b{k}")
        weights[f"norm{k}.weight"] = getattr(t, f"gamma{k}")
        weights[f"norm{k}.bias"] = getattr(t, f"beta{k}")
    return torch.func.functional_call(module, weights, (t.X, _future(t, causal)))


def _attention(t, causal=False):
    return F.scaled_dot_product_attention(t.Q, t.K, t.V, is_causal=causal)


def _layer_norm(t, eps=1e-5, affine=True, over=1):
    return F.layer_norm(t.x, t.x.shape[-over:], *((t.w, t.b) if affine else ()), eps=eps)


def _convolution(layer, t, bias=True, **options):
    return layer(t.x, t.w, t.b if bias else None, **options)


def _pooling(layer, t, kernel=2, **options):
    return layer(t.x, kernel, **options)


def _loss(function, t, reduction="sum", **options):
    return function(t.z, t.y, reduction=reduction, **options)


def _focal(t, gamma=2):
    return F.cross_entropy(t.z, t.y * (1 - t.z.softmax(-1)) ** gamma, reduction="sum")


def _binary_focal(t):
    p = t.z.sigmoid()
    hit = p * t.y + (1 - p) * (1 - t.y)
    entropy = F.binary_cross_entropy_with_logits(t.z, t.y, reduction="none")
    return ((0.25 * t.y + 0.75 * (1 - t.y)) * (1 - hit) ** 2 * entropy).sum()


def _info_nce(t, normalise=True):
    Q, K = (F.normalize(rows, dim=-1) if normalise else rows for rows in (t.Q, t.K))
    samples, pairs = Q.shape[:2]
    logits = (Q @ K.mT / 0.1).flatten(0, 1)
    return samples * F.cross_entropy(logits, torch.arange(pairs).repeat(samples))


def _vae(t):
    normal = partial(torch.distributions.Normal, validate_args=False)
    posterior = normal(F.linear(t.x, t.W_m, t.b_m), F.linear(t.x, t.W_s, t.b_s).exp().sqrt())
    logits = F.linear(posterior.loc + posterior.scale * t.eps, t.W, t.b)
    divergence = torch.distributions.kl_divergence(posterior, normal(0.0, 1.0))
    return F.binary_cross_entropy_with_logits(logits, t.x, reduction="sum") + divergence.sum()


def _gaussian(t):
    return -torch.distributions.MultivariateNormal(t.mu, t.Sigma).log_prob(t.x).sum()


def _ridge(t, l2=1):
    identity = torch.eye(t.X.shape[-1], dtype=t.X.dtype)
    return torch.linalg.solve(t.X.mT @ t.X + l2 * identity, t.X.mT @ t.y[..., None])[..., 0]


def _field(t, derivative):
    return torch.func.vmap(derivative(lambda x: t.v @ torch.tanh(t.W @ x + t.b)))(t.x)


def _poisson(t):
    return ((torch.einsum("nii->n", _field(t, torch.func.hessian)) - t.s) ** 2).sum()


TWINS = {
    "dense": lambda t: F.linear(t.x, t.W, t.b),
    "activation": lambda t, activation="relu", axes=1: getattr(F, activation)(t.x),
    "softmax": lambda t, log=False, axes=1: t.x.log_softmax(-1) if log else t.x.softmax(-1),
    "flatten": lambda t: t.x.flatten(1),
    "dropout": lambda t, rate=0.5: t.x * t.m / (1 - rate),
    "embedding": lambda t: F.embedding(t.token, t.W),
    "residual": lambda t: t.x + F.linear(F.linear(t.x, t.W, t.b).relu(), t.V, t.c),
    "tied_autoencoder": lambda t: F.linear(F.linear(t.x, t.W, t.b).sigmoid(), t.W.T, t.c),
    "swiglu": lambda t: F.linear(F.silu(F.linear(t.x, t.W)) * F.linear(t.x, t.V), t.U),
    "layer_norm": _layer_norm,
    "rms_norm": lambda t: F.rms_norm(t.x, t.w.shape, t.w, 1e-5),
    "batch_norm": lambda t, axes=1: F.batch_norm(t.x, None, None, t.w, t.b, training=True),
    "attention": _attention,
    "causal_attention": partial(_attention, causal=True),
    "multi_head_attention": _self_attention,
    "transformer_block": _transformer,
    "conv1d": partial(_convolution, F.conv1d),
    "conv2d": partial(_convolution, F.conv2d),
    "max_pool1d": partial(_pooling, F.max_pool1d),
    "max_pool2d": partial(_pooling, F.max_pool2d),
    "avg_pool1d": partial(_pooling, F.avg_pool1d),
    "avg_pool2d": partial(_pooling, F.avg_pool2d),
    "rnn_cell": lambda t: torch.rnn_tanh_cell(t.x, t.h_prev, *_stacked(t, "")),
    "gru_cell": lambda t: torch.gru_cell(t.x, t.h_prev, *_stacked(t, "rzn")),
    "lstm_cell": lambda t: torch.cat(
        torch.lstm_cell(t.x, (t.h_prev, t.c_prev), *_stacked(t, "ifgo")), dim=1
    ),
    "rnn": partial(_sequence, torch.rnn_tanh, ""),
    "gru": partial(_sequence, torch.gru, "rzn"),
    "lstm": partial(_sequence, torch.lstm, "ifgo"),
    "squared_error": partial(_loss, F.mse_loss),
    "huber": partial(_loss, F.huber_loss),
    "cross_entropy": partial(_loss, F.cross_entropy),
    "binary_cross_entropy": partial(_loss, F.binary_cross_entropy_with_logits),
    "focal": _focal,
    "binary_focal": _binary_focal,
    "kl_divergence": lambda t: F.kl_div(t.z.log_softmax(-1), t.y, reduction="sum"),
    "gaussian_nll": lambda t: F.gaussian_nll_loss(t.mu, t.y, t.v, full=True, reduction="sum"),
    "info_nce": _info_nce,
    "vae": _vae,
    "multivariate_gaussian": _gaussian,
    "least_squares": lambda t: torch.linalg.lstsq(t.X, t.y, driver="gels").solution,
    "ridge": _ridge,
    "eikonal": lambda t: ((_field(t, torch.func.grad).norm(dim=1) - 1) ** 2).sum(),
    "poisson": _poisson,
}
