"""The numeric functions of a model: takes a call apart, runs its kernel, and names the results.

A standalone module gets a copy of this, so it depends on NumPy alone.
"""

import difflib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from ..equations.errors import ArgumentError
from .signature import Arrays, Condition, Fit, Slot, fit
from .targets import from_classes, from_names, positions, two_classes

KEPT_PLANS = 256
_describe = attrgetter("__class__", "shape", "dtype")


class Takes(NamedTuple):
    """What one function takes and gives, in its kernel's order."""

    params: tuple[str, ...]
    inputs: tuple[str, ...]
    results: tuple[str, ...]


class Interface(NamedTuple):
    """All that the functions know about a model."""

    slots: Mapping[str, Slot]
    inputs: tuple[str, ...]  # all of them, in calling order
    functions: Mapping[str, Takes]
    wrt: tuple[str, ...]
    conditions: tuple[Condition, ...] = ()
    upstream: str | None = None  # the slot of a layer's given gradient
    predict: str | None = None
    classes: tuple[Any, ...] | None = None


class Plan(NamedTuple):
    """What a call does, worked out once for each combination of shapes and types."""

    before: list[tuple[int, Callable[[Any], Any]]]  # for the arrays that need converting
    kernel: Callable[..., Sequence[Any]]
    after: list[tuple[int, Callable[[Any], Any]]]


