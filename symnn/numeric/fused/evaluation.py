"""Writes the instructions for index expressions without binders."""

import functools
import operator
from collections.abc import Iterable, Mapping

import sympy
from sympy import Expr

from ...equations.atoms import BATCH, Constant, Index
from ...equations.binders import free_indices
from ...equations.nodes import Access, Apply, Compare, Delta, Inside, Where
from ...equations.sizes import affine, extremes
from ...equations.traversal import tensors
from .analysis import Declined, is_sech_squared, within_sample
from .elementary import CHEAP, COSTLY, from_library, sech_squared
from .ir import Code, Module, Value
from .storage import Buffer, Storage

# The value of each index, and of each entry that is held in registers.
Point = dict[Expr, Value]
_FUNCTIONS = CHEAP | COSTLY
_LONGEST_POWER = 64


class Routine:
    """A function that the driver calls. It gains a parameter for each thing that it asks for."""

    def __init__(self, module: Module, storage: Storage) -> None:
        self.code = Code(module)
        self.storage, self.sizes = storage, storage.sizes
        self.parameters: dict[Buffer | str, Value] = {}

    def given(self, what: Buffer | str, kind: str = "i64") -> Value:
        """A buffer's address, or one of the driver's numbers."""
        if what not in self.parameters:
            self.parameters[what] = self.code.parameter(kind if isinstance(what, str) else "ptr")
        return self.parameters[what]

    def position(self, subscript: Expr, point: Mapping[Expr, Value]) -> Value:
        """The value of an affine subscript."""
        form = affine(subscript)
        if form is None or len(within_sample(form[0])) < len(form[0]):
            raise Declined("a subscript is looked up")
        terms = (point[index] * self.sizes(stride) for index, stride in form[0].items())
        return sum(terms, self.code.constant(self.sizes(form[1])))

    def address(self, buffer: Buffer, access: Access, point: Point) -> Value:
        """Where an entry is. A subscript that may leave its axis, unchosen, is held inside it."""
        offset, tensor = self.code.constant(0), access.tensor
        axes = zip(
            access.subscripts[tensor.per_sample :], tensor.shape, buffer.strides, strict=True
        )
        for subscript, size, stride in axes:
            position, last = self.position(subscript, point), self.sizes(size) - 1
            low, high = map(self.sizes, extremes(subscript) or ())
            if low < 0 or high > last:
                position = self.code.intrinsic("umin", position, last)
            offset += position * stride
        return self.code.at(self.given(buffer), offset)

    def read(self, access: Access, point: Point) -> Value:
        """An entry: a panel if it is per sample, or one vector of it if the point has a lane."""
        code, buffer = self.code, self.storage.buffers[access.tensor]
        address = self.address(buffer, access, point)
        if buffer.lanes == 1:
            return code.read(address, code.module.real)
        if not access.tensor.per_sample:
            return code.total(code.load(address, buffer.lanes))
        if BATCH in point:
            return code.load(code.at(address, point[BATCH]), code.module.width)
        return code.load(address, buffer.lanes)

    def number(self, expr: Expr, point: Point) -> Value:
        """The value of `expr`, in the float type."""
        code = self.code
        if isinstance(expr, Access):
            return point[expr] if expr in point else self.read(expr, point)
        if isinstance(expr, Index):
            return code.real(self.position(expr, point))
        if isinstance(expr, Constant):
            return code.real(float(expr.value))
        if expr == BATCH:
            return code.real(self.given("samples"))
        if (fixed := self._fixed(expr)) is not None:
            return code.real(fixed)
        if isinstance(expr, Compare | Delta | Inside):
            return code.select(self.truth(expr, point), 1, 0)
        if isinstance(expr, Where):
            branches = (self.number(branch, point) for branch in expr.args[1:])
            return code.select(self.truth(expr.args[0], point), *branches)
        if isinstance(expr, Apply):
            arguments = (self.number(argument, point) for argument in expr.arguments)
            return _FUNCTIONS[expr.function.name](*arguments)
        if isinstance(expr, sympy.floor):
            return code.intrinsic("floor", self.number(expr.args[0], point))
        if expr.is_Add:
            return functools.reduce(operator.add, self._scalars_first(expr.args, point))
        if expr.is_Mul:
            return self._product(expr, point)
        if expr.is_Pow:
            return self._power(expr, point)
        raise Declined(f"{type(expr).__name__} has no vector form")

    def truth(self, expr: Expr, point: Point) -> Value:
        """Where `expr`, which is 0 or 1, is 1."""
        if isinstance(expr, Compare):
            return self.code.binary(expr.op, *(self.number(side, point) for side in expr.sides))
        if isinstance(expr, Delta | Inside):
            sides = (self.position(side, point) for side in expr.args)
            return self.code.binary("==" if isinstance(expr, Delta) else "icmp ult", *sides)
        if expr.is_Mul:
            return functools.reduce(operator.and_, (self.truth(f, point) for f in expr.args))
        return self.number(expr, point).differs(0)

    def _fixed(self, expr: Expr) -> float | None:
        """The value of an expression in numbers and known sizes, worked out exactly."""
        if free_indices(expr) or tensors(expr):
            return None
        known = self.sizes.put_in(expr)
        return float(known) if known.is_number and known.is_extended_real else None

    def _scalars_first(self, operands: Iterable[Expr], point: Point) -> list[Value]:
        return sorted((self.number(o, point) for o in operands), key=lambda value: value.width)

    def _product(self, expr: Expr, point: Point) -> Value:
        divisors = [
            factor
            for factor in expr.args
            if factor.is_Pow and factor.exp.is_negative and tensors(factor)
            if not is_sech_squared(factor)
        ]
        factors = self._scalars_first([f for f in expr.args if f not in divisors], point)
        result = functools.reduce(operator.mul, factors or [self.code.real(1)])
        for divisor in divisors:
            result /= self.number(divisor.base**-divisor.exp, point)
        return result

    def _power(self, expr: Expr, point: Point) -> Value:
        if is_sech_squared(expr):
            return sech_squared(self.number(expr.base.arguments[0], point))
        base, halves = self.number(expr.base, point), 2 * expr.exp
        if (
            expr.exp.is_Rational
            and not halves.is_Integer
            or expr.base.is_Rational
            and expr.base > 0
        ):
            return COSTLY["exp"](self.number(expr.exp, point) * COSTLY["log"](base))
        if not halves.is_Integer or abs(halves) > 2 * _LONGEST_POWER:
            return from_library("pow", base, self.number(expr.exp, point))
        result = self.code.intrinsic("sqrt", base) if halves % 2 else self.code.real(1)
        for bit in reversed(f"{abs(int(halves)) // 2:b}"):
            result, base = result * base if bit == "1" else result, base * base
        return result if halves > 0 else 1 / result

    def write(self, tensor_entry: Access, value: Value, point: Point) -> None:
        """Stores an entry."""
        buffer = self.storage.buffers[tensor_entry.tensor]
        address = self.address(buffer, tensor_entry, point)
        self.code.store(address, value, buffer.lanes if buffer.lanes > 1 else None)
