"""Moves data between NumPy's arrays, rows of samples and panels."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import reduce
from operator import or_

import numpy as np

from ...equations.atoms import Tensor
from .evaluation import Routine
from .ir import Code, Module, Value, Variable, joined

# Byte offsets in a tuple, and in NumPy's PyArrayObject, whose layout is part of its C interface.
_ITEMS, _POINTER = tuple.__basicsize__, tuple.__itemsize__
_DATA, _SHAPE, _STRIDES, _TYPE, _FLAGS = (
    object.__basicsize__ + _POINTER * field for field in (0, 2, 3, 5, 6)
)
_LETTER = object.__basicsize__ + _POINTER + 1  # in a dtype
_C_CONTIGUOUS = 1
# The types that a kernel reads itself, and for each its LLVM type, conversion and letters.
READABLE = frozenset(map(np.dtype, (np.float32, np.float64, np.int64, np.uint8, np.bool_)))
_CONVERSIONS = (
    ("float", "fpext", "f"),
    ("double", "fptrunc", "dg"),  # on some platforms a long double is a double
    ("i64", "sitofp", "lq"),
    ("i8", "uitofp", "B?"),
)


def _field(record: Value, offset: int, kind: str = "ptr") -> Value:
    return record.code.read(record.code.at(record, offset, "i8"), kind)


def item(arrays: Value, position: int) -> Value:
    """An array in a tuple."""
    return _field(arrays, _ITEMS + _POINTER * position)


def data(array: Value) -> Value:
    """The address of an array's first entry."""
    return _field(array, _DATA)


def contiguous(array: Value, rank: int, spare: Value, first: Value, count: Value) -> Value:
    """The address of `count` rows of an array, from row `first`, as floats in C order.

    They are copied to `spare` if the array does not hold them so.
    """
    if not rank:
        return data(array)
    return array.code.call(_gatherer(array.code.module, rank), array, array, spare, first, count)


def _gatherer(module: Module, rank: int) -> str:
    code = Code(module)
    array, spare, first, count = map(code.parameter, ("ptr", "ptr", "i64", "i64"))
    shape, strides = (
        [_field(_field(array, offset), 8 * axis, "i64") for axis in range(rank)]
        for offset in (_SHAPE, _STRIDES)
    )
    shape[0], letter = count, _field(_field(array, _TYPE), _LETTER, "i8")
    source = code.at(data(array), first * strides[0], "i8")
    result, target = Variable(source), Variable(spare)
    scattered = (_field(array, _FLAGS, "i32") & _C_CONTIGUOUS).equals(0)
    with code.when(scattered | letter.differs(ord(module.dtype.char))), ExitStack() as loops:
        result.set(spare)
        for size, stride in zip(shape[:-1], strides, strict=False):
            source = code.at(source, loops.enter_context(code.loop(0, size)) * stride, "i8")
        code.call(_converter(module), None, target.get(), source, shape[-1], strides[-1], letter)
        target.set(code.at(target.get(), shape[-1]))
    return module.define(code, result.get())


def _converter(module: Module) -> str:
    """A function that copies a strided row, of the type that NumPy gives this letter, as floats."""
    code = Code(module)
    target, source, count, stride, letter = map(code.parameter, ("ptr", "ptr", "i64", "i64", "i8"))
    for kind, instruction, letters in _CONVERSIONS:
        matches = reduce(or_, (letter.equals(ord(one)) for one in letters))
        with code.when(matches), code.loop(0, count) as column:
            number = code.read(code.at(source, column * stride, "i8"), kind)
            number = number if kind == module.real else number.cast(instruction, module.real)
            code.store(code.at(target, column), number)
    return module.define(code)


def _transposed(vectors: list[Value]) -> list[Value]:
    """A square of vectors turned over, by swapping ever larger corners."""
    code, width = vectors[0].code, len(vectors)
    for gap in (1 << power for power in range(width.bit_length() - 1)):
        low = [k - gap + width if k & gap else k for k in range(width)]
        high = [k + width if k & gap else k + gap for k in range(width)]
        vectors = [
            code.shuffle(vectors[row & ~gap], vectors[row | gap], high if row & gap else low)
            for row in range(width)
        ]
        # Freezing keeps LLVM from merging these cheap shuffles into dearer ones.
        vectors = code.each(
            vectors[0].kind, f"freeze {vectors[0].type} {{}}", joined(vectors)
        ).split()
    return vectors


def _squares(
    routine: Routine, tensor: Tensor, move: Callable[[list[Value], list[Value], int], None]
) -> None:
    """Calls `move` with the addresses of a square's rows and panel entries, and its row length.

    Lanes past the last sample all stand for that sample, so they hold harmless numbers.
    """
    code, storage, width = routine.code, routine.storage, routine.storage.width
    length, last = routine.sizes.entries(tensor), routine.given("count") - 1
    rows, panel = storage.rows[tensor], routine.given(storage.buffers[tensor])
    with code.loop(0, storage.panel, width) as lane:
        samples = (code.intrinsic("smin", lane + k, last) for k in range(width))
        starts = [code.at(routine.given(rows), sample * rows.step) for sample in samples]

        def square(column: Value, count: int) -> None:
            entries = [code.at(panel, (column + k) * storage.panel + lane) for k in range(count)]
            move([code.at(start, column) for start in starts], entries, count)

        if length >= width:
            with code.loop(0, length - length % width, width) as column:
                square(column, width)
        if length % width:
            square(code.constant(length - length % width), length % width)


def rows_to_panel(routine: Routine, tensor: Tensor) -> None:
    """Fills a tensor's panel from its rows."""
    code, width = routine.code, routine.storage.width

    def move(rows: list[Value], entries: list[Value], count: int) -> None:
        turned = _transposed([code.load(row, count) for row in rows])
        for address, vector in zip(entries, turned, strict=False):
            code.store(address, vector, width)

    _squares(routine, tensor, move)


def panel_to_rows(routine: Routine, tensor: Tensor) -> None:
    """Fills a tensor's rows from its panel."""
    code, width = routine.code, routine.storage.width

    def move(rows: list[Value], entries: list[Value], count: int) -> None:
        turned = _transposed([code.load(entries[min(k, count - 1)], width) for k in range(width)])
        for address, vector in reversed(list(zip(rows, turned, strict=True))):
            code.store(address, vector, count)

    _squares(routine, tensor, move)
