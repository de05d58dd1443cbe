"""What is printed in LaTeX reads back with the value that was typed: no bracket is missing."""

import random

import pytest

import symnn

LEAVES = {"s": ["c", "2", "x[0]"], "v": ["x", "y"], "m": ["A", "B"]}
# For a scalar, vector or matrix: its forms, with the kinds of their operands in braces.
FORMS = {
    "s": ["sum({v})", "{v} @ {v}", "tr({m})", "mean({v})", "norm({v})"],
    "v": ["{m} @ {v}", "{v} @ {m}", "{s} * {v}", "{v} * {s}", "{v} / {s}", "{s} - {v}"],
    "m": ["{m} @ {m}", "{m}.T", "outer({v}, {v})", "{m} * {v}", "{m} + {s}", "diag({v})"],
}
ENTRYWISE = ["{k} + {k}", "{k} - {k}", "{k} * {k}", "{k} * {k}", "{k} / {k}", "-{k}", "{k}**2"]
ENTRYWISE += ["tanh({k})", "log({p})", "log({p}) + {k}", "log({p}) * {k}", "sqrt({p})"]


def random_expression(chance, kind, depth):
    class Operands(dict):
        def __missing__(self, key):
            if key == "p":  # positive
                return LEAVES[kind][0]
            return f"({random_expression(chance, kind if key == 'k' else key, depth - 1)})"

    if depth == 0 or chance.random() < 0.15:
        return chance.choice(LEAVES[kind])
    return chance.choice(FORMS[kind] + ENTRYWISE).format_map(Operands())


def random_model(seed):
    chance = random.Random(seed)
    return symnn.Model(
        f"z = {random_expression(chance, chance.choice('svvm'), 3)}",
        params={"c": "", "x": "D", "y": "D", "A": "D D", "B": "D D"},
        assume=["c > 0", "x > 0", "A > 0"],
    )


@pytest.mark.parametrize("seed", range(40))
def test_random_expression(seed):
    model = random_model(seed)
    latex = model["z"].latex()
    assert model.check(latex, syntax="latex").ok, (str(model), latex)
