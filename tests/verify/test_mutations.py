"""Seeded mutants of derived gradients: none passes, and most are diagnosed as they were made."""

import re
from dataclasses import replace

import numpy as np

import symnn
from symnn.equations import syntax as s
from symnn.equations.parser import parse
from symnn.equations.sizes import evaluate_size
from symnn.equations.text import to_text
from tests.verify.mutants import mutants, subjects


def _with_diff(node):
    node = s.map_children(node, _with_diff)
    is_gradient = isinstance(node, s.Call) and node.name == "grad"
    return s.Call("diff", (s.Name("E"), *node.args)) if is_gradient else node


def is_harmless(mutant):
    """Whether the slip changed nothing, as z for an identity activation's a does.

    The compiled NumPy code decides that: it shares nothing with the checker's oracle.
    """
    system, spec = mutant.model.system, mutant.model.spec
    left, right = (to_text(_with_diff(side)) for side in parse(mutant.text)[0].sides)
    variable, _, letters = left.removeprefix("diff(E, ").partition(")")
    letters = letters.replace("t", "t < T")
    lines = f"{spec.equations}\nbefore{letters} = {left}\nafter{letters} = {right}"
    model = symnn.Model.from_spec(replace(spec, equations=lines, output=system.output.name))
    sizes, rng = dict.fromkeys(system.scope.sizes, 3), np.random.default_rng(0)
    shapes = {t.name: [int(evaluate_size(n, sizes)) for n in t.shape] for t in system.inputs}
    inputs = {name: rng.uniform(-1, 2, (4, *shape)) for name, shape in shapes.items()}
    for name in (name for name in inputs if f"sum({name}) == 1" in spec.assume):
        inputs[name] /= inputs[name].sum(axis=1, keepdims=True)
    values = model.compile().values(model.init(seed=1, **sizes), **inputs)
    shared = system.tensor(variable) in system.params
    before, after = (
        values[name].sum(axis=0)
        if shared and model.system.tensor(name).per_sample
        else values[name]
        for name in ("before", "after")
    )
    return np.allclose(before, after, rtol=1e-9, atol=0)


def diagnoses(model):
    """For each mutant that is refuted, whether its mistake is named as it was made."""
    for mutant in mutants(model):
        result = model.check(mutant.text)
        if mutant.kind is None:
            assert result.ok, result
        elif result.verdict != "wrong":
            assert result.ok and is_harmless(mutant), mutant.text
        else:
            assert result.counterexample is not None or re.search("size|shape", result.message)
            assert result.correct and model.check(result.correct), result
            yield result.mistake == mutant.kind


def test_mutants():
    named = [right for model in subjects() for right in diagnoses(model)]
    print(f"{len(named)} mutants refuted, {np.mean(named):.1%} named as they were made")
    assert len(named) >= 500
    assert np.mean(named) >= 0.9
