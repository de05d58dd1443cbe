"""Moves data between NumPy's arrays, rows of samples and panels."""

from collections.abc import Callable
from contextlib import ExitStack

from ...equations.atoms import Tensor
from .evaluation import Routine
from .ir import Code, Module, Value, Variable, joined

# Byte offsets in a tuple, and in NumPy's PyArrayObject, whose layout is part of its C interface.
_ITEMS, _POINTER = tuple.__basicsize__, tuple.__itemsize__
_DATA, _SHAPE, _STRIDES, _FLAGS = (object.__basicsize__ + _POINTER * k for k in (0, 2, 3, 6))
_C_CONTIGUOUS = 1


def _field(record: Value, offset: int, kind: str = "ptr") -> Value:
    return record.code.read(record.code.at(record, offset, "i8"), kind)


def item(arrays: Value, position: int) -> Value:
    """An array in a tuple."""
    return _field(arrays, _ITEMS + _POINTER * position)


def data(array: Value) -> Value:
    """The address of an array's first entry."""
    return _field(array, _DATA)


def contiguous(array: Value, rank: int, integers: bool, spare: Value, *rows: Value) -> Value:
    """The address of `rows` (the first, and how many) of an array, as floats in C order.

    They are copied to `spare` if the array does not hold them so.
    """
    module = array.code.module
    if not rank:
        return data(array)
    return array.code.call(_gatherer(module, rank, integers), array, array, spare, *rows)


def _gatherer(module: Module, rank: int, integers: bool) -> str:
    code = Code(module)
    array, spare, first, count = map(code.parameter, ("ptr", "ptr", "i64", "i64"))
    shape, strides = (
        [_field(_field(array, offset), 8 * axis, "i64") for axis in range(rank)]
        for offset in (_SHAPE, _STRIDES)
    )
    source = code.at(data(array), first * strides[0], "i8")
    result, written = Variable(source), Variable(code.constant(0))
    usable = _field(array, _FLAGS, "i32") & (0 if integers else _C_CONTIGUOUS)
    with code.when(usable.equals(0)), ExitStack() as loops:
        result.set(spare)
        for size, stride in zip([count, *shape[1:]], strides, strict=True):
            source = code.at(source, loops.enter_context(code.loop(0, size)) * stride, "i8")
        number = code.real(code.read(source, "i64" if integers else module.real))
        code.store(code.at(spare, written.get()), number)
        written.set(written.get() + 1)
    return module.define(code, result.get())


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
        vectors = code.each(vectors[0].kind, f"freeze {vectors[0].type} {{}}", joined(vectors)).split()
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
