"""Rectangles by the ten thousand, and their names.

What can be made out depends on the size of the figure and on the zoom, so borders and labels are
chosen anew each time that the figure is drawn.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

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
from heap.drawing.palette import ink_on

Floats = NDArray[np.float64]

# Lengths are in points.
_BORDER = 0.5
_THINNEST_WITH_BORDER = 2.5
_FONT_SIZE = 7.0
_MARGIN = 2.0

_MOST_LABELS = 400


def draw_boxes(
    ax: Axes,
    extents: ArrayLike,
    colours: Sequence[str],
    names: Sequence[str] = (),
    *,
    thinnest: float = 0.15,
    transform: Transform | None = None,
    zorder: float = 1,
) -> None:
    """Draw one box for each row (left, right, bottom, top), none thinner than `thinnest` points."""
    corners = np.asarray(extents, float).reshape(-1, 4)[:, [[0, 2], [1, 2], [1, 3], [0, 3]]]
    style = {"transform": transform or ax.transData, "zorder": zorder}
    ax.add_collection(Boxes(corners, colours, thinnest, **style), autolim=False)
    if names:
        labels = ax.add_artist(Labels(corners, colours, names))
        labels.set(transform=style["transform"], zorder=zorder + 2, in_layout=False)


class Boxes(PolyCollection):
    """A large box has a border that parts it from its neighbours; a thin one is kept visible."""

    def __init__(
        self, corners: Floats, colours: Sequence[str], thinnest: float, **style: Any
    ) -> None:
        distinct, which = np.unique(np.array(colours, str), return_inverse=True)
        self.corners, self.thinnest = corners, thinnest
        self.fills = to_rgba_array(distinct.tolist())[which]
        super().__init__(corners, facecolors=self.fills, snap=False, **style)  # type: ignore[arg-type]

    def draw(self, renderer: RendererBase) -> None:
        assert isinstance(self.axes, Axes)
        low, high = _on_screen(self, self.corners)
        thickness = (high - low).min(axis=1) * 72 / self.axes.figure.dpi
        bordered = thickness >= _THINNEST_WITH_BORDER
        borders = np.where(bordered[:, None], self.axes.get_facecolor(), self.fills)
        widths = np.where(bordered, _BORDER, np.maximum(self.thinnest - thickness, 0))
        self.set(edgecolor=borders, linewidth=widths)
        super().draw(renderer)


class Labels(Artist):
    """Each name that fits in the visible part of its box and touches no other, largest first."""

    def __init__(self, corners: Floats, colours: Sequence[str], names: Sequence[str]) -> None:
        super().__init__()
        self.corners, self.colours, self.names = corners, colours, names
        self.shown: dict[int, Bbox] = {}
        """Where the last drawing put each box's label, in pixels."""

    def draw(self, renderer: RendererBase) -> None:
        assert isinstance(self.axes, Axes)
        self.shown = {}
        if not self.get_visible():
            return
        view = self.axes.bbox
        low, high = (np.clip(each, view.min, view.max) for each in _on_screen(self, self.corners))
        point = self.axes.figure.dpi / 72
        room = high - low - (2 * _MARGIN * point, 0)
        roomy = np.flatnonzero((room >= (_FONT_SIZE * point / 2, _FONT_SIZE * point)).all(axis=1))
        text = Text(fontsize=_FONT_SIZE, ha="center", va="center", **LITERAL)
        text.set(figure=self.axes.figure, transform=IdentityTransform())
        for index in roomy[np.argsort(-room[roomy].prod(axis=1))][:_MOST_LABELS].tolist():
            text.set_text(plain(self.names[index], 48))
            text.set_position((low[index] + high[index]) / 2)
            extent = text.get_window_extent(renderer)
            if (extent.size <= room[index]).all() and not self._is_taken(extent):
                text.set_color(ink_on(self.colours[index]))
                text.draw(renderer)
                self.shown[index] = extent

    def _is_taken(self, extent: Bbox) -> bool:
        return bool(extent.count_overlaps(list(self.shown.values())))


def _on_screen(artist: Artist, corners: Floats) -> tuple[Floats, Floats]:
    """The lower left and upper right of each box, in pixels."""
    one, other = (artist.get_transform().transform(corners[:, at]) for at in (0, 2))
    return np.minimum(one, other), np.maximum(one, other)
