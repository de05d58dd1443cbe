"""Puts the sections of a write-up in order."""

from .activations import activations_section
from .depth import depth_section
from .document import Block, Display
from .example import example_section
from .forward import forward_section
from .gradients import backward_section, summary_section
from .loss import loss_section
from .overview import overview
from .typesetter import Typesetter


def chapter(page: Typesetter, with_steps: bool, figures: bool, example: object) -> list[Block]:
    """Everything below the title. `example` is None where there is to be none."""
    body = [
        *forward_section(page),
        *activations_section(page, figures),
        *loss_section(page),
        *backward_section(page, with_steps),
        *depth_section(page),
        *(() if example is None else example_section(page, example)),
        *summary_section(page, with_steps),
    ]
    rows = (row for block in body if isinstance(block, Display) for row in block.rows)
    return [*overview(page, figures, " ".join(row.right for row in rows)), *body]
