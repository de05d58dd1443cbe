"""Rewrites a model under other names and sizes, or for each position of a larger input."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..equations import syntax as s
from ..equations.atoms import Tensor
from ..equations.calls import bound_indices, index_name
from ..equations.declarations import plain_name
from ..equations.parser import parse, parse_expression
from ..equations.spec import Spec
from ..equations.system import System
from ..equations.text import statement_text, to_text

# The calls that take sizes, and the argument from which they do.
_SIZES_FROM = dict.fromkeys(("size", "floor", "zeros", "ones", "eye"), 0) | dict.fromkeys(
    ("reshape", "pad", "monomials"), 1
)
Locals = Mapping[str, str]


@dataclass(frozen=True)
class Renaming:
    """New `names` for tensors, constants and functions, and new texts for `sizes`.

    The `lifted` tensors gain leading axes of the sizes `front`, and their equations then hold at
    each position of those axes.
    """

    system: System
    names: Mapping[str, str] = field(default_factory=dict)
    sizes: Mapping[str, str] = field(default_factory=dict)
    lifted: Collection[str] = ()
    front: Sequence[str] = ()

    def name(self, old: str) -> str:
        """The new name of a tensor, constant or function."""
        return self.names.get(plain_name(old), plain_name(old))

    def spec(self) -> Spec:
        """The rewritten model."""
        old = self.system.spec
        return replace(
            old,
            equations="\n".join(map(self._statement, self.system.statements)),
            inputs={self.name(tensor.name): self._shape(tensor) for tensor in self.system.inputs},
            params={self.name(tensor.name): self._shape(tensor) for tensor in self.system.params},
            output=old.output and self.name(old.output),
            loss=old.loss and self.name(old.loss),
            assume=tuple(self._assumption(part) for text in old.assume for part in parse(text)),
            constants={self.name(name): value for name, value in old.constants.items()},
            symbols={self.names.get(name, name): text for name, text in old.symbols.items()},
            labels={self.name(name): kind for name, kind in old.labels.items()},
            init={self.name(n): self._sized(parse_expression(str(t))) for n, t in old.init.items()},
            mlp=None,
        )

    @cached_property
    def _size_nodes(self) -> dict[str, s.Node]:
        return {name: parse_expression(text) for name, text in self.sizes.items()}

    @cached_property
    def _new_names(self) -> set[str]:
        return {*self.names.values(), *s.names_in(*self._size_nodes.values())}

    @cached_property
    def _positions(self) -> tuple[s.Node, ...]:
        """An index for each leading axis, named as nothing else is."""
        sides = (side for statement in self.system.statements for side in statement.sides)
        taken = self._new_names.union(s.names_in(*sides))
        letters = ["t"] if len(self.front) == 1 else ["c", "i", "j", *"klmnopqrstuvw"]
        return tuple(s.Name(unused(letter, taken)) for letter in letters[: len(self.front)])

    def _sized(self, node: s.Node) -> str:
        return to_text(self._rewrite(node, {}, wants_size=True))

    def _shape(self, tensor: Tensor) -> str:
        front = self.front if tensor.name in self.lifted else ()
        sizes = (*front, *(self._sized(parse_expression(str(size))) for size in tensor.shape))
        return " ".join(size.replace(" ", "") for size in sizes)

    def _locals(self, names: Iterable[str]) -> dict[str, str]:
        """Indices and arguments keep their names, unless one would capture a new name."""
        return {name: unused(name, self._new_names - {self.names.get(name)}) for name in names}

    def _statement(self, statement: s.Statement) -> str:
        declared: Sequence[s.Node] = ()
        match statement.sides[0]:
            case s.Subscript(_, items):
                declared = items
            case s.Call(name, arguments) if name != "initial":
                declared = arguments
        return self._sides(statement, self._locals(map(index_name, declared)))

    def _assumption(self, statement: s.Statement) -> str:
        parts = (part for side in statement.sides for part in s.walk(side))
        items = (item for part in parts if isinstance(part, s.Subscript) for item in part.items)
        scope = self.system.scope
        free = set(s.names_in(*items)) - {*scope.sizes, *scope.tensors, *scope.constants}
        return self._sides(statement, self._locals(free))

    def _sides(self, statement: s.Statement, local: Locals) -> str:
        sides = tuple(self._rewrite(side, local) for side in statement.sides)
        return statement_text(s.Statement(sides))

    def _rewrite(self, node: s.Node, local: Locals, wants_size: bool = False) -> s.Node:
        match node:
            case s.Name(name) if name in local:
                return s.Name(local[name])
            case s.Name(name):
                scope = self.system.scope
                if name in scope.sizes and (wants_size or name not in scope.tensors):
                    return self._size(name, wants_size)
                return self._entry(name, ())
            case s.Subscript(base, items):
                items = tuple(self._rewrite(item, local, wants_size=True) for item in items)
                if isinstance(base, s.Name) and base.id in self.system.scope.tensors:
                    return self._entry(base.id, items)
                return s.Subscript(self._rewrite(base, local, wants_size), items)
            case s.Call():
                return self._call(node, local, wants_size)
        return s.map_children(node, lambda child: self._rewrite(child, local, wants_size))

    def _size(self, name: str, wants_size: bool) -> s.Node:
        size = self._size_nodes.get(name, s.Name(name))
        tensors = set(map(self.name, self.system.scope.tensors))
        hidden = not wants_size and not tensors.isdisjoint(s.names_in(size))
        return s.Call("size", (size,)) if hidden else size

    def _entry(self, name: str, items: tuple[s.Node, ...]) -> s.Node:
        items = (*self._positions, *items) if name in self.lifted else items
        base = s.Name(self.names.get(name, name))
        return s.Subscript(base, items) if items else base

    def _call(self, call: s.Call, local: Locals, wants_size: bool) -> s.Node:
        declared = bound_indices(call)
        inside = {**local, **self._locals(map(index_name, declared))}
        first_size = 1 if declared else _SIZES_FROM.get(call.name, len(call.args))
        arguments = tuple(
            self._rewrite(argument, inside, wants_size or place >= first_size)
            for place, argument in enumerate(call.args)
        )
        keywords = tuple(s.Keyword(k.name, self._rewrite(k.value, local)) for k in call.keywords)
        stem = call.name.rstrip("'")
        own = stem in self.system.scope.functions
        name = call.name.replace(stem, self.name(stem), 1) if own else call.name
        return s.Call(name, arguments, keywords)


def unused(name: str, taken: Collection[str]) -> str:
    """`name`, doubled or tripled if that is what sets it apart."""
    new = name
    while new in taken:
        new += name
    return new
