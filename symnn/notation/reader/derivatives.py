"""Reads derivatives in their several spellings, and the loss that most of them are taken of."""

from dataclasses import replace
from typing import TYPE_CHECKING

from ...equations import syntax as s
from ...equations.atoms import BATCH, Tensor
from ...equations.errors import ParseError
from ...equations.program import needed
from ...equations.syntax import call
from . import typeset as t
from .choices import Convention, UnknownSymbol
from .indices import SAMPLE, is_count
from .lookup import Found
from .network import BATCH_SIZE
from .quantities import Quantity, transposed
from .scripts import is_bracketed
from .vocabulary import CUSTOMARY, DELTA

if TYPE_CHECKING:
    from .interpreter import Interpreter

PARTIAL, NABLA, BAR = r"\partial", r"\nabla", r"\bar "
ERROR_WITH_MEAN = Convention("error scale", "its error terms include the mean's 1/N", 1)
NEGATIVE_ERROR = Convention("error sign", "its delta is minus the gradient", 2)
BAR_IS_GRADIENT = Convention("bar", "a bar over a symbol marks the gradient by it", 2)
DENOMINATOR_LAYOUT = Convention("layout", "its Jacobians have a row for each variable", 1)


def is_derivative(box: t.Box) -> bool:
    """Whether a fraction has a differential above and below."""
    if not isinstance(box, t.Quotient) or len(t.factors(box.below)) < 2:
        return False
    signs = {t.name_of(t.factors(part)[0]) for part in (box.above, box.below)}
    bare = all(isinstance(t.factors(part)[0], t.Glyph) for part in (box.above, box.below))
    return signs in ({PARTIAL}, {"d"}) or (signs == {DELTA} and bare)


def with_fractions(parts: tuple[t.Box, ...]) -> tuple[t.Box, ...]:
    """The factors, with each `\\partial y / \\partial x` made a fraction."""
    names = [t.name_of(part) for part in parts]
    for slash in (k for k, part in enumerate(parts[:-2]) if part == t.Operator("/")):
        starts = [k for k in range(slash) if names[k] == names[slash + 1] in (PARTIAL, "d")]
        if starts:
            above, below = parts[starts[-1] : slash], parts[slash + 1 : slash + 3]
            fraction = t.Quotient(t.product(above), t.product(below))
            return (*parts[: starts[-1]], fraction, *with_fractions(parts[slash + 3 :]))
    return parts


def _inside(node: s.Node, name: str) -> s.Node:
    """`name(W)[j, i]` for `W[j, i]`."""
    if isinstance(node, s.Subscript):
        return replace(node, base=_inside(node.base, name))
    return (
        s.Transpose(_inside(node.operand, name))
        if isinstance(node, s.Transpose)
        else call(name, node)
    )


