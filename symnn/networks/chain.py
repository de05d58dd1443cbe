"""Joins layers into one model: each one's first input is the output of the one before."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sympy import Expr, Integer

from ..equations import syntax as s
from ..equations.atoms import Shape, Tensor, size_symbol
from ..equations.declarations import plain_name
from ..equations.definitions import defined_name
from ..equations.errors import ModelError, ShapeError
from ..equations.parser import parse
from ..equations.program import dependents, needed
from ..equations.sizes import shape_text
from ..equations.spec import Spec
from ..equations.system import System
from ..equations.text import statement_text
from .renaming import Renaming, unused

# What a layer cannot do separately at each position of a larger input.
_NOT_POSITIONWISE = ("initial", "diff", "batch_sum", "batch_mean", "batch_size")


def numbered(name: str, number: int) -> str:
    """What `name` is called in the layer with this number."""
    return f"{name}_{number}" if name[-1].isdigit() else f"{name}{number}"


@dataclass
class _Link:
    system: System
    names: dict[str, str]
    sizes: dict[Expr, Expr]
    front: Shape = ()
    # The sum that a loss needs once it is lifted: (the whole, its terms).
    total: tuple[str, str] | None = None


class Chain:
    """A network that grows by a layer at a time. By default its input is the first layer's."""

    def __init__(self, input_shape: Sequence[int | str] = ()) -> None:
        self._links: list[_Link] = []
        self._taken = {size for size in input_shape if isinstance(size, str)}
        self._constants: dict[str, Any] = {}
        # Sizes that a neighbouring layer has fixed.
        self._bound: dict[Expr, Expr] = {}
        self._output = ""
        self._shape: Shape = tuple(
            size_symbol(size) if isinstance(size, str) else Integer(size) for size in input_shape
        )

    @property
    def shape(self) -> Shape:
        """The shape of the output so far."""
        return tuple(map(self._resolved, self._shape))

    def add(self, system: System, last: bool = False) -> dict[str, str]:
        """Appends a layer and returns its new names. Only the `last` layer keeps its loss."""
        number = len(self._links) + 1
        if not system.inputs:
            raise ModelError(f"layer {number} has no input for the chain to feed.")
        if system.loss and not last:
            system = _without_loss(system)
        sizes = {
            size: size_symbol(unused(numbered(name, number), self._taken))
            for name, size in system.scope.sizes.items()
        }
        link = _Link(system, self._names(system, number), sizes)
        self._taken.update(map(str, sizes.values()))
        if self._links or self._shape:
            self._join(link, number)
        self._links.append(link)
        if system.output != system.loss or number == 1:
            self._output = link.names[system.output.name]
            self._shape = (*link.front, *(size.xreplace(sizes) for size in system.output.shape))
        return link.names

    def _names(self, system: System, number: int) -> dict[str, str]:
        scope = system.scope
        # Constants, the network's input, and a closing loss with its targets go unnumbered.
        plain = {*scope.constants, system.inputs[0].name}
        if system.loss:
            own = (system.loss, *system.inputs) if system.params else scope.tensors.values()
            plain |= {tensor.name for tensor in own}
        defined = [name for name in scope.functions if name not in system.spec.functions]
        names = {}
        for name in (*scope.tensors, *scope.constants, *defined):
            value = scope.constants.get(name)
            if name == system.inputs[0].name and self._links:
                names[name] = self._output
            elif value is not None and self._constants.get(name) == value:
                names[name] = name
            elif name in plain and name not in self._taken and not name[-1].isdigit():
                names[name] = name
                self._constants[name] = value
            else:
                names[name] = unused(numbered(name, number), self._taken)
            self._taken.add(names[name])
        return names

    def _resolved(self, size: Expr) -> Expr:
        while (new := size.xreplace(self._bound)) != size:
            size = new
        return size

    def _join(self, link: _Link, number: int) -> None:
        system, given = link.system, self.shape
        source = system.inputs[0]
        mismatch = (
            f"layer {number} takes {shape_text(source.shape)}, but is given {shape_text(given)}."
        )
        extra = len(given) - len(source.shape)
        if extra < 0:
            raise ShapeError(f"{mismatch} It needs more axes.")
        if extra:
            _check_positionwise(system, mismatch)
            link.front = given[:extra]
            if system.loss:
                whole = link.names[system.loss.name]
                link.names[system.loss.name] = unused("e", self._taken)
                link.total = (whole, link.names[system.loss.name])
        others = (*system.inputs[1:], *system.params)
        declared = {size.xreplace(link.sizes) for tensor in others for size in tensor.shape}
        for size, own in zip(given[extra:], source.shape, strict=True):
            size, own = self._resolved(size), self._resolved(own.xreplace(link.sizes))
            if size == own:
                continue
            if size.is_Integer and own.is_Integer:
                raise ShapeError(f"{mismatch} Make the sizes agree.")
            # A derived size may meet a declared one, which then keeps its short name.
            if own.is_Symbol and not size.has(own) and (size.is_Atom or own not in declared):
                self._bound[own] = size
            elif size.is_Symbol and own.is_Atom:
                self._bound[size] = own

    def spec(self) -> Spec:
        """The whole network."""
        parts = [self._part(link, number) for number, link in enumerate(self._links, 1)]
        last = parts[-1]

        def merged(key: str) -> dict[str, Any]:
            return {name: value for part in parts for name, value in getattr(part, key).items()}

        def joined(key: str) -> tuple[str, ...]:
            return tuple(dict.fromkeys(text for part in parts for text in getattr(part, key)))

        return Spec(
            "\n".join(part.equations for part in parts),
            inputs=merged("inputs"),
            params=merged("params"),
            output=self._output,
            loss=last.loss,
            assume=joined("assume"),
            constants=merged("constants"),
            symbols=merged("symbols"),
            init=merged("init"),
            functions=joined("functions"),
            labels=merged("labels"),
            predict=last.predict,
            classes=last.classes,
        )

    def _part(self, link: _Link, number: int) -> Spec:
        system = link.system
        source = system.inputs[0].name
        lifted = dependents(system.program, system.inputs) if link.front else ()
        spec = Renaming(
            system,
            link.names,
            {str(old): str(self._resolved(new)) for old, new in link.sizes.items()},
            {tensor.name for tensor in lifted},
            [str(self._resolved(size)) for size in link.front],
        ).spec()
        symbols = {
            new: text if new == name else f"{{{text}}}^{{({number})}}"
            for name, text in system.spec.symbols.items()
            if (new := link.names.get(name)) and (number == 1 or name != source)
        }
        spec = replace(spec, symbols=symbols)
        if number > 1:
            spec = replace(spec, inputs=dict(list(spec.inputs.items())[1:]))
        if link.total:
            whole, terms = link.total
            spec = replace(spec, equations=f"{spec.equations}\n{whole} = sum({terms})", loss=whole)
        return spec


