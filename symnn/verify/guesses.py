"""What a wrong claim may have meant, going by the model: rival names, lost parts, assumptions."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

from ..equations import syntax as s
from ..equations.atoms import Shape, Tensor
from ..equations.errors import SymnnError
from ..equations.lowering import lower_claim
from ..equations.parser import parse_expression
from ..equations.program import needed
from ..equations.scope import Scope
from . import edits
from .claims import Link, read_claim
from .reference import Reference

# By a tensor's rank, and whether the claim is ill-shaped.
_BIAS_FORMS = {
    (1, True): ("with_bias({})",),
    (2, True): ("{}[:, 1:]",),
    (2, False): ("pad({}[:, 1:], 1, 0)",),
}


class Guesses:
    """Candidates for one claim, the likeliest first."""

    def __init__(self, reference: Reference, scope: Scope, link: Link, ill_shaped: bool) -> None:
        self.reference, self.scope, self.link, self.ill_shaped = reference, scope, link, ill_shaped
        self._shape = cache(self._shape_of)

    def _shape_of(self, node: s.Node) -> Shape | None:
        with suppress(SymnnError):
            return lower_claim(self.scope.copy(), [node]).values[0].shape
        return None

    def may_be_array(self, node: s.Node) -> bool:
        """Whether a `.T` on `node` could matter."""
        shape = self._shape(node)
        return shape is None or len(shape) > 1 or (len(shape) == 1 and self.ill_shaped)

    def is_tensor(self, node: s.Node) -> bool:
        """Whether `node` names a tensor."""
        return isinstance(node, s.Name) and node.id in self.scope.tensors

    def is_constant(self, node: s.Node) -> bool:
        """Whether `node` is made of numbers, sizes and constants alone."""
        return not any(
            self.is_tensor(part) or isinstance(part, s.Comparison) for part in s.walk(node)
        )

    def rivals(self, name: str) -> list[str]:
        """The names most easily mistaken for this one: the next layer's, others of its shape."""
        scope = self.scope
        if name not in scope.tensors:
            peers = [*scope.constants, *scope.sizes] if name in scope.constants else scope.sizes
            return [other for other in peers if name in peers and other != name][:6]
        own, order = scope.tensors[name], {other: k for k, other in enumerate(scope.tensors)}
        stem, layer = _numbered(name)

        def distance(other: str) -> tuple[int, bool, int]:
            its_stem, its_layer = _numbered(other)
            apart = abs(its_layer - layer) if layer and its_layer else 1
            return apart + (its_stem != stem), its_stem != stem, abs(order[other] - order[name])

        def fits(other: Tensor) -> bool:
            loose = self.ill_shaped or not own.shape or not other.shape
            return loose or other.shape == own.shape or _numbered(other.name)[0] == stem

        others = (
            other for other, tensor in scope.tensors.items() if other != name and fits(tensor)
        )
        return sorted(others, key=distance)[:16]

    def bias_units(self) -> Iterator[s.Node]:
        """A bias unit added or left out, or its weights spared, in a model that has them."""
        system = self.reference.system
        if system is None or "with_bias" not in system.spec.equations:
            return
        for place in edits.places(self.link.side):
            if isinstance(node := place.node, s.Name):
                forms = _BIAS_FORMS.get((len(self._shape(node) or ()), self.ill_shaped), ())
                yield from (place.put(parse_expression(form.format(node.id))) for form in forms)

    def with_pieces(self, start: int, stop: int) -> Iterator[s.Node]:
        """A term or factor of the derived formulas put in, those not yet in the claim first."""
        link, own = self.link, set(s.walk(self.link.side))
        formulas = self.reference.formulas(link.anchor, link.side, self.scope)

        def unlikelihood(place: edits.Place) -> tuple[bool, bool]:
            beside = s.children(place.parent.node) if place.parent else ()
            return place.node in own, own.isdisjoint(beside)

        pieces: dict[s.Node, bool] = {}  # whether each was found as a term
        for formula in formulas:
            for place in sorted(edits.places(formula), key=unlikelihood):
                above = place.parent.node if place.parent else None
                piece = place.node.operand if isinstance(place.node, s.Neg) else place.node
                if above is None or isinstance(above, s.Add) or edits.is_product(above):
                    if not (edits.is_product(above) and self.is_constant(piece)):
                        pieces.setdefault(piece, not edits.is_product(above))
            if len(pieces) >= stop:
                break
        chosen = list(pieces.items())[start:stop]
        for usual in (True, False):
            for piece, is_term in chosen:
                yield from (
                    self._with_term(piece) if is_term == usual else self.with_factor([piece])
                )

    def _placings(self, piece: s.Node) -> Iterator[tuple[edits.Place, s.Node]]:
        """Where a piece might fit: as it is, or with the subscripts of an array of its shape."""
        link, shape = self.link, self._shape(piece)
        picks = (
            n
            for side in (link.anchor, link.side)
            for n in s.walk(side)
            if isinstance(n, s.Subscript)
        )
        items = dict.fromkeys(n.items for n in picks if shape and self._shape(n.base) == shape)
        for form in (piece, *(self._subscripted(piece, subscripts) for subscripts in items)):
            own = self._shape(form)
            for place in edits.places(link.side):
                there = self._shape(place.node)
                if place.is_compared:
                    continue
                fits = own is None or there is None or not there or len(own) <= len(there)
                if fits and (place.is_whole_term or _is_matrix_factor(place)):
                    yield place, form

    def _subscripted(self, node: s.Node, items: tuple[s.Node, ...]) -> s.Node:
        """`node[items]`, with the subscripts on its names as far as it is elementwise."""
        if self._shape(node) == ():
            return node
        inside = isinstance(node, s.Add | s.Neg | s.Comparison) or (
            (isinstance(node, s.Binary) and node.op != "@")
            or (isinstance(node, s.Call) and node.name.endswith("'"))
        )
        if inside and {self._shape(child) for child in s.children(node)} <= {(), self._shape(node)}:
            return s.map_children(node, lambda child: self._subscripted(child, items))
        return s.Subscript(node, items)

    def with_factor(self, pieces: Iterable[s.Node]) -> Iterator[s.Node]:
        """Each piece put in as a factor, wherever it might fit."""
        for piece in pieces:
            for place, form in self._placings(piece):
                node = place.node
                if isinstance(node, s.Neg):
                    yield place.put(s.Neg(edits.times(node.operand, form)))
                    continue
                yield place.put(edits.times(node, form))
                if len(self._shape(form) or ()) > 1:
                    yield from map(
                        place.put, (s.Binary("@", form, node), s.Binary("@", node, form))
                    )
                elif place.parent is None:
                    yield s.Binary("/", node, form)

    def _with_term(self, piece: s.Node) -> Iterator[s.Node]:
        for place, form in self._placings(piece):
            if not (place.parent and isinstance(place.parent.node, s.Add)):
                yield from (place.put(edits.plus(place.node, t)) for t in (s.Neg(form), form))
        for place in edits.places(self.link.side):  # what is left of a bracket with one term gone
            if not place.is_whole_term and not edits.is_product(place.node):
                for form in dict.fromkeys(form for _, form in self._placings(piece)):
                    yield from (place.put(edits.plus(place.node, t)) for t in (s.Neg(form), form))

    def _given(self) -> list[Tensor]:
        if self.ill_shaped:
            return []
        claim = read_claim(self.scope, self.link.anchor, self.link.side)
        behind = needed(claim.scope.program, claim.tensors) - claim.scope.program.keys()
        return [
            t for t in self.scope.tensors.values() if t in behind - self.scope.index_inputs.keys()
        ]

    def _data(self) -> list[Tensor]:
        """The inputs that the claim reads or, if it reads none, the parameters."""
        given = self._given()
        return ([tensor for tensor in given if tensor.per_sample] or given)[::-1][:4]

    def likely_assumptions(self) -> Iterator[str]:
        """Assumptions that people often leave unstated: a distribution, a symmetric matrix."""
        for tensor in (t for t in self._data() if t.shape and t.shape[-1] != 1):
            yield f"sum({tensor.name}{', axis=-1' * (len(tensor.shape) > 1)}) == 1"
        square = [
            t.name for t in self._given() if len(t.shape) == 2 and t.shape[0] == t.shape[1] != 1
        ]
        square = square if len(square) < 5 else []
        yield from (f"{name} == {name}.T" for name in square)
        if len(square) > 1:
            yield "; ".join(f"{name} == {name}.T" for name in square)

    def other_assumptions(self) -> Iterator[str]:
        """Rarer ones: a sign, binary values, a unit vector."""
        data = self._data()
        yield from (f"{tensor.name} > 0" for tensor in data)
        if len(data) > 1:
            yield "; ".join(f"{tensor.name} > 0" for tensor in data[::-1])
        for name, shape in ((tensor.name, tensor.shape) for tensor in data):
            if self.scope.objective is not None:
                yield from (f"{name}**2 == {name}", f"{name}**2 == 1")
            if len(shape) == 1 and shape[0] != 1:
                yield from (f"norm({name}) == 1", f"sum({name}) == 0")


def _is_matrix_factor(place: edits.Place) -> bool:
    above = place.parent.node if place.parent else None
    return isinstance(above, s.Binary) and above.op == "@"


def _numbered(name: str) -> tuple[str, int]:
    """`W12` as ("W", 12). Without a number, 0."""
    return re.sub(r"\d+", "", name), int("".join(re.findall(r"\d+", name)) or 0)
