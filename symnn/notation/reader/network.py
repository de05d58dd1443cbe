"""The parts that authors have customary letters for, found in any model by its equations."""

from dataclasses import dataclass
from fractions import Fraction

from ...equations import syntax as s
from ...equations.atoms import Tensor
from ...equations.system import System

ARGUMENT = s.Name("(argument)")
BATCH_SIZE = s.Call("batch_size", ())
_OVER_SAMPLES = ("batch_sum", "batch_mean")


@dataclass(frozen=True)
class Layer:
    """`pre` is linear in `source` by `weights`, and `post` is `activation` at `pre`."""

    source: str | None
    weights: str
    pre: str
    post: str
    activation: s.Node  # a formula in ARGUMENT

    @property
    def elementwise(self) -> bool:
        """Whether each unit's activation depends on that unit alone."""
        calls = (part for part in s.walk(self.activation) if isinstance(part, s.Call))
        return not any("softmax" in call.name or call.name == "sum" for call in calls)


class Network:
    """A model's layers, bias units, target and the loss of one sample."""

    def __init__(self, system: System) -> None:
        self._tensors = system.scope.tensors
        self._params = {tensor.name for tensor in system.params}
        self._rights = {name: st.sides[-1] for name, st in system.definitions.items()}
        self._sole_readers = self._find_sole_readers(system)
        self.layers = [layer for name in self._rights if (layer := self._layer(name))]
        self.layer_of = {name: layer for layer in self.layers for name in (layer.pre, layer.post)}
        # Vectors that get a leading 1, and the arrays whose column 0 meets it.
        self.with_unit: set[str] = set()
        self.with_column: set[str] = set()
        for right in self._rights.values():
            for part in s.walk(right):
                match part:
                    case s.Binary("@", s.Name(weights), s.Call("with_bias", (s.Name(source),))):
                        self.with_column.add(weights)
                        self.with_unit.add(source)
        self.target = self._target(system)
        self.sample_loss: s.Node | None = None
        self.averaged = self.regularised = False
        if system.loss is not None:
            self._split_loss(system.loss)

    def _read_by(self, node: s.Node) -> list[str]:
        return [name for name in s.names_in(node) if name in self._tensors]

    def _find_sole_readers(self, system: System) -> dict[str, str]:
        """For each tensor, the first one of the same shape that is computed from it alone."""
        readers: dict[str, str] = {}
        for name, right in self._rights.items():
            read = self._read_by(right)
            if len(read) == 1 and self._tensors[read[0]].shape == self._tensors[name].shape:
                if system.loss is None or name != system.loss.name:
                    readers.setdefault(read[0], name)
        return readers

    def _layer(self, pre: str) -> Layer | None:
        right = self._rights[pre]
        terms = right.terms if isinstance(right, s.Add) else (right,)
        for term in terms:
            summed = isinstance(term, s.Call) and term.name == "sum" and len(term.args) > 1
            if not summed and not (isinstance(term, s.Binary) and term.op in "@*"):
                continue
            read = self._read_by(term)
            weights = [name for name in read if name in self._params]
            sources = [name for name in read if name not in self._params]
            if len(weights) == 1 and sources:
                post = self._sole_readers.get(pre, pre)
                activation = self._activation(pre, post)
                return Layer(sources[0], weights[0], pre, post, activation)
        return None

    def _activation(self, pre: str, post: str) -> s.Node:
        def at_argument(node: s.Node) -> s.Node:
            base = node.base if isinstance(node, s.Subscript) else node
            return ARGUMENT if base == s.Name(pre) else s.map_children(node, at_argument)

        return ARGUMENT if post == pre else at_argument(self._rights[post])

    def _target(self, system: System) -> str | None:
        """The one input that the output does not need."""
        needed, stack = set(), [system.output.name]
        while stack:
            if (name := stack.pop()) not in needed:
                needed.add(name)
                stack += self._read_by(self._rights[name]) if name in self._rights else []
        others = [tensor.name for tensor in system.inputs if tensor.name not in needed]
        return others[0] if len(others) == 1 and system.loss is not None else None

    def _split_loss(self, loss: Tensor) -> None:
        if loss.per_sample:
            self.sample_loss = s.Name(loss.name)
            return
        right = self._rights[loss.name]
        while isinstance(right, s.Name) and right.id in self._rights:
            right = self._rights[right.id]
        terms = [
            self._opened(term) for term in (right.terms if isinstance(right, s.Add) else [right])
        ]
        summed = [term for term in terms if _sums_over_samples(term)]
        if len(summed) != 1 or len(sums := _sums_over_samples(summed[0])) != 1:
            return
        self.regularised = len(terms) > 1
        self.averaged = sums[0].name == "batch_mean" or BATCH_SIZE in s.walk(summed[0])
        one = s.Number(Fraction(1))
        self.sample_loss = s.substituted(summed[0], {sums[0]: sums[0].args[0], BATCH_SIZE: one})

    def _opened(self, term: s.Node) -> s.Node:
        """A term of the loss, looking through a name that it was given."""
        return self._rights.get(term.id, term) if isinstance(term, s.Name) else term


def _sums_over_samples(node: s.Node) -> list[s.Call]:
    return [p for p in s.walk(node) if isinstance(p, s.Call) and p.name in _OVER_SAMPLES]