class Functions:
    """`params` is any mapping. Inputs go by position or name, as one sample or a batch."""

    def __init__(self, interface: Interface, kernel: Callable[..., Any], library: Arrays) -> None:
        """`kernel(function, labelled, fit, dtype)` gives the code for checked arrays."""
        self._interface, self._kernel, self._library = interface, kernel, library
        self._plans: dict[tuple[Any, ...], Plan] = {}

    def forward(self, /, params: Any, *inputs: Any, **named: Any) -> Any:
        """The output. It takes only the inputs that the output needs."""
        return self._call("forward", params, inputs, named)[0]

    def predict(self, /, params: Any, *inputs: Any, **named: Any) -> Any:
        """The labels or ranks that the output stands for."""
        rule, classes = self._interface.predict, self._interface.classes
        if rule is None:
            raise ArgumentError(
                "this model has no prediction rule. Use forward, or give the Model"
                ' predict="argmax", "threshold", "count" or "identity".'
            )
        output = self.forward(params, *inputs, **named)
        if rule == "identity":
            return output
        if (ends := self._library.extremes(output)) and ends[0] != ends[0]:
            raise ArgumentError(
                "the output holds nan, which stands for no label. Look for nan or inf in the inputs"
                " and the parameters."
            )
        slot = self._interface.slots[self._interface.functions["forward"].results[0]]
        width = output.shape[-1] if slot.shape else 1
        count = {"argmax": width, "count": width + 1, "threshold": 2}[rule]
        if classes is not None and len(classes) != count:
            raise ArgumentError(f"classes must name {count} labels, but names {len(classes)}.")
        if rule == "argmax":
            labels = output.argmax(-1) if slot.shape else 0 * (output > 0)
        else:
            labels = 1 * (output > 0.5)
            if slot.shape and (rule == "count" or width == 1):
                labels = labels.sum(-1)
        return labels if classes is None else np.asarray(classes)[np.asarray(labels)]

    def loss(self, /, params: Any, *inputs: Any, **named: Any) -> Any:
        """The loss, summed over the samples if it is given for each."""
        return self._call("loss", params, inputs, named)[0]

    def grad(self, /, params: Any, *inputs: Any, **named: Any) -> dict[str, Any]:
        """The gradients, by name and in the shapes supplied. A layer takes `upstream=`."""
        gradients = self._call("grad", params, inputs, named)
        return dict(zip(self._interface.wrt, gradients, strict=False))

    def loss_and_grad(self, /, params: Any, *inputs: Any, **named: Any) -> tuple[Any, Any]:
        """Both, from one forward pass."""
        results = self._call("loss_and_grad", params, inputs, named)
        return results[-1], dict(zip(self._interface.wrt, results))  # noqa: B905 (quicker)

    def hvp(self, /, params: Any, vector: Any, *inputs: Any, **named: Any) -> dict[str, Any]:
        """The Hessian times `vector`, which has an array for each gradient."""
        directions = _entries("vector", vector, self._interface.wrt)
        products = self._call("hvp", params, inputs, named, directions)
        return dict(zip(self._interface.wrt, products, strict=False))

    def values(self, /, params: Any, *inputs: Any, **named: Any) -> dict[str, Any]:
        """Every named intermediate."""
        names = self._interface.functions["values"].results
        return dict(zip(names, self._call("values", params, inputs, named), strict=True))

    def _call(self, name: str, params: Any, inputs: Any, named: Any, more: Any = ()) -> Any:
        keys, needed, _ = self._interface.functions[name]
        try:
            arrays = [params[key] for key in keys]
        except (LookupError, TypeError, ValueError):
            arrays = _entries("params", params, keys)
        if named or len(inputs) != len(needed) or self._interface.upstream:
            inputs = self._inputs(name, needed, inputs, named)
        arrays += inputs
        arrays += more
        try:
            before, kernel, after = self._plans[(name, *map(_describe, arrays))]
        except (AttributeError, KeyError, TypeError):
            before, kernel, after = self._plan(name, arrays)
        for place, convert in before:
            arrays[place] = convert(arrays[place])
        if not after:
            return kernel(*arrays)
        results = list(kernel(*arrays))
        for place, convert in after:
            results[place] = convert(results[place])
        return results

    def _inputs(self, name: str, needed: Sequence[str], given: Any, named: Any) -> list[Any]:
        """The needed inputs in order. The model's other inputs may be passed too."""
        every, upstream = self._interface.inputs, self._interface.upstream
        own = [key for key in needed if key != upstream]
        order = own if len(given) <= len(own) else every
        found = dict(zip(order, given, strict=False))
        problem = f"got {len(given)} inputs" if len(given) > len(order) else ""
        for key, value in named.items():
            key = upstream if key == "upstream" and upstream else key
            if key in found or (key not in every and key != upstream):
                problem = f"got {key} twice" if key in found else f"got an unknown input {key!r}"
            found[key] = value
        missing = [key for key in needed if found.get(key) is None]
        if not problem and not missing:
            return [found[key] for key in needed]
        if not problem and missing == [upstream]:
            problem = f"upstream is missing. The model has no loss, so pass upstream={upstream}"
        call = ", ".join(["params", *["vector"] * (name == "hvp"), *own])
        call += ", upstream=..." * (upstream in needed)
        problem = problem or f"{missing[0]} is missing"
        if missing and not self._interface.functions[name].params:
            problem += ". With no parameters, params is {}"
        raise ArgumentError(f"expected {name}({call}), but {problem}.")

    def _plan(self, name: str, arrays: list[Any]) -> Plan:
        """Turns the values in `arrays` into arrays, and finds or makes their plan."""
        interface, library = self._interface, self._library
        takes = interface.functions[name]
        slots = [interface.slots[key] for key in (*takes.params, *takes.inputs)]
        if name == "hvp":
            slots += [interface.slots[k]._replace(name=f"vector[{k!r}]") for k in interface.wrt]
        # As in NumPy, a Python float takes the type of the arrays beside it.
        weak = tuple(place for place, value in enumerate(arrays) if type(value) is float)
        arrays[:] = map(self._array, slots, arrays)
        key = (name, *map(_describe, arrays), *weak)
        if (plan := self._plans.get(key)) is None:
            kinds = "".join(map(library.kind, arrays))
            found = fit(slots, [tuple(a.shape) for a in arrays], kinds, interface.conditions)
            floats = [a for k, a in enumerate(arrays) if kinds[k] == "f" and k not in weak]
            dtype = library.float_type(floats)
            working = library.working_type(dtype)
            labelled = tuple(
                s.name for s, labels in zip(slots, found.labelled, strict=True) if labels
            )
            kernel = self._kernel(name, labelled, found, working)
            before = self._before(slots, arrays, found, working, hasattr(kernel, "casts_inputs"))
            plan = Plan(before, kernel, self._after(name, slots, arrays, found, dtype))
            if len(self._plans) >= KEPT_PLANS:
                self._plans.clear()
            self._plans[key] = plan
        return plan

    def _array(self, slot: Slot, value: Any) -> Any:
        # The arrays of PyTorch and JAX hold only numbers, and may be out of NumPy's reach.
        foreign = hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
        try:
            array = value if foreign else np.asarray(value)
            if not foreign and array.dtype == object:  # as a column of a table may be
                array = np.array(array.tolist())
            if foreign or array.dtype.kind in "fiub":
                array = self._library.asarray(array)
                if self._library.kind(array) in "fiub":
                    return array
        except (TypeError, ValueError, RuntimeError, OverflowError) as error:
            problem = str(error).rstrip(".")
        else:
            if slot.classes and not foreign and array.dtype.kind in "UST":
                return self._library.asarray(from_names(slot, array))
            problem = _not_numbers(slot, value, array)
        raise ArgumentError(f"{slot.name} must be an array of real numbers, but {problem}.")

    def _before(
        self, slots: list[Slot], arrays: list[Any], found: Fit, dtype: Any, casts_inputs: bool
    ) -> list[Any]:
        library = self._library
        steps: list[tuple[int, Callable[[Any], Any]]] = []
        for place, (slot, array) in enumerate(zip(slots, arrays, strict=True)):
            shape, labelled = tuple(array.shape), found.labelled[place]
            single = slot.labels is not None and found.sizes.of(slot.shape[-1]) == 1
            numbered = slot.classes and not isinstance(slot.classes[0], str | bytes)
            if recoded := numbered and (labelled or single):
                steps.append((place, partial(from_classes, slot.classes)))
            if slot.indexes or labelled:
                ends = [found.sizes.of(size) for size in slot.indexes or slot.shape[-1:]]
                count = min((end for end in ends if end is not None), default=2**31 - 1)
                count += labelled and slot.labels == "rank"
                floats = library.kind(array) == "f"
                steps.append((place, partial(positions, library, slot, count, floats)))
            else:
                if single and (slot.classes or shape != found.shapes[place]):
                    steps.append((place, partial(two_classes, library, slot)))
                if recoded or (array.dtype != dtype and not (slot.per_sample and casts_inputs)):
                    steps.append((place, partial(library.cast, dtype=dtype)))
            if shape != found.shapes[place]:
                steps.append((place, partial(_reshaped, found.shapes[place])))
        return steps

    def _after(
        self, name: str, slots: list[Slot], arrays: Any, found: Fit, dtype: Any
    ) -> list[Any]:
        library = self._library
        supplied = {slot.name: place for place, slot in enumerate(slots)}
        steps: list[tuple[int, Callable[[Any], Any]]] = []
        for place, key in enumerate(self._interface.functions[name].results):
            source, slot = supplied.get(key), self._interface.slots[key]
            if dtype != library.working_type(dtype) or (source is not None and not slot.shape):
                steps.append((place, partial(library.cast, dtype=dtype)))
            if source is not None and not found.labelled[source]:  # a gradient
                if tuple(arrays[source].shape) != found.shapes[source]:
                    steps.append((place, partial(_reshaped, tuple(arrays[source].shape))))
            elif slot.per_sample and found.samples is None:
                steps.append((place, _only_sample))
        return steps


