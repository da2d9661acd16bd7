"""Quantities that are constant over each step, drawn as stacked areas."""

from __future__ import annotations

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from heap.drawing.canvas import swatch
from heap.drawing.palette import BLUE, GREY


def draw_area(ax: Axes, edges: ArrayLike, heights: ArrayLike, label: str, colour: str) -> Artist:
    """Fill up to `heights[i]` between `edges[i]` and the next edge. Draw the tallest area first."""
    ax.fill_between(edges, np.append(heights, 0), step="post", color=colour, linewidth=0)
    return swatch(label, colour)


def draw_occupancy(ax: Axes, edges: ArrayLike, live: ArrayLike, top: ArrayLike) -> list[Artist]:
    """The bytes in use, and above them the holes that lie below `top`, the last address in use."""
    holes = draw_area(ax, edges, top, "fragmentation", GREY)
    return [draw_area(ax, edges, live, "in use", BLUE), holes]
