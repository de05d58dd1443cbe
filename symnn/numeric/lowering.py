"""Lowers index equations to an array program."""

import itertools
from collections.abc import Container

import sympy
from sympy import Expr

from ..equations.atoms import Index, Tensor, fresh_index
from ..equations.binders import Binder, Det, Sum, substitute
from ..equations.errors import ModelError
from ..equations.functions import absolute, log, monomial_factor
from ..equations.nodes import ZERO, Access, Apply, Compare, Delta, Inside, Where
from ..equations.program import Block, Program, blocks, readers, time_index
from ..equations.sizes import affine, extremes
from ..equations.traversal import instantiate, subexpressions, tensors, transform
from ..equations.values import is_condition
from .binders import lower_binder, of_matrices, operand
from .graph import FLOAT_TYPE, Function, Node, boundary, owners, upstream
from .pieces import cut, guards
from .reads import read
from .saturation import saturated
from .sums import lower_sum
from .task import Task
from .terms import COMPARING, Term, Terms, plain_number, sizes_of

_NUMPY_NAMES = {"max": "maximum", "min": "minimum"}


def lower(task: Task, terms: Terms | None = None) -> Function:
    """The array program that computes a task's results from its arguments."""
    lowerer = Lowerer(terms or Terms())
    for tensor in task.arguments:
        kind = "i" if tensor in task.integers else "f"
        node = Node("argument", (), tensor.axes, kind, tensor.name)
        lowerer.arrays[tensor] = Term(node, tensor.indices)
    parameters = tuple(lowerer.arrays[tensor].node for tensor in task.arguments)
    program = _sums_merged(task)
    reading = readers(program)
    loops = itertools.count(1)
    for block in _in_order(program, reading):
        if block.step:
            members = set(block.tensors)
            kept = [t for t in block.tensors if t in task.results or set(reading[t]) - members]
            Recurrence(lowerer, program, block).run(kept, f"{task.name}_step{next(loops)}")
        else:
            lowerer.define(block.tensors[0], program[block.tensors[0]])
    results: list[Node] = []
    taken = set(parameters)
    for tensor in task.results:
        node = lowerer.terms.spread(lowerer.arrays[tensor], tensor.indices).node
        owner = node.args[0] if node.op == "permute" else node
        if owner in taken or list(owners(owner)) != [owner]:
            node = owner = Node("copy", (node,), node.shape)
        taken.add(owner)
        results.append(node)
    return Function(task.name, parameters, tuple(results))


def _in_order(program: Program, read: Container[Tensor]) -> list[Block]:
    """What nothing reads comes as early as it can, while its sources are still in the cache."""
    ordered = blocks(program)
    place = {tensor: k for k, block in enumerate(ordered) for tensor in block.tensors}

    def turn(block: Block) -> float:
        first = block.tensors[0]
        if first in read or block.step:
            return place[first]
        return max((place.get(source, -1) for source in tensors(program[first])), default=-1) + 0.5

    return sorted(ordered, key=turn)


def _sums_merged(task: Task) -> Program:
    """A sum for each sample, which only their total reads, becomes part of that one sum."""
    program, reading = dict(task.program), readers(task.program)
    for result in task.results:
        if not result.axes and isinstance(total := program.get(result), Sum):
            term, bound = total.open()
            source = term.tensor if isinstance(term, Access) else result
            if source in program and source not in task.results and reading[source] == [result]:
                if isinstance(program[source].as_coeff_Mul()[1], Sum):
                    program[result] = Sum.over(instantiate(program.pop(source), term), bound)
    return program


def _positive_choice(node: Expr) -> Expr:
    """`Where(c == 0, a, b)` as `Where(c, b, a)`, in which a guard `c` can be seen."""
    if isinstance(node, Where) and isinstance(test := node.args[0], Compare) and test.op == "==":
        if test.sides[1] == 0 and is_condition(test.sides[0]):
            return Where(test.sides[0], node.args[2], node.args[1])
    return node


