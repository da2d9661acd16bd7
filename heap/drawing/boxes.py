"""Rectangles by the ten thousand, and their names.

What can be made out depends on the size of the figure and on the zoom, so borders and labels are
chosen anew each time that the figure is drawn.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.text import Text
from matplotlib.transforms import Bbox, IdentityTransform, Transform
from numpy.typing import ArrayLike, NDArray

from heap.drawing.canvas import LITERAL, plain
from heap.drawing.outlines import RECTANGLE, Outline
from heap.drawing.palette import ink_on

Floats = NDArray[np.float64]

# Lengths are in points.
_BORDER = 0.5
_THINNEST_WITH_BORDER = 2.5
_FONT_SIZE = 7.0
_MARGIN = 1.5

_MOST_LABELS = 400


def draw_boxes(
    ax: Axes,
    extents: ArrayLike,
    colours: Sequence[str],
    names: Sequence[str] = (),
    *,
    outline: Outline = RECTANGLE,
    thinnest: float = 0.15,
    transform: Transform | None = None,
) -> None:
    """Draw a box for each row (left, right, bottom, top), none thinner than `thinnest` points."""
    rows = np.asarray(extents, float).reshape(-1, 4)
    if not len(rows):
        return
    boxes = Boxes(rows, colours, outline, thinnest)
    boxes.set_transform(transform or ax.transData)
    ax.add_collection(boxes, autolim=False)
    if names:
        ax.add_artist(Labels(boxes, names)).set(zorder=3, in_layout=False)


class Boxes(PolyCollection):
    """A large rectangle has a border to part it from its neighbours. A thin one is widened."""

    def __init__(
        self, extents: Floats, colours: Sequence[str], outline: Outline, thinnest: float
    ) -> None:
        self.extents, self.colours = extents, colours
        self.outline, self.thinnest = outline, thinnest
        distinct, which = np.unique(colours, return_inverse=True)
        fills = to_rgba_array(distinct.tolist())[which]
        super().__init__(extents[:, outline], facecolors=fills, snap=False)  # type: ignore[arg-type]

    def on_screen(self) -> tuple[Floats, Floats]:
        """The lower left and the upper right of each box, in pixels."""
        one, other = (self.get_transform().transform(self.extents[:, at::2]) for at in (0, 1))
        return np.minimum(one, other), np.maximum(one, other)

    def draw(self, renderer: RendererBase) -> None:
        assert isinstance(self.axes, Axes)
        low, high = self.on_screen()
        thickness = (high - low).min(axis=1) * 72 / self.axes.figure.dpi
        bordered = (thickness >= _THINNEST_WITH_BORDER) & (self.outline == RECTANGLE)
        borders = np.where(bordered[:, None], self.axes.get_facecolor(), self.get_facecolor())
        widths = np.where(bordered, _BORDER, np.maximum(self.thinnest - thickness, 0))
        self.set(edgecolor=borders, linewidth=widths)
        super().draw(renderer)


class Labels(Artist):
    """Each name that fits in the visible part of its box and touches no other, largest first."""

    def __init__(self, boxes: Boxes, names: Sequence[str]) -> None:
        super().__init__()
        self.boxes, self.names = boxes, names
        self.shown: dict[int, Bbox] = {}
        """Where the last drawing put each box's label, in pixels."""

    def draw(self, renderer: RendererBase) -> None:
        assert isinstance(self.axes, Axes)
        self.shown = {}
        if not self.get_visible():
            return
        view, point = self.axes.bbox, self.axes.figure.dpi / 72
        low, high = (np.clip(corner, view.min, view.max) for corner in self.boxes.on_screen())
        room = high - low - (2 * _MARGIN * point, 0)
        roomy = np.flatnonzero((room >= (_FONT_SIZE * point / 2, _FONT_SIZE * point)).all(axis=1))
        text = Text(fontsize=_FONT_SIZE, ha="center", va="center", **LITERAL)
        text.set(figure=self.axes.figure, transform=IdentityTransform())
        for index in roomy[np.argsort(-room[roomy].prod(axis=1))][:_MOST_LABELS].tolist():
            text.set_text(plain(self.names[index], 48))
            text.set_position((low[index] + high[index]) / 2)
            extent = _turn_to_fit(text, room[index], renderer)
            if extent is not None and not extent.count_overlaps(list(self.shown.values())):
                text.set_color(ink_on(self.boxes.colours[index]))
                text.draw(renderer)
                self.shown[index] = extent


def _turn_to_fit(text: Text, room: Floats, renderer: RendererBase) -> Bbox | None:
    """Lay the text flat or else stand it up, and return its extent if either fits."""
    for rotation in (0, 90):
        text.set_rotation(rotation)
        extent = text.get_window_extent(renderer)
        if (extent.size <= room).all():
            return extent
    return None