def _check_positionwise(system: System, mismatch: str) -> None:
    for part in _parts(system.statements):
        if isinstance(part, s.Call) and part.name in _NOT_POSITIONWISE:
            raise ShapeError(
                f"{mismatch} It cannot act on each position separately, as it uses {part.name}."
                " Flatten first, or give it the same number of axes."
            )


def _parts(statements: Sequence[s.Statement]) -> Iterable[s.Node]:
    return (part for statement in statements for side in statement.sides for part in s.walk(side))


def _without_loss(system: System) -> System:
    """The same model as a layer: only what its output needs."""
    used: set[Tensor] = needed(system.program, [system.output]) | {system.inputs[0]}
    gone = system.scope.tensors.keys() - {tensor.name for tensor in used}
    spec = system.spec

    def kept(table: Any) -> dict[str, Any]:
        return {name: value for name, value in table.items() if plain_name(name) not in gone}

    def reads_gone(text: str) -> bool:
        return any(isinstance(part, s.Name) and part.id in gone for part in _parts(parse(text)))

    statements = [st for st in system.statements if defined_name(st.sides[0]) not in gone]
    layer = replace(
        spec,
        equations="\n".join(map(statement_text, statements)),
        output=system.output.name,
        loss=None,
        assume=tuple(text for text in spec.assume if not reads_gone(text)),
        inputs=kept(spec.inputs),
        params=kept(spec.params),
        labels=kept(spec.labels),
        init=kept(spec.init),
    )
    return System(layer)
