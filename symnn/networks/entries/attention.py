"""Attention and the transformer block. Rows are positions; `H` heads have `A` features each."""

from dataclasses import replace

from ...equations.spec import Spec
from .writing import activated, entry, optional, plus


def _attend(width: str, causal: bool, head: str = "") -> str:
    masked = f"""
        M[{head}t, s] = where(s <= t, S[{head}t, s], -inf)
        P = softmax(M)
    """
    return f"""
        S = Q @ K.T / sqrt({width})
        {masked if causal else "P = softmax(S)"}
        O = P @ V
    """


def attention(causal: bool = False) -> Spec:
    keys = "T" if causal else "L"
    inputs = {"Q": "T D", "K": f"{keys} D", "V": f"{keys} F"}
    return entry("Scaled dot-product attention", _attend("D", causal), inputs, {})


def causal_attention() -> Spec:
    return replace(attention(causal=True), title="Attention with a causal mask")


def _heads(source: str, causal: bool, bias: bool) -> tuple[str, str, dict[str, str]]:
    """Self-attention on `source`: its equations, the sum of the heads, and its parameters."""
    projections = "\n".join(f"{n} = {source} @ W_{n}{plus(f'b_{n}', bias)}" for n in "QKV")
    params = {f"W_{name}": "H D A" for name in "QKV"} | {"W_O": "H A D"}
    params |= optional(bias, **{f"b_{name}": "H 1 A" for name in "QKV"}, b_O="D")
    joined = f"sum(O @ W_O, axis=0){plus('b_O', bias)}"
    return projections + _attend("A", causal, head="h, "), joined, params


def _head_init(bias: bool) -> dict[str, str]:
    biases = {f"b_{name}": "zeros" for name in "QKVO"}
    return {"W_O": "normal(1 / sqrt(H * A))", **optional(bias, **biases)}


def multi_head_attention(causal: bool = False, bias: bool = False) -> Spec:
    equations, joined, params = _heads("X", causal, bias)
    title = "Multi-head self-attention"
    return entry(title, f"{equations}\nY = {joined}", {"X": "T D"}, params, init=_head_init(bias))


def _normalise(source: str, number: int, result: str, bias: bool) -> str:
    centred = f"({source} - mu{number})"
    return f"""
        mu{number} = mean({source}, axis=-1, keepdims=True)
        r{number} = 1 / sqrt(mean({centred}**2, axis=-1, keepdims=True) + eps)
        n{number} = {centred} * r{number}
        {result} = gamma{number} * n{number}{plus(f"beta{number}", bias)}
    """


def transformer_block(
    causal: bool = False,
    norm_first: bool = True,
    activation: str = "gelu",
    bias: bool = True,
    eps: float = 1e-5,
) -> Spec:
    heads, joined, params = _heads("N1" if norm_first else "X", causal, bias)
    definition, hidden = activated(activation, "Z")
    feed = f"Z = {'N2' if norm_first else 'N1'} @ W1{plus('b1', bias)}\nG = {hidden}"
    fed = f"G @ W2{plus('b2', bias)}"
    if norm_first:
        first, second = _normalise("X", 1, "N1", bias), _normalise("U", 2, "N2", bias)
        parts = [first, heads, f"U = X + {joined}", second, feed, f"Y = U + {fed}"]
    else:
        first, second = _normalise("U", 1, "N1", bias), _normalise("R", 2, "Y", bias)
        parts = [heads, f"U = X + {joined}", first, feed, f"R = N1 + {fed}", second]
    params |= {"W1": "D F", "W2": "F D", "gamma1": "D", "gamma2": "D"}
    params |= optional(bias, b1="F", b2="D", beta1="D", beta2="D")
    return entry(
        "Transformer block",
        "\n".join([definition, *parts]),
        {"X": "T D"},
        params,
        constants={"eps": eps},
        init=_head_init(bias) | optional(bias, beta1="zeros", beta2="zeros"),
    )


ENTRIES = (attention, causal_attention, multi_head_attention, transformer_block)
