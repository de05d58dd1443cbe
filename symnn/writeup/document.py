"""A write-up as data: what it says, in no particular format."""

from dataclasses import dataclass, field

from .measure import width


@dataclass(frozen=True)
class Math:
    """A formula inside a sentence, in LaTeX."""

    latex: str


# A `str` in it is plain text, whatever it holds.
Text = tuple[str | Math, ...]


@dataclass(frozen=True)
class Heading:
    """Starts a section (`level` 1) or a subsection (2)."""

    level: int
    text: Text


@dataclass(frozen=True)
class Paragraph:
    """Running text."""

    text: Text


@dataclass(frozen=True)
class Row:
    """One line of a display, aligned between `left` and `right`, with a note at the margin."""

    left: str
    right: str
    note: Text = ()


@dataclass(frozen=True)
class Display:
    """Equations set apart from the text."""

    rows: tuple[Row, ...]

    @property
    def is_long(self) -> bool:
        """Whether a page may end inside it."""
        return len(self.rows) > 8


@dataclass(frozen=True)
class Table:
    """A table of three columns, of which the last holds running text."""

    header: tuple[Text, ...]
    rows: tuple[tuple[Text, ...], ...]

    @property
    def widths(self) -> list[float]:
        """The first two columns' widths in ems: enough for their longest formulas."""
        columns = ([part for row in self.rows for part in row[k]] for k in (0, 1))
        longest = ([width(x.latex) for x in column if isinstance(x, Math)] for column in columns)
        return [round(max([7.0, *lengths]) + 0.5, 1) for lengths in longest]


Point = tuple[float, float]


@dataclass(frozen=True)
class Stroke:
    """A line through points. `style` is edge, arrow, axis, curve or slope."""

    style: str
    points: tuple[Point, ...]


@dataclass(frozen=True)
class Mark:
    """A box with a label, in LaTeX. `style` is input, unit, output, parameter, bias or plain."""

    style: str
    x: float
    y: float
    label: str
    width: float = 0.8
    height: float = 0.8

    @property
    def left(self) -> float:
        """The x of the left edge; `x` is the centre's."""
        return round(self.x - self.width / 2, 2)

    @property
    def top(self) -> float:
        """The y of the top edge."""
        return round(self.y - self.height / 2, 2)


@dataclass
class Figure:
    """A drawing in centimetres, with y running down from the top left corner."""

    width: float
    height: float
    caption: Text
    strokes: list[Stroke] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)

    @property
    def scale(self) -> float:
        """The factor, at most 1, that fits the drawing on a small printed page."""
        return round(min(1.0, 12.0 / self.width, 17.0 / self.height), 3)


Block = Heading | Paragraph | Display | Table | Figure


@dataclass(frozen=True)
class Document:
    """A whole write-up."""

    title: Text
    blocks: tuple[Block, ...]
