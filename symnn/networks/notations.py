"""The names that each notation gives to a network's parts."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notation:
    """Letters, and the numbers that the first layer's weights and units carry."""

    weight: str
    bias: str | None  # None where the bias is column 0 of the weights
    pre: str
    post: str
    target: str
    first_weight: int
    first_unit: int
    residual: str  # of the output {p} and the target {y}


NOTATIONS = {
    "standard": Notation("W", "b", "z", "a", "y", 1, 1, "{p} - {y}"),
    "theta": Notation("Theta", None, "z", "a", "y", 1, 2, "{p} - {y}"),
    "units": Notation("W", "b", "u", "z", "d", 2, 2, "{y} - {p}"),
}
