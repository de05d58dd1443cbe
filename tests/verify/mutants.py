"""Seeded slips and harmless rewrites of derived gradients. They share no code with the repairs."""

import random
from dataclasses import dataclass, replace

import symnn
from symnn.equations import syntax as s
from symnn.equations.parser import parse, parse_expression
from symnn.equations.text import statement_text, to_text
from tests import models

NAMED = [
    "softmax",
    "sigmoid",
    "layer norm",
    "batch norm",
    "attention",
    "convolution against targets",
    "embedding",
    "recurrence",
]
NETWORKS = [
    (["I", "H", "K"], {"activation": "tanh"}),
    ([784, 256, 256, 10], {"task": "multiclass", "reduction": "mean"}),
    ([400, 25, 10], {"task": "multilabel", "activation": "sigmoid", "notation": "theta"}),
    ([3, 4, 4, 2], {"activation": "sigmoid", "loss": "half_squared", "l2": 0.3}),
    (["I", "H", 1], {"task": "binary", "activation": "softplus", "notation": "units"}),
    (["I", "H", "K"], {"activation": "leaky_relu", "loss": "huber", "reduction": "mean"}),
    (["I", "H", "H", "K"], {"activation": "silu", "bias": False, "task": "multiclass"}),
    (["I", "H", 4], {"task": "ordinal", "activation": "elu"}),
]


@dataclass(frozen=True)
class Mutant:
    model: symnn.Model
    text: str
    kind: str | None  # None for a rewrite that changes nothing


def subjects():
    yield from map(models.model, NAMED)
    yield from (symnn.mlp(sizes, **options) for sizes, options in NETWORKS)


def gradients(model):
    names = [tensor.name[5:-1] for tensor in model.derivation.named]
    return [parse(str(model.gradient(name)))[0] for name in names]


def _swap(tree, old, new):
    return new if tree is old else s.map_children(tree, lambda child: _swap(child, old, new))


def _values(node):
    """Nodes outside subscripts, sizes and grad(...)."""
    yield node
    if isinstance(node, s.Call):
        inner = () if node.name in ("grad", "zeros", "ones", "eye") else node.args
        inner = inner[:1] if node.name in ("sum", "mean", "pad") else inner
    else:
        inner = () if isinstance(node, s.Subscript | s.Comparison) else s.children(node)
    for child in inner:
        yield from _values(child)


def _text(template, node):
    return parse_expression(template.replace("$", f"({to_text(node)})"))


def _holds_tensor(model, node):
    return any(getattr(part, "id", "") in model.system.scope.tensors for part in s.walk(node))


def _slips(model, tree, rng):
    """Pairs of a kind of mistake and a changed tree."""
    tensors, nodes = model.system.scope.tensors, list(_values(tree))
    terms = [tree, *(t for node in nodes if isinstance(node, s.Add) for t in node.terms)]
    for term in rng.sample(terms, min(2, len(terms))):
        yield "sign", _swap(tree, term, term.operand if isinstance(term, s.Neg) else s.Neg(term))
    for template in ("1.001 * $", rng.choice(["2 * $", "$ / 2", "$ / batch_size()"])):
        term = rng.choice(terms)
        yield "factor", _swap(tree, term, _text(template, term))
    names = [n for n in s.walk(tree) if isinstance(n, s.Name) and n.id in tensors]
    for node in nodes:
        match node:
            case s.Transpose(operand):
                yield "transpose", _swap(tree, node, operand)
            case s.Call("outer", args):
                yield "transpose", _swap(tree, node, replace(node, args=args[::-1]))
            case s.Call("mean"):
                yield "factor", _swap(tree, node, replace(node, name="sum"))
            case s.Add(parts):
                rest = tuple(rng.sample(parts, len(parts) - 1))
                yield "missing term", _swap(tree, node, s.Add(rest) if rest[1:] else rest[0])
            case s.Binary("*", left, right) if all(_holds_tensor(model, x) for x in (left, right)):
                yield "missing term", _swap(tree, node, rng.choice([left, right]))
    for name in rng.sample(names, min(2, len(names))):
        twins = [
            n for n, t in tensors.items() if t.shape == tensors[name.id].shape and n != name.id
        ]
        if twins:
            yield "wrong variable", _swap(tree, name, s.Name(rng.choice(twins)))
    if names:
        name = rng.choice(names).id
        yield (
            "extra term",
            _text(rng.choice([f"$ + mean({name}**2)", f"$ * mean(exp({name}))"]), tree),
        )
    inputs = [t.name for t in model.system.inputs if t not in model.system.scope.index_inputs]
    if inputs and rng.random() < 0.3:  # wrong only far out, where a sigmoid is saturated
        yield "extra term", _text(f"$ * (max({inputs[0]}) < 30)", tree)


def _rewrites(model, tree, rng):
    yield _text(
        rng.choice(["-(-$)", "2 * $ / 2", "3 * $ - 2 * $", "$ * (sigmoid(3) + sigmoid(-3))"]), tree
    )
    for node in _values(tree):
        match node:
            case s.Add(terms):
                yield _swap(tree, node, s.Add(terms[::-1]))
            case s.Binary("*", left, right):
                yield _swap(tree, node, s.Binary("*", right, left))
            case s.Call("outer", (left, right)):
                yield _swap(tree, node, s.Transpose(s.Call("outer", (right, left))))
            case s.Name(name) if name in model.system.definitions:
                left, right = model.system.definitions[name].sides
                if isinstance(left, s.Name):
                    yield _swap(tree, node, right)


def mutants(model, seed=0):
    rng = random.Random(seed)
    for statement in gradients(model):
        left, tree = statement.sides
        rewrites = list(_rewrites(model, tree, rng))
        harmless = ((None, new) for new in rng.sample(rewrites, min(2, len(rewrites))))
        for kind, new in (*_slips(model, tree, rng), *harmless):
            yield Mutant(model, statement_text(s.Statement((left, new))), kind)
