"""What a user states about a model, before any of it is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Spec:
    """A model as plain data. The fields are the keywords of `Model` and the keys of its file."""

    equations: str
    inputs: Mapping[str, str] = field(default_factory=dict)
    params: Mapping[str, str] = field(default_factory=dict)
    output: str | None = None
    loss: str | None = None
    assume: tuple[str, ...] = ()
    constants: Mapping[str, float] = field(default_factory=dict)
    symbols: Mapping[str, str] = field(default_factory=dict)
    # Names of abstract scalar functions, such as f: they derive and print, but do not compute.
    functions: tuple[str, ...] = ()
    # Inputs that may come as integer labels from 0, and the vector that a label r stands for:
    # "class" is one-hot, "rank" is 1[r > k], "soft_rank" is softmax(-|r - k|).
    labels: Mapping[str, str] = field(default_factory=dict)
    # How `predict` reads the output: "argmax", "threshold" (above 1/2), "count" (of entries
    # above 1/2) or "identity".
    predict: str | None = None
    # What `predict` returns for labels 0, 1, ..., if not those numbers.
    classes: tuple[Any, ...] | None = None
    # How `init` fills a parameter, where the default does not suit.
    init: Mapping[str, str] = field(default_factory=dict)
    # Weights, a sample and a learning rate for the write-up's worked example.
    example: Mapping[str, Any] = field(default_factory=dict)
    # What the symbols of a checked document mean.
    document: Mapping[str, str] = field(default_factory=dict)
    title: str | None = None
    # The options of `mlp`, if it wrote these equations: for prose and diagrams only.
    mlp: Mapping[str, Any] | None = None
