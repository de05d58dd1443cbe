"""Normalisations. `r` is the reciprocal deviation and `n` the normalised input."""

from ...equations.spec import Spec
from ..options import whole_number
from .writing import any_shape, entry, optional, plus


def _scaled(title: str, equations: str, shape: str, eps: float, affine: bool, bias: bool) -> Spec:
    """Adds the gain and the shift to equations that end in `n`."""
    params = optional(affine, w=shape, **optional(bias, b=shape))
    last = f"y = w * n{plus('b', bias)}" if affine else ""
    return entry(
        title,
        f"{equations}\n{last}",
        {"x": shape},
        params,
        constants={"eps": eps},
        init=_neutral(params),
    )


def _neutral(params: dict[str, str]) -> dict[str, str]:
    return {name: "ones" if name in ("w", "v") else "zeros" for name in params}


def layer_norm(eps: float = 1e-5, affine: bool = True, bias: bool = True, over: int = 1) -> Spec:
    equations = """
        mu = mean(x)
        v = mean((x - mu)**2)
        r = 1 / sqrt(v + eps)
        n = (x - mu) * r
    """
    return _scaled("Layer normalisation", equations, any_shape(over), eps, affine, bias)


def rms_norm(eps: float = 1e-5, affine: bool = True, over: int = 1) -> Spec:
    equations = """
        r = 1 / sqrt(mean(x**2) + eps)
        n = x * r
    """
    title = "Root-mean-square normalisation"
    return _scaled(title, equations, any_shape(over), eps, affine, bias=False)


def batch_norm(
    eps: float = 1e-5, affine: bool = True, running: bool = False, axes: int = 1
) -> Spec:
    """Channels come first. With `running`, the mean and the variance are given as parameters."""
    places = ", ".join("ijk"[: whole_number("axes", axes, 1, 4) - 1])
    own, every = ("[c]", f"[c, {places}]") if places else ("", "")

    def average(value: str) -> str:
        return f"batch_mean(mean({value}, {places}))" if places else f"batch_mean({value})"

    centred = f"(x{every} - mu{own})"
    statistics = f"""
        mu{own} = {average(f"x{every}")}
        v{own} = {average(f"{centred}**2")}
    """
    equations = f"""
        {"" if running else statistics}
        r = 1 / sqrt(v + eps)
        n{every} = {centred} * r{own}
        {f"y{every} = w{own} * n{every} + b{own}" if affine else ""}
    """
    shape = "C T" if axes == 2 else any_shape(axes)
    channels = shape.split()[0]
    params = optional(affine, w=channels, b=channels) | optional(running, mu=channels, v=channels)
    return entry(
        "Batch normalisation",
        equations,
        {"x": shape},
        params,
        constants={"eps": eps},
        assume=("v >= 0",) if running else (),
        init=_neutral(params),
    )


ENTRIES = (layer_norm, rms_norm, batch_norm)
