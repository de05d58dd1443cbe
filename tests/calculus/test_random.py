"""Seeded random models: the simplifier may never change a gradient's value."""

import random

import pytest

import symnn
from tests.calculus.test_steps import assert_steps_hold

VECTORS = """
    {v} + {v}; {v} - {s}; {v} * {v}; {v} * {s}; {v} / {p}; 1 - {v}; 2 * {v}; {v}**2; -{v} / 3
    A @ {v}; A.T @ {v} + b; tanh({v}); sigmoid({v}); exp({v} / 4); relu({v}); softplus({v})
    softmax({v}); log_softmax({v}); {v} - mean({v}); {v} - batch_mean({v}); {v} / norm({v} + 9)
    where({v} > 0, {v}, {v}); max({v}, {v} + 0.1); 1 / (1 + exp(-{v})); log(1 + exp({v}))
    pad({v}[1:], 0, 1); concat({v}[-1], {v}[:-1]); diag(outer({v}, {v}) @ A); gelu({v})
    log(sigmoid({v})); y * log(softmax({v})); {v} * ({v} > 0); {v} / sqrt(mean({v}**2) + 1)
"""
SCALARS = """
    sum({v}); mean({v}); {v} @ {v}; logsumexp({v}); max({v}); {v}[0]; batch_mean({s}); {s} * {s}
    1 / {p}; log({p}); {s} - {s}; sum({v} * y); tr(A @ outer({v}, b))
"""
POSITIVES = "1 + {s}**2; sqrt(1 + {s}**2); exp({s} / 4); sum(exp({v} / 4)); (2 + sin({s}))**-0.5"


def random_model(seed):
    chance = random.Random(seed)
    forms = {
        kind: [form.strip() for form in text.strip().replace("\n", ";").split(";")]
        for kind, text in (("v", VECTORS), ("s", SCALARS), ("p", POSITIVES))
    }
    names = {"v": ["b", "y", "x"], "s": ["c"], "p": ["D"]}

    def expression(kind, depth):
        if not depth:
            return chance.choice(names[kind][-3:])
        form = chance.choice(forms[kind])
        while "{" in form:
            inner = form[form.index("{") + 1]
            part = expression(inner, chance.randrange(depth))
            form = form.replace(f"{{{inner}}}", f"({part})", 1)
        return form

    lines = []
    for line in range(chance.randint(2, 6)):
        kind = chance.choice("vvvsp")
        lines.append(f"{kind}{line} = {expression(kind, 2)}")
        names[kind].append(f"{kind}{line}")
    last = f"{names['v'][-1]} * {names['s'][-1]} / {names['p'][-1]}"
    lines.append(f"E = batch_sum(sum(y * {last})) + batch_mean({expression('s', 2)})")
    return symnn.Model(
        lines,
        inputs={"x": "D", "y": "D"},
        params={"A": "D D", "b": "D", "c": ""},
        loss="E",
        assume=chance.choice([[], ["sum(y) == 1"], ["A == A.T"]]),
    )


@pytest.mark.parametrize("seed", range(40))
def test_random_model(seed):
    assert_steps_hold(random_model(seed))