class Lowerer:
    """Turns scalar expressions into the terms that hold all their entries."""

    # The index that a surrounding loop runs over: here it is a number, not an axis.
    time: Index | None = None

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.arrays: dict[Tensor, Term] = {}
        self.known: dict[Expr, Term] = {}
        # Whether the present equation may read outside an array, in a branch that is not chosen.
        self.guarded = False

    def define(self, tensor: Tensor, body: Expr) -> None:
        """Lowers one equation."""
        self.guarded = any(isinstance(node, Where | Delta) for node in subexpressions(body))
        body = transform(body, _positive_choice, lambda node: node.has(Where))
        self.arrays[tensor] = term = self.terms.ordered(self.lower(body), tensor.indices)
        term.node.name = term.node.name or tensor.name

    def is_hoisted(self, expr: Expr) -> bool:
        """Whether `expr` is computed before the surrounding loop."""
        return False

    def lower(self, expr: Expr) -> Term:
        """The entries of `expr`."""
        if expr not in self.known:
            value = plain_number(expr)
            self.known[expr] = self._new(expr) if value is None else self.terms.number(value)
        return self.known[expr]

    def access(self, access: Access, fill: Expr = ZERO) -> Term:
        """The entries that `access` reads."""
        at = dict(zip(access.tensor.indices, access.subscripts, strict=True))
        return read(self, self.arrays[access.tensor], at, fill)

    def _new(self, expr: Expr) -> Term:
        terms = self.terms
        match expr:
            case Access():
                return self.access(expr)
            case sympy.Add():
                parts = self._grouped(expr)
                minus = [part for part in parts if part.as_coeff_Mul()[0].is_negative]
                added = [self.lower(part) for part in parts if part not in minus]
                return terms.sum(added, [self.lower(-part) for part in minus])
            case sympy.Mul() | sympy.Pow():
                return self._product(expr)
            case Sum():
                return lower_sum(self, expr.body, expr.bound)
            case Apply():
                return self._apply(expr)
            case Where():
                return self._where(expr)
            case Compare():
                return terms.apply(COMPARING[expr.op], *map(self.lower, expr.sides))
            case Delta():
                return terms.apply("equal", *map(self.lower, expr.args))
            case Inside():
                position, size = expr.args
                return self.lower(Compare("<=", 0, position) * Compare("<", position, size))
            case Index():
                return terms.counter(expr)
        assert isinstance(expr, Binder), expr
        return lower_binder(self, expr)

    def _grouped(self, expr: Expr) -> list[Expr]:
        """The operands of a sum or product, with those that are computed beforehand as one."""
        early = [a for a in expr.args if self.is_hoisted(a) or plain_number(a) is not None]
        late = [a for a in expr.args if a not in early]
        return [expr.func(*early), *late] if early and late else list(expr.args)

    def _product(self, expr: Expr) -> Term:
        factors, divisors = list[Term](), list[Term]()
        for factor in self._grouped(expr) if expr.is_Mul else [expr]:
            base, exponent = factor.args if factor.is_Pow else (factor, sympy.S.One)
            known = plain_number(exponent)
            if exponent == 1 or plain_number(factor) is not None or self.is_hoisted(factor):
                factors.append(self.lower(factor))
            elif known is None or not known.is_Rational or known == 0:
                factors.append(self.terms.apply("power", self.lower(base), self.lower(exponent)))
            else:
                side = factors if known > 0 else divisors
                side.append(self.terms.power(self.lower(base), abs(known)))
        return self.terms.product(factors, divisors)

    def _apply(self, expr: Apply) -> Term:
        function, first = expr.function, expr.arguments[0]
        if function == monomial_factor:
            _, place, variables = expr.arguments
            row = fresh_index((extremes(first) or (ZERO, ZERO))[1] + 1)
            table = self.terms.term("monomial_factors", (row.size, place, variables), [row], "i")
            return read(self, table, {row: first})
        if function == log:  # a determinant overflows long before its logarithm does
            unsigned = isinstance(first, Apply) and first.function == absolute
            if isinstance(det := first.arguments[0] if unsigned else first, Det):
                op = "log_abs_determinant" if unsigned else "log_determinant"
                return of_matrices(self.terms, op, operand(self, det), det.bound)
        op = _NUMPY_NAMES.get(function.name, function.name)
        return self.terms.apply(op, *map(self.lower, expr.arguments))

    def _where(self, expr: Where) -> Term:
        if padded := self._padded(expr):
            return padded
        if (clipped := saturated(expr)) is not None:
            return self.lower(clipped)
        if found := cut(expr, self.time):
            pieces = [(self.lower(piece), part) for piece, part in found.pieces]
            return self.terms.join(pieces, found.along)
        return self.terms.select(*map(self.lower, expr.args))

    def _padded(self, expr: Where) -> Term | None:
        """`expr` as one read, if all that it does is fill in a number outside an array."""
        inner, otherwise, conditions = expr, expr.args[2], set[Expr]()
        while isinstance(inner, Where) and inner.args[2] == otherwise:
            conditions.update(guards(inner.args[0]))
            inner = inner.args[1]
        fill = plain_number(otherwise)
        if fill is None or not isinstance(inner, Access) or self.time is not None:
            return None
        edges = {
            (subscript, index.size)
            for index, subscript in zip(inner.tensor.indices, inner.subscripts, strict=True)
            if index in self.arrays[inner.tensor].indices and affine(subscript)
        }
        if all(isinstance(guard, Inside) and guard.args in edges for guard in conditions):
            return self.access(inner, fill)
        return None


