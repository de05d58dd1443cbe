"""Puts the sections of a write-up in order."""

from collections.abc import Iterator

from .activations import activations_section
from .depth import depth_section
from .document import Block
from .example import example_section
from .forward import forward_section
from .gradients import backward_section, summary_section
from .loss import loss_section
from .overview import overview
from .typesetter import Typesetter


def chapter(page: Typesetter, with_steps: bool, figures: bool, example: object) -> Iterator[Block]:
    """Everything below the title. `example` is None where there is to be none."""
    yield from overview(page, figures)
    yield from forward_section(page)
    yield from activations_section(page, figures)
    yield from loss_section(page)
    yield from backward_section(page, with_steps)
    yield from depth_section(page)
    if example is not None:
        yield from example_section(page, example)
    yield from summary_section(page, with_steps)
