"""Whatever is written, lowered again as a claim, has the value of what it was written from."""

import random

import numpy as np
import pytest

import symnn
from symnn import catalogue
from symnn.equations.atoms import SAMPLE
from symnn.equations.binders import Sum
from symnn.equations.lowering import lower_claim
from symnn.equations.nodes import Partial
from symnn.equations.parser import parse
from symnn.equations.system import OBJECTIVE
from symnn.equations.text import statement_text
from symnn.equations.values import Value
from symnn.notation.latex import Printer
from symnn.notation.matrix_form import FORMS, Writer
from symnn.verify.oracle import Oracle, Point, floats
from symnn.verify.points import Sampler
from tests.calculus.test_random import random_model
from tests.models import MODELS, model
from tests.support import need_module


def assert_round_trips(built, steps=False, point=None):
    system, derivation = built.system, built.derivation
    point = point or Sampler(system.scope, system.assumptions).point(0)
    program = derivation.forward | derivation.gradients
    oracle = Oracle(program, point, bits=64)
    writer, printer = Writer(system.scope, system.assumptions), Printer(system)
    equations = [pair for pair in program.items() if pair[0] != OBJECTIVE]
    equations += [(step.target, step.after) for step in derivation.steps] if steps else []
    for tensor, body in dict.fromkeys(equations):
        texts = {statement_text(writer.statement(tensor, body, form=form)) for form in FORMS}
        for text in texts:
            (statement,) = parse(text)
            assert printer.statement(statement).isascii()
            if body.has(Partial):  # in a step it is the direct dependence, unlike `diff`
                continue
            lowered = lower_claim(system.scope.copy(), statement.sides)
            left, right = (Value(v.expr, (*lowered.free, *v.indices)) for v in lowered.values)
            assert list(map(point.length, right.shape)) == list(map(point.length, left.shape)), text
            claimed = right.at(tensor.indices[tensor.per_sample :])
            if right.per_sample and not tensor.per_sample:
                claimed = Sum.over(claimed, [SAMPLE])
            got, wanted = (floats(oracle.evaluate(e, tensor.indices)) for e in (claimed, body))
            np.testing.assert_allclose(got, wanted, rtol=1e-9, atol=1e-9, err_msg=text)


@pytest.mark.parametrize("name", MODELS)
def test_models_and_their_steps(name):
    assert_round_trips(model(name), steps=True)


@pytest.mark.parametrize("name", catalogue.summaries())
def test_catalogue(name):
    assert_round_trips(catalogue.get(name))


@pytest.mark.parametrize("notation", ["standard", "theta"])
@pytest.mark.parametrize("sizes", [[1, 1, 1], [2, 1, 3], [1, 3, 1]], ids=str)
def test_layers_of_one_unit(sizes, notation):
    assert_round_trips(symnn.mlp(sizes, activation="tanh", notation=notation, l2=0.5), steps=True)


@pytest.mark.parametrize("seed", range(12))
def test_random_vector_model(seed):
    assert_round_trips(random_model(seed))


@pytest.mark.parametrize("seed", range(20))
def test_random_layers(seed):
    need_module("torch")
    from tests.numeric.random_models import RandomModel

    drawn = RandomModel(seed)
    system = drawn.model.system
    values = {system.tensor(name): array for name, array in drawn.arrays.items()}
    lengths = (
        pair for t, array in values.items() for pair in zip(t.axes, array.shape, strict=True)
    )
    point = Point({size.name: n for size, n in lengths if size.is_Symbol}, values)
    if system.upstream:
        values[system.upstream] = drawn.rng.normal(size=point.shape(system.upstream))
    assert_round_trips(drawn.model, point=point)


def random_contraction(seed):
    """A tensor network with repeated, summed and broadcast indices, under a nonlinearity."""
    chance = random.Random(seed)
    sizes = {letter: chance.choice(["N", "N", "M", "1"]) for letter in "ijkm"}
    words = ["".join(chance.choices("ijkm", k=chance.randint(1, 3))) for _ in range(4)]
    words = words[: chance.randint(2, 4)]
    shapes = {f"A{n}": " ".join(sizes[c] for c in word) for n, word in enumerate(words)}
    reads = [f"A{n}[{', '.join(word)}]" for n, word in enumerate(words)]
    reads = [chance.choice(["{}", "{}", "sin({})", "(1 - {})"]).format(read) for read in reads]
    if chance.random() < 0.3:
        reads[:2] = [f"({reads[0]} - {reads[1]})"]
    letters = sorted(set("".join(words)))
    chance.shuffle(letters)
    cut = chance.randint(0, min(3, len(letters)))
    free, summed, body = letters[:cut], letters[cut:], " * ".join(reads)
    left = f"y[{', '.join(free)}]" if free else "y"
    right = f"{chance.choice(['sum', 'sum', 'mean', 'max'])}({body}, {', '.join(summed)})"
    return symnn.Model(f"{left} = {right if summed else body}", params=shapes)


@pytest.mark.parametrize("seed", range(60))
def test_random_contraction(seed):
    assert_round_trips(random_contraction(seed))