class Recurrence(Lowerer):
    """Lowers one step of a recurrence. All that does not depend on its state is done before."""

    time: Index

    def __init__(self, outer: Lowerer, program: Program, block: Block) -> None:
        super().__init__(outer.terms)
        self.outer, self.program, self.block = outer, program, block
        self.time = fresh_index(time_index(block.tensors[0]).size)
        self.earlier: dict[tuple[Tensor, int], Node] = {}  # by how many steps back
        self.sliced: dict[Node, Node] = {}  # one step of an array that has the time axis first

    def is_hoisted(self, expr: Expr) -> bool:
        return not any(tensor in self.block.tensors for tensor in tensors(expr))

    def _new(self, expr: Expr) -> Term:
        if not self.is_hoisted(expr):
            return super()._new(expr)
        self.outer.guarded = True
        term = self.outer.lower(expr)
        if self.time not in term.indices:
            return term
        rest = tuple(index for index in term.indices if index != self.time)
        whole = self.terms.ordered(term, (self.time, *rest)).node
        step = Node("argument", (), sizes_of(rest), whole.kind, term.node.name)
        return Term(self.sliced.setdefault(whole, step), rest)

    def access(self, access: Access, fill: Expr = ZERO) -> Term:
        tensor = access.tensor
        at = dict(zip(tensor.indices, access.subscripts, strict=True))
        shift = at[time_index(tensor)] - self.time
        if not shift.is_Integer:
            raise ModelError(
                f"{tensor.name} cannot be computed step by step, as a recurrence reads its state"
                " with the step on another axis too. Use the step as the state's first index only."
            )
        lag = abs(int(shift))
        if not lag:
            return read(self, self.arrays[tensor], at)
        indices = _step_indices(tensor)
        state = Node("argument", (), sizes_of(indices), name=f"last_{tensor.name}")
        return read(self, Term(self.earlier.setdefault((tensor, lag), state), indices), at)

    def run(self, wanted: list[Tensor], name: str) -> None:
        """Gives the outer lowerer all steps of the `wanted` tensors."""
        terms = self.terms
        for tensor in self.block.tensors:
            self.define(tensor, substitute(self.program[tensor], {time_index(tensor): self.time}))
        stored = list(dict.fromkeys((*wanted, *(tensor for tensor, _ in self.earlier))))
        results = tuple(terms.spread(self.arrays[t], _step_indices(t)).node for t in stored)
        given = (*self.earlier.values(), *self.sliced.values())
        moving = set(given)
        for node in upstream(results, moving.__contains__):
            if not moving.isdisjoint(node.inputs):
                moving.add(node)
        fixed = boundary(results, moving.__contains__)
        step = Function(name, (*fixed, *given), results)
        lags = tuple((stored.index(tensor), lag) for tensor, lag in self.earlier)
        shapes = tuple((self.time.size, *result.shape) for result in results)
        arguments = (step, (*step.symbols, *fixed), lags, tuple(self.sliced), shapes)
        call = Node("scan", (*arguments, self.block.step, FLOAT_TYPE), max(shapes, key=len))
        for place, tensor in enumerate(stored):
            steps = terms.term("item", (call, place), (time_index(tensor), *_step_indices(tensor)))
            self.outer.arrays[tensor] = whole = terms.ordered(steps, tensor.indices)
            whole.node.name = tensor.name


def _step_indices(tensor: Tensor) -> tuple[Index, ...]:
    return tuple(index for index in tensor.indices if index != time_index(tensor))
