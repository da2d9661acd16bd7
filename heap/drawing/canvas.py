"""Figures that need no pyplot, their headings, and their way to a file."""

from __future__ import annotations

import io
import math
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from heap.drawing.outlines import RECTANGLE, Outline
from heap.drawing.palette import SLATE
from heap.errors import InputError
from heap.files import PathLike, write_atomically

WIDTH = 11.0
"""Inches."""
SMALL, NORMAL, LARGE = 8.5, 10.0, 13.0
"""Font sizes, in points."""
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""The properties of any text that may hold a name from the input."""

_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "webp")


class Picture(Figure):
    """A figure that shows in a notebook, whether or not pyplot was ever imported."""

    def _repr_png_(self) -> bytes:
        return _rendered(self, "png")


def panels(
    ax: Axes | None, heights: Sequence[float], *, error: type[Exception] = InputError
) -> list[Axes]:
    """The caller's axes, or new ones of these heights in inches, stacked over one x axis."""
    if ax is None:
        figure = Picture(figsize=(WIDTH, sum(heights) + 0.8), dpi=120, layout="constrained")
        grid = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)
        found = list(grid[:, 0])
    elif isinstance(ax, Axes):
        found = [ax]
    else:
        raise error(f"ax must be one matplotlib Axes, not {type(ax).__name__}")
    for each in found:
        each.spines[["top", "right"]].set_visible(False)
        each.spines[["left", "bottom"]].set_color(SLATE)
        each.tick_params(color=SLATE, labelsize=SMALL)
    return found


def figure_of(ax: Axes) -> Figure:
    """The whole figure, even if the axes lie in a subfigure."""
    return ax.figure.figure


def width_in_points(ax: Axes) -> float:
    return ax.bbox.width * 72 / ax.figure.dpi


def plain(text: str, limit: int = 120) -> str:
    """Text on one line, with control characters spelled out and the middle cut if it is long."""
    text = text if text.isprintable() else repr(text)[1:-1]
    kept = (limit - 1) // 2
    return text if len(text) <= limit else f"{text[:kept]}…{text[-kept:]}"


def swatch(label: str, colour: str, outline: Outline = RECTANGLE) -> Artist:
    """A legend's entry for an area."""
    corners = np.array([-1, 1, -1, 1])[np.array([*outline, outline[0]])]
    return symbol(label, colour, corners, size=8.5)


def symbol(label: str, colour: str, marker: Any, size: float = 6.5) -> Artist:
    """A legend's entry for a marker."""
    return Line2D([], [], label=label, color=colour, marker=marker, ms=size, mew=0, linestyle="")


def level(ax: Axes, y: float, label: str, style: Any = "--", colour: str | None = None) -> Line2D:
    """Rule a line across the axes."""
    colour = colour or rcParams["text.color"]
    return ax.axhline(y, label=label, linestyle=style, color=colour, linewidth=1, zorder=4)


def headline(ax: Axes, title: str, keys: Sequence[Artist] = ()) -> None:
    """Put a title above the axes, and a legend beside it or, where that is too narrow, below it."""
    room = width_in_points(ax)
    widths = [0.56 * SMALL * len(str(key.get_label())) + 3 * SMALL for key in keys]
    columns = len(keys) if sum(widths) <= room else max(1, int(room // max(widths)))
    beside = 0.6 * NORMAL * len(title) + sum(widths) <= room * 1.15
    rows = 0 if beside or not keys else math.ceil(len(keys) / columns)
    pad = 6 + 1.55 * SMALL * rows
    title = textwrap.fill(title, max(round(room / (0.6 * NORMAL)), 20))
    ax.set_title(title, loc="left", fontsize=NORMAL, fontweight="bold", pad=pad, **LITERAL)
    if keys:
        ax.legend(
            handles=keys,
            loc="lower right" if beside else "lower left",
            bbox_to_anchor=(1 if beside else 0, 1),
            ncols=columns,
            fontsize=SMALL,
            frameon=False,
            borderpad=0,
            borderaxespad=0.45,
            handlelength=1.3,
            handletextpad=0.5,
            columnspacing=1.2,
        )


def remark(ax: Axes, text: str) -> None:
    """Say why the axes are empty."""
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", color=SLATE)


def save_figure(figure: Figure, path: PathLike, *, error: type[Exception] = InputError) -> None:
    """Replace a file in one step, in the format that its suffix names."""
    write_atomically(path, _rendered(figure, picture_format(path, error=error)), error=error)


def picture_format(path: PathLike, *, error: type[Exception] = InputError) -> str:
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in _FORMATS:
        raise error(f"cannot draw to {path}: its name must end in .{', .'.join(_FORMATS)}")
    return suffix


def _rendered(figure: Figure, kind: str) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format=kind)
    return stream.getvalue()