def _not_numbers(slot: Slot, value: Any, array: Any) -> str:
    if hasattr(value, "toarray"):
        return f"it is sparse. Pass {slot.name}.toarray()"
    if array.dtype == object and not array.shape:
        return "it is None" if value is None else f"it is a {type(value).__name__}"
    mend = ". Pass labels as integers from 0" if slot.labels and not slot.classes else ""
    return f"its entries are of type {array.dtype}{mend}"


def _reshaped(shape: tuple[int, ...], array: Any) -> Any:
    return array.reshape(shape)


def _only_sample(array: Any) -> Any:
    return array[0]


def _entries(argument: str, table: Any, names: Sequence[str]) -> list[Any]:
    if not hasattr(table, "keys"):
        raise ArgumentError(
            f"{argument} must be a mapping from names ({', '.join(names[:10])}) to arrays, but is a"
            f" {type(table).__name__}. It comes before the inputs."
        )
    for name in (name for name in names if name not in table):
        others = [key for key in table if isinstance(key, str) and key not in names]
        near = [key for key in others if key.lower() == name.lower()]
        near = near or difflib.get_close_matches(name, others, 1, 0.5)
        mend = f" Did you mean {near[0]!r} for it?" if near else ""
        has = ", ".join(map(str, list(table)[:20])) or "nothing"
        raise ArgumentError(f"{name} is missing from {argument}, which has {has}.{mend}")
    return [table[name] for name in names]
