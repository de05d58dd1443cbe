"""A small writer of LLVM assembly, in which arithmetic reads as Python.

A `Value` is a scalar or a few vectors. An operation is written out for each vector in turn, so
that independent chains of instructions are interleaved. An instruction that was written before is
not written again, which is how the rows of a register tile come to share their loads.
"""

import ctypes
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Union

import numpy as np

from .machine import Machine

Operand = Union["Value", float]
_SUFFIXES = {"float": "f32", "double": "f64"}
# For each operator, its instruction on floats and on integers.
_INSTRUCTIONS = {
    "+": ("fadd", "add"),
    "-": ("fsub", "sub"),
    "*": ("fmul", "mul"),
    "/": ("fdiv", "sdiv"),
    "<": ("fcmp olt", "icmp slt"),
    "<=": ("fcmp ole", "icmp sle"),
    "==": ("fcmp oeq", "icmp eq"),
    "!=": ("fcmp une", "icmp ne"),
}


def _operator(symbol: str, swapped: bool = False) -> Callable[["Value", Operand], "Value"]:
    def apply(value: "Value", other: Operand) -> "Value":
        return value.code.binary(symbol, *((other, value) if swapped else (value, other)))

    return apply


@dataclass(slots=True, eq=False)
class Value:
    """Registers or constants of one element type, each `width` elements wide."""

    code: "Code"
    kind: str
    width: int
    parts: tuple[str, ...]

    __add__ = __radd__ = _operator("+")
    __mul__ = __rmul__ = _operator("*")
    __sub__, __rsub__ = _operator("-"), _operator("-", swapped=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", swapped=True)
    __lt__, __gt__ = _operator("<"), _operator("<", swapped=True)
    __le__, __ge__ = _operator("<="), _operator("<=", swapped=True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("lshr")
    equals, differs = _operator("=="), _operator("!=")

    def __neg__(self) -> "Value":
        return self.code.each(self.kind, f"fneg {self.type} {{}}", self)

    def __abs__(self) -> "Value":
        return self.code.intrinsic("fabs", self)

    def __str__(self) -> str:
        (part,) = self.parts
        return f"{self.type} {part}"

    @property
    def type(self) -> str:
        """The LLVM type of each part."""
        return _type(self.kind, self.width)

    def cast(self, instruction: str, kind: str) -> "Value":
        """The result of a conversion such as `bitcast` or `sitofp`."""
        return self.code.each(
            kind, f"{instruction} {self.type} {{}} to {_type(kind, self.width)}", self
        )

    def split(self) -> list["Value"]:
        """Each part as a value of its own."""
        return [Value(self.code, self.kind, self.width, (part,)) for part in self.parts]


def joined(values: Sequence[Value]) -> Value:
    """One value with the parts of all these."""
    first = values[0]
    return Value(first.code, first.kind, first.width, sum((value.parts for value in values), ()))


def _type(kind: str, width: int) -> str:
    return kind if width == 1 else f"<{width} x {kind}>"


@cache
def _vector_text(kind: str, numbers: tuple[int, ...]) -> str:
    return "<" + ", ".join(f"{kind} {int(number)}" for number in numbers) + ">"


def _suffix(value: Value) -> str:
    return (f"v{value.width}" if value.width > 1 else "") + _SUFFIXES.get(value.kind, value.kind)


class Module:
    """The functions of one kernel, for one machine and float type. Equal ones are kept once."""

    def __init__(self, machine: Machine, dtype: np.dtype) -> None:
        self.machine = machine
        self.dtype = dtype
        self.real = "float" if dtype.itemsize == 4 else "double"
        self.width = machine.vector_bytes // dtype.itemsize
        self.declarations: dict[str, None] = {}
        self.functions: dict[tuple[str, str], str] = {}
        self.length = 0  # of the distinct functions, in instructions

    def define(self, code: "Code", returned: Value | None = None) -> str:
        """Finishes a function, and gives its name."""
        result = returned.type if returned else "void"
        lines = [*code.allocations, *code.lines, f"ret {returned or 'void'}"]
        key = (result, f"({', '.join(code.parameters)}) #0 {{\n" + "\n".join(lines) + "\n}")
        if key not in self.functions:
            self.functions[key] = f"@f{len(self.functions)}"
            self.length += len(lines)
        return self.functions[key]

    def text(self) -> str:
        """The module as LLVM assembly."""
        bits = 8 * self.machine.vector_bytes
        functions = self.functions.items()
        return "\n".join(
            [
                *self.declarations,
                *(f"define internal {result} {name}{rest}" for (result, rest), name in functions),
                f'attributes #0 = {{ noinline nounwind "prefer-vector-width"="{bits}" }}',
            ]
        )


class Code:
    """One function that is being written."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.parameters: list[str] = []
        self.allocations: list[str] = []
        self.lines: list[str] = []
        self._written: dict[str, str] = {}
        self._names = 0

    def _name(self) -> str:
        self._names += 1
        return f"%v{self._names}"

    def parameter(self, kind: str, width: int = 1) -> Value:
        """One more parameter. No two pointers that are passed may overlap."""
        name = self._name()
        self.parameters.append(f"{_type(kind, width)}{' noalias' * (kind == 'ptr')} {name}")
        return Value(self, kind, width, (name,))

    def emit(self, kind: str, width: int, instruction: str, pure: bool = True) -> Value:
        """The result of an instruction. A `pure` one is written at most once in a scope."""
        return Value(self, kind, width, (self._register(instruction, pure),))

    def _register(self, instruction: str, pure: bool = True) -> str:
        name = self._written.get(instruction) if pure else None
        if name is None:
            name = self._name()
            self.lines.append(f"{name} = {instruction}")
            if pure:
                self._written[instruction] = name
        return name

    def constant(self, number: Operand, kind: str = "i64") -> Value:
        """A scalar of this type, unless `number` is a value already."""
        if isinstance(number, Value):
            return number
        if kind not in _SUFFIXES:
            return Value(self, kind, 1, (str(int(number)),))
        rounded = ctypes.c_float(number).value if kind == "float" else number
        return Value(self, kind, 1, ("0x" + struct.pack(">d", rounded).hex(),))

    def real(self, number: Operand) -> Value:
        """A number or an integer value, in the float type."""
        value = self.constant(number, self.module.real)
        return value if value.kind == self.module.real else value.cast("sitofp", self.module.real)

    def vector(self, kind: str, numbers: Sequence[int]) -> Value:
        """A constant vector of integers."""
        return Value(self, kind, len(numbers), (_vector_text(kind, tuple(numbers)),))

    def spread(self, value: Value, width: int, count: int = 1) -> Value:
        """`value` repeated to fill `count` parts of this width."""
        if value.width == width and len(value.parts) == count:
            return value
        if value.width != width and value.parts[0].startswith("%"):
            first = f"insertelement {_type(value.kind, width)} poison, {value}, i64 0"
            value = self.emit(value.kind, width, first)
            value = self.shuffle(value, value, [0] * width)
        elif value.width != width:
            value = Value(self, value.kind, width, (f"splat ({value})",))
        return Value(self, value.kind, width, value.parts * (count // len(value.parts)))

    def shuffle(self, first: Value, second: Value, order: Sequence[int]) -> Value:
        """The elements at these places in the two vectors, laid end to end."""
        places = self.vector("i32", order)
        return self.emit(first.kind, len(order), f"shufflevector {first}, {second}, {places}")

    def alike(self, *operands: Operand) -> list[Value]:
        """The operands in one shape. Plain numbers take the type of the last value."""
        kind, width, count = "", 1, 1
        for one in operands:
            if isinstance(one, Value):
                kind, width, count = one.kind, max(width, one.width), max(count, len(one.parts))
        return [self.spread(self.constant(one, kind), width, count) for one in operands]

    def each(self, kind: str, template: str, *values: Value) -> Value:
        """`template` for each part of values of one shape, with theirs in place of each `{}`."""
        rows = zip(*[value.parts for value in values], strict=True)
        names = [self._register(template.format(*row)) for row in rows]
        return Value(self, kind, values[0].width, tuple(names))

    def binary(self, operator: str, left: Operand, right: Operand) -> Value:
        """`left operator right`; the operator is Python's, or an LLVM instruction."""
        left, right = self.alike(left, right)
        name = _INSTRUCTIONS.get(operator, (operator, operator))[left.kind not in _SUFFIXES]
        kind = "i1" if "cmp" in name else left.kind
        return self.each(kind, f"{name} {left.type} {{}}, {{}}", left, right)

    def select(self, condition: Value, then: Operand, otherwise: Operand) -> Value:
        """`then` where the condition holds. Two plain numbers are floats."""
        if not isinstance(otherwise, Value):
            then = self.constant(then, self.module.real)
        then, otherwise = self.alike(then, otherwise)
        if condition.width > 1:
            condition, then, otherwise = self.alike(condition, then, otherwise)
        condition = self.spread(condition, condition.width, len(then.parts))
        template = f"select {condition.type} {{2}}, {then.type} {{0}}, {then.type} {{1}}"
        return self.each(then.kind, template, then, otherwise, condition)

    def intrinsic(self, name: str, *operands: Operand) -> Value:
        """An elementwise LLVM intrinsic, such as `fma`, `sqrt` or `smin`."""
        values = self.alike(*operands)
        first = values[0]
        callee = self._declared(f"{name}.{_suffix(first)}", first, values)
        places = ", ".join([f"{first.type} {{}}"] * len(values))
        return self.each(first.kind, f"call {first.type} {callee}({places})", *values)

    def builtin(self, name: str, like: Value | None, *arguments: Value) -> Value:
        """The intrinsic of this full name, whose result has the type of `like`, or is void."""
        return self.call(self._declared(name, like, arguments), like, *arguments, pure=True)

    def _declared(self, name: str, like: Value | None, arguments: Sequence[Value]) -> str:
        types = ", ".join([argument.type for argument in arguments])
        result = like.type if like else "void"
        self.module.declarations[f"declare {result} @llvm.{name}({types})"] = None
        return f"@llvm.{name}"

    def call(self, name: str, like: Value | None, *arguments: Value, pure: bool = False) -> Value:
        """Calls a function whose result has the type of `like`, or is void."""
        rest = f"{name}({', '.join(map(str, arguments))})"
        if like:
            return self.emit(like.kind, like.width, f"call {like.type} {rest}", pure)
        self.lines.append(f"call void {rest}")
        return Value(self, "void", 1, ())

    def total(self, vector: Value) -> Value:
        """The sum of a vector's elements."""
        while vector.width > 2:
            half = vector.width // 2
            low, high = (self.shuffle(vector, vector, range(k, k + half)) for k in (0, half))
            vector = low + high
        ends = [self.emit(vector.kind, 1, f"extractelement {vector}, i64 {k}") for k in (0, 1)]
        return ends[0] + ends[1]

    def at(self, pointer: Value, offset: Operand, kind: str | None = None) -> Value:
        """The address `offset` elements further on; they are floats unless `kind` is given."""
        element = kind or self.module.real
        return self.emit("ptr", 1, f"getelementptr {element}, {pointer}, {self.constant(offset)}")

    def read(self, pointer: Value, kind: str, pure: bool = True) -> Value:
        """The scalar at an address. A `pure` read is of memory that the function leaves alone."""
        return self.emit(kind, 1, f"load {kind}, {pointer}, align 1", pure)

    def load(self, pointer: Value, count: int, pure: bool = True) -> Value:
        """`count` floats, as vectors; zeros fill up the last."""
        zeros, parts = self.spread(self.real(0), self.module.width), []
        for address, mask in self._pieces(pointer, count):
            if mask:
                name, one = f"masked.load.{_suffix(zeros)}.p0", self.constant(1, "i32")
                parts.append(self.builtin(name, zeros, address, one, mask, zeros))
            else:
                instruction = f"load {zeros.type}, {address}, align 1"
                parts.append(self.emit(zeros.kind, zeros.width, instruction, pure))
        return joined(parts)

    def store(self, pointer: Value, value: Value, count: int | None = None) -> None:
        """Writes a scalar, or the first `count` floats of a value that is repeated as needed."""
        if count is None:
            self.lines.append(f"store {value}, {pointer}, align 1")
            return
        pieces = self._pieces(pointer, count)
        parts = self.spread(value, self.module.width, len(pieces)).split()
        for (address, mask), part in zip(pieces, parts, strict=True):
            if mask:
                name = f"masked.store.{_suffix(part)}.p0"
                self.builtin(name, None, part, address, self.constant(1, "i32"), mask)
            else:
                self.store(address, part)

    def _pieces(self, pointer: Value, count: int) -> list[tuple[Value, Value | None]]:
        width = self.module.width
        mask = self.vector("i1", [k < count % width for k in range(width)])
        starts = range(0, count, width)
        return [(self.at(pointer, k), mask if k + width > count else None) for k in starts]

    def prefetch(self, pointer: Value) -> None:
        """Asks for the line at an address, which need not be valid, in the second cache."""
        options = (self.constant(number, "i32") for number in (0, 2, 1))
        self.builtin("prefetch.p0", None, pointer, *options)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """What is written inside runs only if the scalar condition holds."""
        inside, after = self._name(), self._name()
        self.lines += [f"br {condition}, label {inside}, label {after}", f"{inside[1:]}:"]
        known = len(self._written)
        yield
        while len(self._written) > known:
            self._written.popitem()
        self.lines += [f"br label {after}", f"{after[1:]}:"]

    @contextmanager
    def loop(self, start: Operand, stop: Operand, step: int = 1) -> Iterator[Value]:
        """A loop over `range(start, stop, step)`.

        LLVM may unroll and vectorise it only if the function has no vector code of its own.
        """
        counter, top, first = Variable(self.constant(start)), self._name(), len(self.lines)
        self.lines += [f"br label {top}", f"{top[1:]}:"]
        position = counter.get()
        with self.when(position < stop):
            yield position
            counter.set(self.binary("add nsw", position, step))
            hint = ""
            if any(" x " in line for line in self.lines[first:]):
                plain = '!{!"llvm.loop.unroll.disable"}, !{!"llvm.loop.isvectorized", i32 1}'
                self.module.declarations[f"!0 = distinct !{{!0, {plain}}}"] = None
                hint = ", !llvm.loop !0"
            self.lines += [f"br label {top}{hint}", f"{self._name()[1:]}:"]


class Variable:
    """A value that changes in a loop or a branch."""

    def __init__(self, initial: Value) -> None:
        self._like = initial
        self._slots = [initial.code._name() for _ in initial.parts]
        initial.code.allocations += [f"{slot} = alloca {initial.type}" for slot in self._slots]
        self.set(initial)

    def get(self) -> Value:
        """What it holds now."""
        like = self._like
        names = [
            like.code._register(f"load {like.type}, ptr {slot}", False) for slot in self._slots
        ]
        return Value(like.code, like.kind, like.width, tuple(names))

    def zeroed(self) -> "Variable":
        """Another variable of this shape, which starts at 0."""
        code = self._like.code
        return Variable(code.spread(code.real(0), self._like.width, len(self._slots)))

    def set(self, value: Value) -> None:
        """Replaces what it holds."""
        value = value.code.spread(value, self._like.width, len(self._slots))
        pairs = zip(value.parts, self._slots, strict=True)
        value.code.lines += [f"store {value.type} {part}, ptr {slot}" for part, slot in pairs]
