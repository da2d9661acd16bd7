"""Place blocks one at a time, in several orders, and keep the lowest result."""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from heap.blocks import Blocks
from heap.buffer import LIMIT
from heap.columns import Column, max_within, sort_order
from heap.kernels.fit import Fitter
from heap.problem import NONE
from heap.workers import Workers

_BLOCKS_PER_SLICE = 8192
_FEW_PIECES = 500  # fewer are placed faster than a thread starts


def duration(blocks: Blocks) -> Column:
    """Steps from a block's first start to its last end."""
    pieces = blocks.pieces
    return blocks.reduce(np.maximum, pieces.end) - blocks.reduce(np.minimum, pieces.start)


def by_size(blocks: Blocks) -> Column:
    """XLA's spatial order."""
    return sort_order(-blocks.size, -duration(blocks))


def by_duration(blocks: Blocks) -> Column:
    """XLA's temporal order."""
    return sort_order(-duration(blocks), -blocks.size)


def by_area(blocks: Blocks) -> Column:
    pieces = blocks.pieces
    area = (pieces.end - pieces.start) * (pieces.high - pieces.low).astype(float)
    return sort_order(-blocks.reduce(np.add, area))


def by_load(blocks: Blocks) -> Column:
    """Blocks of the fullest moment first."""
    first, stop, load = blocks.sections
    fullest = blocks.reduce(np.maximum, max_within(load, first, stop))
    return sort_order(-fullest, -duration(blocks), -blocks.size)


class Pass(NamedTuple):
    """One way to place every block."""

    order: Callable[[Blocks], Column]
    tightest: bool = False  # best fit, rather than first fit
    hinted: bool = False  # hinted blocks go first, each to its hint if that is free


BEST_FIT = (Pass(by_size, tightest=True), Pass(by_duration, tightest=True))
GREEDY = (Pass(by_size), Pass(by_duration), Pass(by_area), Pass(by_load), *BEST_FIT)


def race(blocks: Blocks, passes: Sequence[Pass], goal: int, workers: Workers) -> Column:
    """The offsets of the first pass to reach `goal`, or else of the first of the lowest.

    A pass stops as soon as it cannot win, so timing changes the work done but not the winner.
    """
    if (blocks.hint != NONE).any():
        passes = (passes[0]._replace(hinted=True), *passes)
    lock = threading.Lock()
    best = (LIMIT, 0)  # the winner so far: its height, counted as at least `goal`, and its number
    winner = np.zeros(0, np.int64)

    def run(number: int) -> None:
        nonlocal best, winner

        def hopeless(height: int) -> bool:
            late = workers.expired if number else workers.cancelled  # the first always finishes
            return late or (max(height, goal), number) > best

        offsets = None if hopeless(0) else place(blocks, passes[number], hopeless)
        with lock:
            if (
                offsets is not None
                and (score := (max(blocks.height(offsets), goal), number)) < best
            ):
                best, winner = score, offsets

    blocks.buckets  # noqa: B018 (computed once, before the threads all want it)
    workers.map(run, range(len(passes)), small=len(blocks.pieces.start) < _FEW_PIECES)
    return winner


def place(blocks: Blocks, how: Pass, hopeless: Callable[[int], bool]) -> Column | None:
    """Run one pass, unless the height on the way becomes `hopeless`."""
    order = how.order(blocks)
    wishes = blocks.hint if how.hinted else np.full(len(blocks), NONE)
    if (settled := 2 * (blocks.pin != NONE) + (wishes != NONE)).any():
        order = order[sort_order(-settled[order])]
    fitter = Fitter(blocks.buckets, how.tightest)
    offsets = np.empty(len(blocks), np.int64)
    for first in range(0, len(order), _BLOCKS_PER_SLICE):
        chosen = order[first : first + _BLOCKS_PER_SLICE]
        found = np.empty(len(chosen), np.int64)
        fitter.place(blocks.take(chosen), wishes[chosen].data, found.data)
        offsets[chosen] = found
        if hopeless(fitter.height):
            return None
    return offsets
