"""Damaged equations either make a model that derives, or raise a SymnnError."""

import random
import re

import pytest

import symnn
from symnn.equations.calls import NAMES
from tests.models import MODELS

PIECES = [
    *sorted(NAMES),
    *"( ) [ ] , : + - * / ** @ = == < .T ' inf 0 1 -1 0.5 1e300 axis=".split(),
]


def damaged(chance):
    equations, keywords = chance.choice(list(MODELS.values()))
    tokens = re.findall(r"[\w.]+|\*\*|[<>=]=|\S|\n", equations)
    for _ in range(chance.choice([1, 1, 1, 2, 4])):
        place = chance.randrange(len(tokens))
        words = [token for token in tokens + PIECES if token[-1].isalnum()]
        like = words if tokens[place][-1].isalnum() else tokens + PIECES
        tokens[place : place + chance.choice([1, 1, 1, 0, 2])] = [chance.choice(like)]
    return " ".join(tokens), keywords


@pytest.mark.parametrize("seed", range(5))
def test_only_our_errors_come_out(seed):
    chance = random.Random(seed)
    refused = 0
    for _ in range(150):
        equations, keywords = damaged(chance)
        try:
            model = symnn.Model(equations, **keywords)
            assert all(step.before != step.after for step in model.derivation.steps)
        except symnn.SymnnError:
            refused += 1
    assert 0 < refused < 150