class Derivatives:
    """The derivatives of one reading."""

    def __init__(self, reader: "Interpreter") -> None:
        self._reader, self._vocabulary, self._choices = reader, reader.vocabulary, reader.choices
        self._network = reader.vocabulary.network
        self._after_d: list[Tensor] = []

    def read(self, parts: tuple[t.Box, ...], place: int) -> tuple[Quantity, int] | None:
        """The derivative that starts at `place`, if one does, and the place after it."""
        box, glyph = parts[place], t.name_of(parts[place])
        rest = parts[place + 1 :]
        if isinstance(fraction := t.scripted(box).base, t.Quotient) and is_derivative(fraction):
            sign, *operand = t.factors(fraction.above)
            variables = self._variables(fraction.below, second=bool(t.scripted(sign).sups))
            if operand:
                value = self._of(tuple(operand), variables)
                return self._reader.scripted(value, t.scripted(box)), place + 1
        elif glyph in (NABLA, PARTIAL) and isinstance(box, t.Scripted) and box.subs and rest:
            variables = [box.subs[0]] * (2 if t.Numeral("2") in box.sups else 1)
        elif glyph == NABLA and rest:
            return self._bare_nabla(parts, place + 1)
        else:
            return self._prefixed(parts, place)
        count = self._operand_length(rest)
        return self._of(rest[:count], variables), place + 1 + count

    def _variables(self, below: t.Box, second: bool) -> list[t.Box]:
        runs: list[list[t.Box]] = []
        sign = t.name_of(t.factors(below)[0])
        for part in t.factors(below):
            if t.name_of(part) == sign and not (runs and not runs[-1]):
                runs.append([])
            else:
                runs[-1].append(part)
        if not all(runs):
            raise ParseError("a derivative does not say by what it is taken.")
        variables = [t.product(run) for run in runs]
        if second and len(variables) == 1:
            squared = t.scripted(variables[0])
            if squared.sups[-1:] != (t.Numeral("2"),):
                raise ParseError("only first and second derivatives can be read.")
            return [replace(squared, sups=squared.sups[:-1])] * 2
        return variables

    def _operand_length(self, rest: tuple[t.Box, ...]) -> int:
        """How many factors an operator such as d/dx acts on: a loss, one factor, or all."""
        if not rest:
            raise ParseError("a derivative does not say of what it is taken.")
        called = self._reader.has_arguments(rest, 0) or self._reader.functions.starts(rest, 0)
        if self._loss(rest[: 1 + called]):
            return 1 + called
        return self._choices.pick(("operand", id(rest[0])), (len(rest), 1 + called)[: len(rest)])

    def _bare_nabla(self, parts: tuple[t.Box, ...], place: int) -> tuple[Quantity, int]:
        """`\\nabla E(W)`, or `\\nabla W` as some write for the gradient by W."""
        rest = parts[place : place + 2]
        if not self._loss(rest[:1]):
            return self._gradient(self._reader.value(rest[0]), of_sample=False), place + 1
        if isinstance(rest[-1], t.Group) and not isinstance(rest[-1].inside, t.Listed):
            return self._of(rest[:1], [rest[-1].inside]), place + 2
        raise UnknownSymbol(r"\nabla does not say by what it differentiates.")

    def _prefixed(self, parts: tuple[t.Box, ...], place: int) -> tuple[Quantity, int] | None:
        """`dW`, or `\\bar W`, for the gradient by W."""
        box, vocabulary = t.scripted(parts[place]), self._vocabulary
        glyph = t.name_of(box)
        if vocabulary.owns(glyph) or vocabulary.system is None:
            return None
        if glyph.startswith(BAR) and self._choices.follows(BAR_IS_GRADIENT):
            by = self._reader.value(replace(box, base=t.Glyph(glyph.removeprefix(BAR))))
            return self._gradient(by, of_sample=False), place + 1
        if glyph[:1] != "d":
            return None
        if glyph != "d":
            variable, end = replace(box, base=t.Glyph(glyph[1:])), place + 1
        elif parts[place + 1 :] and box == t.Scripted(box.base):
            variable, end = t.scripted(parts[place + 1]), place + 2
        else:
            return None
        if not vocabulary.lookup(t.name_of(variable)):
            return None
        by = self._reader.value(variable)
        gradient = self._gradient(by, of_sample=False)
        self._reader.gradient_style = True
        self._note_differential(self._variable(by))
        if self._is_per_sample(by):
            return gradient.holding(self.error_term(gradient.node, signed=False)), end
        if self._network and self._network.averaged and not self._choices.pick("d", (True, False)):
            gradient = self._gradient(by, of_sample=True)
        return gradient, end

    def _note_differential(self, variable: s.Node) -> None:
        """In `dz = W dx` the d goes forward, from what z is computed from: it is no gradient."""
        scope = self._vocabulary.scope
        self._after_d += filter(None, [scope.tensors.get(getattr(variable, "id", ""))])
        sources = set(needed(scope.program, self._after_d[:1])) - set(self._after_d[:1])
        if self._after_d[1:] and sources.issuperset(self._after_d[1:]):
            self._choices.doubt = "its d may mark differentials, which cannot be checked"

    def error_term(self, gradient: s.Node, signed: bool) -> s.Node:
        """What a document calls delta: by custom, the gradient of one sample's own loss."""
        if self._network and self._network.averaged and not self._choices.follows(ERROR_WITH_MEAN):
            gradient = s.Binary("*", BATCH_SIZE, gradient)
        return s.Neg(gradient) if signed and self._choices.follows(NEGATIVE_ERROR) else gradient

    def _loss(self, parts: tuple[t.Box, ...]) -> tuple[t.Scripted, Found] | None:
        """The loss's symbol, if that, with any arguments, is all there is."""
        box = t.scripted(parts[0])
        meanings = self._vocabulary.lookup(t.name_of(box))
        if not any(meaning.role == "loss" for meaning in meanings):
            return None
        if parts[2:] or (parts[1:] and not self._reader.has_arguments(parts, 0)):
            return None
        found = self._reader.lookup.find(box)
        return (box, found) if found.meaning.role == "loss" else None

    def _of_one_sample(self, box: t.Scripted, found: Found) -> bool:
        """Whether the loss's symbol means one sample's: by its script, or by the author's habit."""
        self._reader.used.append((box, found))
        marks = [piece for run in found.rest.subs for piece in run]
        marks += [sup.inside for sup in found.rest.sups if isinstance(sup, t.Group)]
        letters = [
            text for text in map(t.letter_of, marks) if len(text) == 1 and not is_count(text)
        ]
        if len(marks) > len(letters) or letters[1:]:
            if any(isinstance(mark, t.Numeral) for mark in marks):
                raise UnknownSymbol(f"{t.name_of(box)} with this script is not the model's loss.")
            self._choices.doubt = (
                f"{t.name_of(box)} with this script may be only a part of the loss"
            )
        elif letters:
            self._reader.indices.claim(letters[0], SAMPLE)
            return True
        network, glyph = self._network, t.name_of(box)
        if network is None or network.sample_loss is None:
            return False
        if not (network.averaged or network.regularised):
            # The checker sums the other side over the samples, which a norm does not commute with.
            normed = isinstance(t.scripted(self._reader.sides[0]).base, t.Group)
            return normed and self._choices.pick("loss of one sample", (False, True))
        if glyph == r"\ell" and found.meaning.rank == CUSTOMARY:
            return True
        evidence = 2 if found.meaning.rank < CUSTOMARY or glyph[-1] == "J" else 1
        habit = Convention(f"loss {glyph}", f"its {glyph} is the loss of one sample", evidence)
        if self._reader.in_sample_sum and evidence == 1:
            return self._choices.pick(("loss in a sum", glyph), (True, False))
        return self._choices.follows(habit)

    def _sample_loss(self) -> s.Node:
        if self._network is None or self._network.sample_loss is None:
            raise ParseError("the model's loss is not a sum over the samples.")
        self._reader.sample_loss = True
        return self._network.sample_loss

    def loss(self, box: t.Scripted, found: Found) -> Quantity:
        """The loss as a value. A sum over the samples may be written for one sample or for all."""
        node = found.node
        if node == s.Name(""):
            raise UnknownSymbol("the model is a layer, and has no loss.")
        if self._of_one_sample(box, found):
            node = self._sample_loss()
        elif self._vocabulary.shape(node)[1]:
            node = self._choices.pick("whole loss", (node, call("batch_sum", node)))
        value = Quantity(node)
        for sup in (sup for sup in found.rest.sups if not is_bracketed(sup)):
            value = self._reader.raised(value, sup)
        return value

    def _of(self, operand: tuple[t.Box, ...], variables: list[t.Box]) -> Quantity:
        by = [self._reader.value(variable) for variable in variables]
        if loss := self._loss(operand):
            value = self._gradient(by.pop(0), self._of_one_sample(*loss))
        else:
            value = self._reader.value(t.product(operand))
        for variable in by:
            value = self._jacobian(value, variable)
        return value

    def _variable(self, by: Quantity) -> s.Node:
        """The array that `by` is part of: one that the model names, or a derivative inside it."""
        whole = s.core(by.node)
        if isinstance(whole, s.Call) and whole.name == "diff":
            return s.Call("diff", tuple(map(s.core, whole.args)))
        if not isinstance(whole, s.Name) or whole.id in self._vocabulary.helpers:
            raise ParseError("a derivative can be taken only by a value that the model names.")
        return whole

    def _is_per_sample(self, by: Quantity) -> bool:
        return self._vocabulary.shape(self._variable(by))[1]

    def _gradient(self, by: Quantity, of_sample: bool) -> Quantity:
        system, name = self._vocabulary.system, getattr(self._variable(by), "id", "")
        if system is None:
            raise ParseError("a gradient needs a model.")
        whole = "grad"
        if system.upstream and name == system.output.name and name in system.scope.initials:
            # Its given gradient, or that plus what later steps send back: one line may hold both.
            whole = self._choices.pick(("total", len(self._reader.used)), ("total_grad", "grad"))
        node = _inside(by.node, whole)
        if of_sample and not self._is_per_sample(by):
            node = call("diff", self._sample_loss(), by.node)
        elif of_sample and self._network and self._network.averaged:
            node, self._reader.sample_loss = s.Binary("*", BATCH_SIZE, node), True
        return Quantity(node, by.shape, by.row, upper_axes=0)

    def _jacobian(self, of: Quantity, by: Quantity) -> Quantity:
        self._variable(by)
        if BATCH in (*of.shape, *by.shape):
            raise ParseError("a Jacobian of a whole batch cannot be checked.")
        value = Quantity(
            call("diff", of.column, by.column), (*of.shape, *by.shape), upper_axes=of.rank
        )
        if not of.shape or not by.shape:
            return value
        self._reader.has_jacobian = True
        if value.rank > 2:
            return value
        square = self._reader.algebra.same(of.shape, by.shape)
        if square and self._choices.pick(("diagonal", of.node, by.node), (False, True)):
            diagonal = call("diag", value.node)
            self._reader.premises.append(s.Statement((value.node, call("diag", diagonal))))
            return Quantity(diagonal, of.shape)
        return transposed(value) if self._choices.follows(DENOMINATOR_LAYOUT) else value
