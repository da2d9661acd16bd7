"""A packing's two pictures."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from heap.blocks import to_blocks
from heap.columns import Column, range_max, range_sum
from heap.drawing.areas import draw_area, draw_occupancy
from heap.drawing.boxes import draw_boxes
from heap.drawing.canvas import SMALL, figure_of, headline, level, panels, remark, swatch
from heap.drawing.palette import BLUE, GREY, ORANGE, VERMILLION, tint
from heap.drawing.scales import in_bytes, in_steps, limits, reach
from heap.packing import Packing
from heap.problem import NONE, Problem
from heap.units import format_bytes

_SHADES = (0.0, 0.18, 0.06, 0.24, 0.12)
"""Neighbours that are too small for a border still differ."""


class Load(NamedTuple):
    """The bytes live between each edge and the next, and the end of the highest of them."""

    edges: Column
    live: Column
    top: Column


def draw_packing(packing: Packing, view: str, window: object, ax: Axes | None) -> Figure:
    problem = packing.problem
    steps = (int(problem.start.min()), int(problem.end.max())) if len(problem) else (0, 1)
    shown = limits(window, *steps)
    [ax] = panels(ax, [4.2])
    keys = VIEWS[view](ax, packing)

    ceiling = max(packing.height if _fits(packing) else 0, packing.lower_bound)
    if packing.lower_bound:
        bound = f"lower bound, {format_bytes(packing.lower_bound)}"
        keys.append(level(ax, packing.lower_bound, bound, ":", VERMILLION))
    else:
        remark(ax, "nothing to place")
    if packing.capacity is not None and packing.capacity <= 4 * ceiling:
        keys.append(level(ax, packing.capacity, f"capacity, {format_bytes(packing.capacity)}"))
        ceiling = max(ceiling, packing.capacity)

    reach(ax.xaxis, *shown)
    reach(ax.yaxis, 0, 1.04 * max(ceiling, 1))
    ax.set_xlabel("step", fontsize=SMALL)
    in_steps(ax.xaxis)
    in_bytes(ax.yaxis)
    outcome = f"in {format_bytes(packing.height)}" if _fits(packing) else "with no fit"
    buffers = f"{len(problem):,} buffer{'s' * (len(problem) != 1)}"
    headline(ax, f"{buffers} {outcome} ({packing.status})", keys)
    return figure_of(ax)


def _offsets(ax: Axes, packing: Packing) -> list[Artist]:
    problem, offsets = packing.problem, packing.offsets
    owner, start, end, low, high = _rectangles(problem)
    load = _load(packing)
    peak = load.edges[load.live.argmax()] if len(load.live) else 0
    at_peak = np.isin(owner, owner[(start <= peak) & (peak < end)])
    kinds = {"buffer": BLUE, f"live at the peak, step {peak:,}": ORANGE, "fixed": GREY}
    kind = np.where(problem.offset[owner] != NONE, 2, at_peak)
    shades = np.array([[tint(colour, share) for share in _SHADES] for colour in kinds.values()])
    draw_boxes(
        ax,
        np.column_stack([start, end, offsets[owner] + low, offsets[owner] + high]),
        shades[kind, owner % len(_SHADES)].tolist(),
        [problem.names[index] for index in owner.tolist()],
    )
    ax.set_ylabel("offset", fontsize=SMALL)
    return [swatch(*entry) for index, entry in enumerate(kinds.items()) if index in kind]


def _occupancy(ax: Axes, packing: Packing) -> list[Artist]:
    load = _load(packing)
    if not len(load.live):
        return []
    if _fits(packing):
        return draw_occupancy(ax, *load)
    return [draw_area(ax, load.edges, load.live, "needed", BLUE)]


VIEWS = {"offsets": _offsets, "occupancy": _occupancy}


def _fits(packing: Packing) -> bool:
    return packing.status in ("optimal", "feasible")


def _rectangles(problem: Problem) -> Column:
    """Five rows: the buffer, its steps [start, end), and its bytes [low, high) from its offset."""
    solid = (problem.size > 0) & (problem.start < problem.end)
    solid[list(problem._gaps)] = False
    columns = (np.arange(len(problem)), problem.start, problem.end, 0 * problem.size, problem.size)
    cut = [(index, *piece) for index in problem._gaps for piece in problem[index].pieces()]
    return np.hstack([np.array(columns)[:, solid], np.array(cut, np.int64).reshape(-1, 5).T])


def _load(packing: Packing) -> Load:
    """Colocated buffers count once, as they do in the lower bound."""
    blocks, block_of = to_blocks(packing.problem)
    block, start, end, low, high = blocks.pieces
    offsets = np.zeros(len(blocks), np.int64)
    if _fits(packing):
        offsets[block_of] = packing.offsets
    edges, at = np.unique([start, end], return_inverse=True)
    first, stop = at.reshape(2, -1)
    count = max(len(edges) - 1, 0)
    live = range_sum(first, stop, high - low, count)
    return Load(edges, live, range_max(first, stop, offsets[block] + high, count))
