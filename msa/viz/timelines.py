"""A plan over time, in matplotlib: offsets, occupancy and bandwidth."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Annotation
from matplotlib.ticker import EngFormatter, PercentFormatter

from heap.drawing.areas import draw_area
from heap.drawing.boxes import draw_boxes
from heap.drawing.canvas import (
    LARGE,
    LITERAL,
    SMALL,
    figure_of,
    headline,
    level,
    panels,
    plain,
    remark,
    swatch,
)
from heap.drawing.palette import SLATE
from heap.drawing.scales import in_bytes, in_seconds, in_steps, limits
from msa.model.errors import InputError
from msa.model.parts import ALTERNATE, DEFAULT
from msa.viz.scene import Box, Kind, Memory, Scene

Panel = Callable[[Axes, Scene], None]

_BAND = 11.0
"""The height of a loop's band, in points."""
_DEEPEST_BAND = 2


def draw_plan(
    scene: Scene, view: str, memory: Memory | None, window: object, ax: Axes | None
) -> Figure:
    shown = limits(window, 0, scene.edges[-1], error=InputError)
    if memory is None and ax is not None:
        memory = ALTERNATE if scene.capacity(ALTERNATE) else DEFAULT
    layout = _layout(view, memory)
    axes = panels(ax, [height for height, _ in layout], error=InputError)
    for each, (_, panel) in zip(axes, layout, strict=True):
        panel(each, scene)
    axes[-1].set_xlim(shown)
    axes[-1].set_xlabel(scene.axis_label, fontsize=SMALL)
    (in_seconds if scene.axis == "time" else in_steps)(axes[-1].xaxis)
    if ax is None:
        _masthead(figure_of(axes[0]), scene)
    return figure_of(axes[0])


def _layout(view: str, memory: Memory | None) -> Sequence[tuple[float, Panel]]:
    """The panels of a view, from the top, with their heights in inches."""
    if view == "bandwidth":
        return [(2.4, _bandwidth)]
    if memory is not None:
        return [(4.2, partial(_offsets, memory=memory))]
    return [
        (3.7, partial(_offsets, memory=ALTERNATE)),
        (0.9, _bandwidth),
        (2.2, partial(_offsets, memory=DEFAULT)),
    ]


def _masthead(figure: Figure, scene: Scene) -> None:
    """The title's blank second line keeps room for the subtitle."""
    title = figure.suptitle(
        f"{plain(scene.title, 80)}\n", x=0.006, ha="left", size=LARGE, weight="bold", **LITERAL
    )
    figure.add_artist(
        Annotation(scene.subtitle, (0, 0.1), xycoords=title, size=SMALL + 0.5, color=SLATE)
    ).set_in_layout(False)


def _offsets(ax: Axes, scene: Scene, memory: Memory) -> None:
    held, copies = list(scene.allocations(memory)), list(scene.copies(memory))
    _draw(ax, held, [box.allocation.value for box in held], thinnest=0.15, zorder=1)
    _draw(ax, copies, [], thinnest=0.6, zorder=2)
    if not held:
        remark(ax, f"nothing is in {memory} memory")
    kinds = {box.kind for box in (*held, *copies)}
    ax.set_ylabel("offset", fontsize=SMALL)
    _frame(ax, scene, memory, [swatch(kind.label, kind.colour) for kind in Kind if kind in kinds])


def _draw(ax: Axes, boxes: list[Box], names: list[str], *, thinnest: float, zorder: int) -> None:
    extents = [(box.left, box.right, box.bottom, box.top) for box in boxes]
    colours = [box.kind.colour for box in boxes]
    draw_boxes(ax, extents, colours, names, thinnest=thinnest, zorder=zorder)


def _frame(ax: Axes, scene: Scene, memory: Memory, keys: list[Artist]) -> None:
    """What every picture of a memory has: capacity, stalls, loops, scale and heading."""
    if memory == ALTERNATE:
        keys += _mark_stalls(ax, scene)
    if capacity := scene.capacity_in_view(memory):
        keys.append(level(ax, capacity, "capacity"))
    headroom = _mark_regions(ax, scene)
    ax.set_ylim(0, 1.05 * scene.ceiling(memory) / (1 - headroom))
    in_bytes(ax.yaxis)
    headline(ax, scene.heading(memory), keys)


def _mark_stalls(ax: Axes, scene: Scene) -> list[Artist]:
    """A marker above each stall, whose area grows with the wait."""
    if not (stalls := list(scene.stalls())):
        return []
    colour, longest = Kind.STALL.colour, max(stall.seconds for stall in stalls)
    ax.scatter(
        [(stall.left + stall.right) / 2 for stall in stalls],
        [1.027 * scene.ceiling(ALTERNATE)] * len(stalls),
        [5 + 35 * stall.seconds / longest for stall in stalls],
        marker="v",
        color=colour,
        linewidths=0,
        zorder=5,
    )
    return [Line2D([], [], marker="v", linestyle="", color=colour, label=Kind.STALL.label)]


def _mark_regions(ax: Axes, scene: Scene) -> float:
    """Hang a band from the top for each loop and branch, and return the share of height taken."""
    bands = [band for band in scene.bands() if band.depth <= _DEEPEST_BAND]
    if not bands:
        return 0
    depth = min(_BAND * ax.figure.dpi / 72 / ax.bbox.height, 0.15)
    draw_boxes(
        ax,
        [(b.left, b.right, 1 - depth * (b.depth + 1), 1 - depth * b.depth) for b in bands],
        [Kind.REGION.colour] * len(bands),
        [band.label for band in bands],
        thinnest=1,
        transform=ax.get_xaxis_transform(),
        zorder=4,
    )
    borders = [x for band in bands if band.depth == 0 for x in (band.left, band.right)]
    ax.vlines(borders, 0, 1, SLATE, ":", linewidth=0.7, transform=ax.get_xaxis_transform())
    return depth * (1 + max(band.depth for band in bands))


def _bandwidth(ax: Axes, scene: Scene) -> None:
    rows = np.array(list(scene.traffic())).reshape(-1, 5)
    left, right, _, own, copies = rows.T
    edges = np.append(np.column_stack([left, right]), scene.edges[-1])
    keys = [
        draw_area(ax, edges, np.column_stack([share, 0 * share]), kind.label, kind.colour)
        for kind, share in ((Kind.COPIES, own + copies), (Kind.STEPS, own))
    ][::-1]
    if stalls := [(stall.left, stall.right, 0, 1) for stall in scene.stalls()]:
        draw_boxes(ax, stalls, [Kind.STALL.colour] * len(stalls), thinnest=0.3, zorder=2)
        keys.append(swatch(Kind.STALL.label, Kind.STALL.colour))
    ax.set(ylim=(0, 1.02), yticks=[0, 0.5, 1])
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    rate = EngFormatter("B/s", usetex=False, useMathText=False)(scene.plan.target.default_bandwidth)
    headline(ax, f"Default bandwidth in use, of {rate}", keys)
