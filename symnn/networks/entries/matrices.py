"""Models built on matrix functions, or on a network's derivatives by its input."""

from ...equations.spec import Spec
from .writing import activated, entry


def multivariate_gaussian() -> Spec:
    equations = """
        r = x - mu
        E = 1/2 * batch_sum(r.T @ inv(Sigma) @ r + log(det(Sigma)) + D * log(2 * pi))
    """
    return entry(
        "Multivariate Gaussian negative log-likelihood",
        equations,
        {"x": "D"},
        {"mu": "D", "Sigma": "D D"},
        loss="E",
        assume=("Sigma == Sigma.T",),
        init={"Sigma": "identity"},
    )


def least_squares() -> Spec:
    return entry("Least-squares solution", "w = pinv(X) @ y", {"X": "M D", "y": "M"}, {})


def ridge(l2: float = 1.0) -> Spec:
    equations = """
        A = X.T @ X + lambda * eye(D)
        w = inv(A) @ (X.T @ y)
    """
    inputs = {"X": "M D", "y": "M"}
    return entry("Ridge-regression solution", equations, inputs, {}, constants={"lambda": l2})


def _field(title: str, activation: str, residual: str, inputs: dict[str, str]) -> Spec:
    """A scalar function `y` of the point `x`, with a loss on its derivatives."""
    definition, value = activated(activation, "z")
    equations = f"""
        {definition}
        z = W @ x + b
        a = {value}
        y = v @ a
        g = diff(y, x)
        {residual}
        E = r**2
    """
    params = {"W": "H D", "b": "H", "v": "H"}
    return entry(title, equations, {"x": "D", **inputs}, params, output="y", loss="E")


def eikonal(activation: str = "tanh") -> Spec:
    return _field("Eikonal loss on a network's gradient", activation, "r = norm(g) - 1", {})


def poisson(activation: str = "tanh") -> Spec:
    title = "Poisson loss on a network's Laplacian"
    return _field(title, activation, "r = tr(diff(g, x)) - s", {"s": ""})


ENTRIES = (multivariate_gaussian, least_squares, ridge, eikonal, poisson)
