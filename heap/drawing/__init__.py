"""Pictures of packings, and the colours, axes and boxes that `msa` draws with too.

Importing this module does not load matplotlib: the first picture does.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from heap.errors import InputError
from heap.packing import Packing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot(
    packing: Packing,
    *,
    view: Literal["offsets", "occupancy"] = "offsets",
    window: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw a packing, and return the figure. It shows in a notebook; elsewhere, `savefig` it.

    Args:
        view: "offsets" draws each buffer where it lies, and raises `NoFitError` if the packing
            has none. "occupancy" draws the bytes live at each step, and the holes between them.
        window: The first and last step to show.
        ax: Where to draw. By default, in a new figure that pyplot does not know of.
    """
    from heap.drawing.packings import VIEWS, draw_packing

    if not isinstance(packing, Packing):
        raise InputError(
            "plot takes a Packing, from heap.pack or Packing.from_offsets, "
            f"not {type(packing).__name__}"
        )
    if view not in tuple(VIEWS):
        raise InputError(f"unknown view {view!r}; choose from {', '.join(VIEWS)}")
    return draw_packing(packing, view, window, ax)
