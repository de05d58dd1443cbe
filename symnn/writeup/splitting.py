"""Breaks a long formula into lines, at the loosest operators that make it fit."""

from collections.abc import Iterator, Sequence

from .measure import PRODUCTS, RELATIONS, SUMS, Atom, atoms, total, width

_INDENT = r"\qquad "
_OPENING, _CLOSING = frozenset(("(", "[", r"\lVert")), frozenset((")", "]", r"\rVert"))
_CONNECTIVES = SUMS | PRODUCTS | RELATIONS | {",", "/"}
_TIMES = r"\cdot "


def split(latex: str, room: float) -> list[str]:
    """The lines of `latex`. One is wider than `room` only if it has no place for a break."""
    if width(latex) <= room:
        return [latex]
    lines: list[str] = []
    used = 0.0
    for piece, joint in _pieces(atoms(latex), room - width(_INDENT + _TIMES)):
        size = total(piece)
        text = "".join(atom.latex for atom in piece)
        if lines and used + size <= room:
            lines[-1] += text
            used += size
        else:
            start = _INDENT + joint if lines else ""
            lines.append(start + text)
            used = width(start) + size
    return [line.rstrip() for line in lines]


def _pieces(
    parts: Sequence[Atom], room: float, joint: str = ""
) -> Iterator[tuple[list[Atom], str]]:
    """Runs of atoms to keep together, each with the sign that starts it on a new line."""
    if total(parts) <= room:
        yield list(parts), joint
        return
    places = [
        (depth, rank, place)
        for rank, kind in enumerate((SUMS, PRODUCTS, None))
        for place, depth in _breaks(parts, kind)
    ]
    widest = max(range(len(parts)), key=lambda place: parts[place].width)
    if parts[widest].inside and (not places or min(places)[1] and parts[widest].width > room):
        opened = [*parts[:widest], *_opened(parts[widest]), *parts[widest + 1 :]]
        yield from _pieces(opened, room, joint)
    elif places:
        depth, rank, _ = min(places)
        cuts = [place for d, r, place in places if (d, r) == (depth, rank)]
        for number, piece in enumerate(_cut(parts, cuts)):
            yield from _pieces(piece, room, (_TIMES if rank == 2 else "") if number else joint)
    else:
        yield list(parts), joint


def _breaks(parts: Sequence[Atom], signs: frozenset[str] | None) -> Iterator[tuple[int, int]]:
    """The places before one of `signs`, or between two factors, with their depth in brackets."""
    depth = 0
    for place, atom in enumerate(parts):
        before = parts[place - 1]
        if place and before.head not in _CONNECTIVES | _OPENING and not before.is_operator:
            if atom.head in signs if signs else _starts_factor(before, atom):
                yield place, depth
        depth += (atom.head in _OPENING) - (atom.head in _CLOSING)


def _starts_factor(before: Atom, atom: Atom) -> bool:
    if atom.head in _CONNECTIVES | _CLOSING or atom.head == r"\,":
        return False
    if atom.head in _OPENING or atom.inside:  # after a name, this may be its argument
        return before.head in _CLOSING or bool(before.inside)
    return before.latex[-1].isspace() or before.head == r"\,"


def _cut(parts: Sequence[Atom], places: list[int]) -> list[list[Atom]]:
    ends = [0, *places, len(parts)]
    return [list(parts[start:stop]) for start, stop in zip(ends, ends[1:], strict=False)]


def _opened(fence: Atom) -> list[Atom]:
    """The contents between brackets of a fixed size, as `\\left` cannot span two lines."""
    rest = max(0.0, fence.width - total(fence.inside) - 0.7)
    return [
        Atom("(", rf"\Bigl{fence.opening} ", 0.7),
        *fence.inside,
        Atom(")", rf"\Bigr{fence.closing}", rest),
    ]
