"""Draws which named tensors each one is computed from, in ranks from the inputs to the result."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from .document import Figure, Mark, Point, Stroke, Text
from .measure import width

_BOX, _GAP, _LANE, _PAGE = 0.65, 0.22, 0.06, 13.5
_CM_PER_EM = 0.34


@dataclass(frozen=True)
class Box:
    """A node, with the keys of the nodes that it reads."""

    label: str
    style: str
    sources: tuple[Hashable, ...] = ()

    @property
    def width(self) -> float:
        """In centimetres."""
        return max(_BOX, _CM_PER_EM * width(self.label) + 0.3)


# A place in a rank: a box, or the lane that a box's long arrows take through that rank.
Slot = tuple[Hashable, int]


def flow_figure(boxes: Mapping[Hashable, Box], caption: Text) -> Figure:
    """`boxes` lists sources first. The ranks run across the page if they fit, else down it."""
    rank = _ranks(boxes)
    links = {
        ((source, r - 1), (key if r == rank[key] else source, r)): None
        for key, box in boxes.items()
        for source in box.sources
        for r in range(rank[source] + 1, rank[key] + 1)
    }
    ranks: list[list[Slot]] = [[] for _ in range(max(rank.values()) + 1)]
    for slot in dict.fromkeys([*rank.items(), *(end for _, end in links)]):
        ranks[slot[1]].append(slot)
    widths = [max(boxes[key].width for key, r in row if rank[key] == r) for row in ranks]
    across = sum(widths) + 0.6 * len(ranks) < _PAGE
    depths, gap = (widths, 0.6) if across else ([_BOX] * len(ranks), 0.42)
    breadth = {
        (key, r): _LANE if rank[key] != r else _BOX if across else boxes[key].width
        for row in ranks
        for key, r in row
    }
    side = _sideways(ranks, list(links), breadth)
    along = [0.05 + sum(depths[:r]) + gap * r + depths[r] / 2 for r in range(len(ranks))]

    def point(slot: Slot, end: int) -> Point:
        key, r = slot
        reach = boxes[key].width if across and rank[key] == r else depths[r]
        place = (along[r] + end * reach / 2, side[slot])
        return place if across else place[::-1]

    extent = (along[-1] + depths[-1] / 2, max(side[s] + breadth[s] / 2 for s in side))
    wide, high = extent if across else extent[::-1]
    figure = Figure(wide + 0.05, high + 0.05, caption)
    for key, box in boxes.items():
        figure.marks.append(
            Mark(box.style, *point((key, rank[key]), 0), box.label, box.width, _BOX)
        )
        for source in box.sources:
            lanes = [(source, r) for r in range(rank[source] + 1, rank[key])]
            path = [point(lane, end) for lane in lanes for end in (-1, 1)]
            ends = point((source, rank[source]), 1), point((key, rank[key]), -1)
            figure.strokes.append(Stroke("arrow", (ends[0], *path, ends[1])))
    return figure


def _ranks(boxes: Mapping[Hashable, Box]) -> dict[Hashable, int]:
    """Each box as late as its first reader allows, which keeps arrows short."""
    early: dict[Hashable, int] = {}
    for key, box in boxes.items():
        early[key] = 1 + max((early[source] for source in box.sources), default=-1)
    late: dict[Hashable, int] = {}
    for key, box in reversed(list(boxes.items())):
        late.setdefault(key, early[key])
        for source in box.sources:
            late[source] = min(late.get(source, late[key]), late[key] - 1)
    return {key: late[key] for key in boxes}


def _sideways(
    ranks: list[list[Slot]], links: Sequence[tuple[Slot, Slot]], breadth: Mapping[Slot, float]
) -> dict[Slot, float]:
    """Positions within the ranks: each slot near the mean of its neighbours, and none overlap."""
    side = {slot: float(place) for row in ranks for place, slot in enumerate(row)}
    for end in (0, 1, 0, 1, 0):
        near: dict[Slot, list[Slot]] = {}
        for link in links:
            near.setdefault(link[end], []).append(link[1 - end])
        for row in ranks if end else reversed(ranks):
            wish = {slot: fmean(side[n] for n in near.get(slot, [slot])) for slot in row}
            row.sort(key=wish.__getitem__)
            edge = -float("inf")
            for slot in row:
                side[slot] = max(wish[slot], edge + breadth[slot] / 2)
                edge = side[slot] + breadth[slot] / 2 + _GAP
            drift = fmean(side[slot] - wish[slot] for slot in row)
            side.update({slot: side[slot] - drift for slot in row})
    start = min(side[slot] - breadth[slot] / 2 for slot in side) - 0.05
    return {slot: place - start for slot, place in side.items()}
