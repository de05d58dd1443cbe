"""Tries the readings of a pair of sides, at every layer where it applies, until one holds."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ...equations import syntax as s
from ...equations.errors import LimitError, ParseError, SymnnError
from ...equations.system import System
from ...equations.text import to_text
from ...notation.reader.choices import LayerLetter, NoLayer
from ...notation.reader.network import ARGUMENT
from ...notation.reader.readings import Context, Pair, Reading
from ...notation.reader.vocabulary import VARIABLE, Vocabulary
from ..checker import Checker
from ..claims import is_derivative
from ..result import Result

TRIED_READINGS = 16  # of one equation at one layer, among those whose shapes fit


class NeverMet(ParseError):
    """An equation under a condition that no tested point meets, so that anything would hold."""


@dataclass(frozen=True)
class Outcome:
    """The reading that holds at each layer, the likeliest that fails, or why there is none."""

    holding: list[Reading] = field(default_factory=list)
    failing: Reading | None = None
    error: SymnnError | None = None

    @property
    def holds(self) -> bool:
        """Whether the pair is right."""
        return bool(self.holding) and self.failing is None


class Judge:
    """The checker, with the document's helpers defined in it and its answers remembered."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._checkers: dict[tuple[bool, tuple[str, ...]], tuple[Checker, set[str]]] = {}
        self._held: dict[s.Statement, bool] = {}
        self._results: dict[s.Statement, Result] = {}

    def _checker(self, statement: s.Statement) -> Checker:
        system = self._vocabulary.system
        of_functions = any(VARIABLE in s.walk(side) for side in statement.sides)
        pinned = tuple(self._pinned(statement.sides[0]))
        if (key := (of_functions, pinned)) not in self._checkers:
            if system and any(key):
                params = {**system.spec.params, **({VARIABLE.id: ""} if of_functions else {})}
                assume = (*system.spec.assume, *pinned)
                system = System(replace(system.spec, params=params, assume=assume))
            self._checkers[key] = Checker(system), set()
        checker, defined = self._checkers[key]
        for name, definition in self._vocabulary.helpers.items():
            if name not in defined:
                defined.add(name)
                checker.add(definition)
        return checker

    def _pinned(self, side: s.Node) -> Iterator[str]:
        """Conditions such as y = 1 on one free number. Random points meet them only if told to."""
        vocabulary = self._vocabulary
        match side:
            case s.Binary("*", s.Comparison("==", value, s.Number()) as test, _):
                tensor = vocabulary.scope.tensors.get(getattr(s.core(value), "id", ""))
                if tensor and tensor not in vocabulary.scope.program and {*tensor.shape} <= {1}:
                    yield to_text(test)

    def holds(self, statement: s.Statement) -> bool:
        """Whether the claim agrees numerically."""
        if statement not in self._held:
            self._held[statement] = self._checker(statement).holds(statement)
        return self._held[statement]

    def result(self, statement: s.Statement) -> Result:
        """The checker's whole verdict."""
        if statement not in self._results:
            self._results[statement] = self._checker(statement).judge(statement)
        return self._results[statement]

    def outcome(self, context: Context, pair: Pair) -> Outcome:
        """What comes of a pair. A layer's letter takes every value at which it can be read."""
        try:
            try:
                return self._at(context, pair, {})
            except LayerLetter as signal:
                return self._at_each_layer(context, pair, signal.args[0])
        except LayerLetter:
            return Outcome(error=ParseError("an equation may have one letter for the layer."))
        except RecursionError:
            return Outcome(error=LimitError("it is nested too deeply. Name a part of it."))
        except SymnnError as error:
            return Outcome(error=error)

    def _at(self, context: Context, pair: Pair, layers: dict[str, int]) -> Outcome:
        fitting: dict[s.Statement, Reading] = {}
        misfit, errors = None, []
        for reading in context.readings(pair, layers):
            if reading.reader.choices.misfit:
                misfit = misfit or reading
            elif reading.statement not in fitting:
                try:
                    if not all(map(self.holds, reading.reader.premises)):
                        continue
                    if self.holds(reading.statement):
                        if reading.never_met and self.holds(reading.never_met):
                            raise NeverMet("its condition holds at no point that can be tested.")
                        return Outcome([reading])
                    fitting[reading.statement] = reading
                except SymnnError as error:
                    errors.append(error)
                if len(fitting) + len(errors) == TRIED_READINGS:
                    break
        if len(fitting) == 1 and (only := next(iter(fitting.values()))).reader.guessed_layer:
            if is_derivative(only.statement.sides[0]):  # the shapes have settled the layers
                only.reader.choices.doubt = ""
        likeliest = next(iter(fitting.values()), None if errors else misfit)
        if likeliest is None:
            raise errors[0] if errors else ParseError("its Jacobians are ambiguous.")
        return Outcome(failing=likeliest)

    def _at_each_layer(self, context: Context, pair: Pair, letter: str) -> Outcome:
        holding, failing = [], []
        errors: list[SymnnError] = []
        for layer in range(-1, self._vocabulary.last_layer + 3):
            try:
                outcome = self._at(context, pair, {letter: layer})
            except NoLayer:
                continue
            except ParseError as error:  # such as a bias unit in the output layer
                errors.append(error)
                continue
            holding += outcome.holding
            failing += [outcome.failing] if outcome.failing else []
        if holding:
            failing = [reading for reading in failing if not self._is_output_apart(reading)]
        if not holding and not failing:
            raise errors[0] if errors else NoLayer("it applies at no layer of the model.")
        fitting = [reading for reading in failing if not reading.reader.choices.misfit]
        return Outcome(holding, next(iter(fitting or failing), None))

    def _is_output_apart(self, reading: Reading) -> bool:
        """Whether it has the hidden layers' activation, at a last layer with another."""
        network = self._vocabulary.network
        if network is None or len(network.layers) < 2:
            return False
        hidden, last = network.layers[-2:]
        names = {name for side in reading.statement.sides for name in s.names_in(side)}
        applied = any(
            isinstance(part, s.Call) and part.name not in ("grad", "diff", "outer", "sum")
            and last.pre in (name for arg in part.args for name in _outside_gradients(arg))
            for side in reading.statement.sides
            for part in s.walk(side)
        )  # fmt: skip
        own = last.post in names and (last.post != last.pre or last.activation != ARGUMENT)
        return hidden.activation != last.activation and (own or applied)


def _outside_gradients(node: s.Node) -> list[str]:
    if isinstance(node, s.Call) and node.name == "grad":
        return []
    own = [node.id] if isinstance(node, s.Name) else []
    return own + [name for child in s.children(node) for name in _outside_gradients(child)]
