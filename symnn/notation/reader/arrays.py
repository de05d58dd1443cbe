"""Reads `cases`, and vectors and matrices that are written out, with or without dots."""

from typing import TYPE_CHECKING

import sympy

from ...equations import syntax as s
from ...equations.atoms import BATCH
from ...equations.errors import ParseError
from ...equations.syntax import call
from . import typeset as t
from .choices import NoLayer, Unrelated
from .quantities import ONE, ZERO, Quantity, number, transposed, whole_number, with_unit
from .scripts import Scripts

if TYPE_CHECKING:
    from .interpreter import Interpreter

Grid = list[list[t.Box]]


def read_cases(reader: "Interpreter", rows: tuple[t.Listed, ...]) -> Quantity:
    """The first case whose condition holds. One on the layer is settled here."""
    cases: list[tuple[Quantity, Quantity]] = []
    for place, row in enumerate(rows):
        formula, *tests = row.items
        if not tests and place < len(rows) - 1:
            raise ParseError("a case has a condition that cannot be read.")
        truths = [reader.truth(part) for test in tests for part in _conditions(test)]
        if any(truth is False for truth in truths):
            continue
        value = reader.value(formula)
        open_tests = [truth for truth in truths if isinstance(truth, Quantity)]
        if not open_tests or place == len(rows) - 1:
            for test, case in reversed(cases):
                value = _either(reader, test, case, value)
            return value
        test = open_tests[0]
        for other in open_tests[1:]:
            test = reader.algebra.binary("*", test, other)
        cases.append((test, value))
    raise NoLayer("none of the cases applies.")


def _either(reader: "Interpreter", test: Quantity, case: Quantity, other: Quantity) -> Quantity:
    """`case` where `test` holds, else `other`. Cases on a target of 0 or 1 are weighted by it."""
    algebra, network = reader.algebra, reader.vocabulary.network
    match test.node:
        case s.Comparison("==", label, digit) if network and digit in (ZERO, ONE):
            if s.core(label) == s.Name(network.target or ""):
                reader.choices.doubt = "its cases hold only for targets of 0 and 1"
                weights = (label, s.Add((ONE, s.Neg(label))))[:: 1 if digit == ONE else -1]
                pairs = zip(map(test.holding, weights), (case, other), strict=True)
                return algebra.add([algebra.binary("*", *pair) for pair in pairs])
    return algebra.elementwise(lambda *nodes: call("where", *nodes), test, case, other)


def _conditions(box: t.Box) -> tuple[t.Box, ...]:
    box = box.inside if isinstance(box, t.Group) else box
    listed = t.items(box)
    return listed if all(isinstance(item, t.Relation) for item in listed) else (box,)


def read_matrix(reader: "Interpreter", grid: Grid) -> Quantity:
    """The array with these rows of cells."""
    cells = [cell for row in grid for cell in row if cell != t.Dots()]
    if not cells:
        raise ParseError("an array has no entries.")
    across = len(grid) == 1 and len(grid[0]) > 1
    dotted = len(cells) < sum(map(len, grid))
    if dotted or (len(cells) > 1 and not reader.whole_arrays):
        if (value := _by_pattern(reader, grid)) is not None:
            return transposed(value) if across and value.rank == 1 else value
        if dotted:
            raise Unrelated("the pattern of an array with dots is not that of one of the model's.")
    values = [[reader.value(cell) for cell in row] for row in grid]
    flat = [value for row in values for value in row]
    if len(flat) == 1:
        return flat[0]
    if len(flat) == 2 and flat[0].node == ONE and len(flat[1].own) == 1:
        return with_unit(flat[1])
    if len(flat) == 2 and flat[0].node == ZERO and flat[1].rank == 2:
        axis = int(across)
        shape = tuple(size + int(k == axis) for k, size in enumerate(flat[1].shape))
        return Quantity(call("pad", flat[1].node, ONE, ZERO, axis=number(axis)), shape)
    if len(grid[0]) == 1 and all(value.shape[1:] == (BATCH,) for value in flat):
        shape = (sum(value.shape[0] for value in flat), BATCH)
        return Quantity(call("concat", *(value.node for value in flat)), shape)
    if len({len(row) for row in grid}) > 1 or any(value.rank > 1 for value in flat):
        raise ParseError("an array of unequal rows, or of matrices, cannot be checked.")
    size = sum(value.shape[0] if value.shape else 1 for value in flat)
    vector = Quantity(call("concat", *(value.column for value in flat)), (sympy.S(size),))
    if across or len(grid[0]) == 1:
        return transposed(vector) if across else vector
    shape = (sympy.S(len(grid)), sympy.S(len(grid[0])))
    return Quantity(call("reshape", vector.node, *map(whole_number, shape)), shape)


def _by_pattern(reader: "Interpreter", grid: Grid) -> Quantity | None:
    """The array whose entries the cells are, if they differ only in subscripts that count up."""
    line = [cell for row in grid for cell in row] if 1 in (len(grid), len(grid[0])) else None
    unit = bool(line and line[0] == t.Numeral("1"))
    line = line[unit:] if line else None
    cells = [cell for row in ([line] if line else grid) for cell in row if cell != t.Dots()]
    outside, reader.whole_arrays = reader.whole_arrays, True
    try:
        values = {(value.node, value.shape): value for value in map(reader.value, cells)}
    except ParseError:
        return None
    finally:
        reader.whole_arrays = outside
    value = next(iter(values.values()), None)
    if value is None or len(values) > 1 or not value.shape:
        return None
    if line is None:
        down, along = _counted([row[0] for row in grid]), _counted(grid[0])
        if value.rank != 2 or (down, along) not in ((0, 1), (1, 0)):
            return None
        return value if down == 0 else transposed(value)
    if value.rank != 1 or _counted(line) is None:
        return None
    if any(isinstance(part, t.Glyph) and part.bold for part in t.walk(cells[0])):
        return None
    return (
        with_unit(value)
        if value.takes_unit and (unit or "0" in _numerals(cells[0])[:1])
        else (None if unit else value)
    )


def _numerals(cell: t.Box) -> list[str]:
    """The last two subscripts in a cell, of the first symbol that has a digit among its own."""
    for part in (part for part in t.walk(cell) if isinstance(part, t.Scripted)):
        pieces = [piece for run in Scripts.of(part).subs for piece in run]
        if any(isinstance(piece, t.Numeral) for piece in pieces):
            texts = (p.text if isinstance(p, t.Numeral) else [t.flat_text(p)] for p in pieces)
            return [text for several in texts for text in several][-2:]
    return []


def _counted(cells: list[t.Box]) -> int | None:
    """Which subscript counts up along the cells before the first dots, while the others stay."""
    leading = cells[: cells.index(t.Dots())] if t.Dots() in cells else cells
    rows = [_numerals(cell) for cell in leading]
    if len(rows) == 1 and cells[-1] != t.Dots() and cells[1:]:  # w_{11} ... w_{1n}
        last = _numerals(cells[-1]) or [""] * len(rows[0])
        moved = [k for k, pair in enumerate(zip(rows[0], last, strict=False)) if len(set(pair)) > 1]
        return moved[0] if moved else None
    for place in range(min(map(len, rows), default=0)):
        column = [row[place] for row in rows]
        others = {(*row[:place], *row[place + 1 :]) for row in rows}
        if column[0] in ("0", "1") and len(others) == 1:
            if column == [str(int(column[0]) + step) for step in range(len(rows))]:
                return place
    return None
