"""What the strategies pack: rigid *blocks*, each made of rectangular *pieces*.

A block is a buffer, or a whole colocation group. Its pieces never overlap each other:

    bytes                                   a: [0, 4), 2 bytes
      3 |        +-----+                    b: [3, 5), 3 bytes, colocated with a
      2 +--------+     |     +-----+        c: [7, 9), 2 bytes, colocated with a
      0 +--------+-----+     +-----+
        0        3     5     7     9        one block of three pieces

Blocks are numbered by what they are, not by where their rows stood, so that the order of the
rows cannot change a packing.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from heap.buffer import LIMIT
from heap.columns import (
    Column,
    Number,
    concatenated_ranges,
    max_within,
    range_max,
    range_sum,
    reduce_groups,
    round_up,
    sort_order,
)
from heap.problem import NONE, Problem, refuse_overflow

_ENDPOINTS_PER_BUCKET = 64


class Pieces(NamedTuple):
    """Rectangles: steps [start, end) by bytes [low, high), counted from their block's offset."""

    block: Column
    start: Column
    end: Column
    low: Column
    high: Column

    def take(self, rows: np.ndarray) -> Pieces:
        return Pieces(*(column[rows] for column in self))


class Sections(NamedTuple):
    """Time, reduced to the moments at which a maximal set of pieces is live.

    Piece p is live in sections [first[p], stop[p]), and two pieces overlap in sections exactly
    if they overlap in steps.
    """

    first: Column
    stop: Column
    load: Column  # the bytes live in each


class Buckets(NamedTuple):
    """Time, cut at `borders` into stretches with few endpoints inside each."""

    borders: Column
    partial: Column  # for each bucket, how many pieces may cover it in part
    longest: int  # no piece covers more buckets than this


@dataclass(frozen=True)
class Blocks:
    """Block b is pieces [first_piece[b], first_piece[b + 1]), in order of time."""

    size: Column
    alignment: Column
    pin: Column
    hint: Column
    first_piece: Column
    pieces: Pieces
    grain: int  # divides every offset, and the edges of every piece

    def __len__(self) -> int:
        return len(self.size)

    def take(self, chosen: Column) -> Blocks:
        """The chosen blocks, renumbered in the order given."""
        first = self.first_piece[chosen]
        counts = self.first_piece[chosen + 1] - first
        rows = concatenated_ranges(first, counts)
        owner = np.repeat(np.arange(len(chosen)), counts)
        pieces = Pieces(owner, *(column[rows] for column in self.pieces[1:]))
        columns = (self.size, self.alignment, self.pin, self.hint)
        size, alignment, pin, hint = (column[chosen] for column in columns)
        return Blocks(
            size, alignment, pin, hint, np.append(0, np.cumsum(counts)), pieces, self.grain
        )

    def height(self, offsets: Column) -> int:
        return int((offsets + self.size).max(initial=0))

    def reduce(self, operation: np.ufunc, values: NDArray[Number]) -> NDArray[Number]:
        """Combine the values of each block's pieces. A block without pieces gets zero."""
        return reduce_groups(operation, values, self.first_piece)

    @cached_property
    def lower_bound(self) -> int:
        return max(int(self.needs.max(initial=0)), self.height(np.maximum(self.pin, 0)))

    @cached_property
    def needs(self) -> Column:
        """Each section's load, less the padding that its topmost block can do without."""
        first, stop, load = self.sections
        padding = self.pieces.high - self.size[self.pieces.block]
        padded = padding > 0
        return load - range_max(first[padded], stop[padded], padding[padded], len(load))

    @cached_property
    def sections(self) -> Sections:
        pieces = self.pieces
        count = len(pieces.start)
        events = np.argsort(np.concatenate([pieces.end, pieces.start]), kind="stable")
        starting = events >= count
        # A section closes wherever an end directly follows a start.
        closed = np.zeros(2 * count, np.int64)
        closed[events[1:]] = np.cumsum(starting[:-1] & ~starting[1:])
        first, stop, total = closed[count:], closed[:count], int(closed.max(initial=0))
        return Sections(first, stop, range_sum(first, stop, pieces.high - pieces.low, total))

    @cached_property
    def extent(self) -> tuple[Column, Column]:
        """The sections [first, stop) from each block's first piece to its last."""
        first, stop, _ = self.sections
        return self.reduce(np.minimum, first), self.reduce(np.maximum, stop)

    @cached_property
    def span(self) -> tuple[Column, Column]:
        """The same in steps."""
        return self.reduce(np.minimum, self.pieces.start), self.reduce(np.maximum, self.pieces.end)

    @cached_property
    def crowding(self) -> Column:
        """The load of the fullest section that each block is live in."""
        first, stop, load = self.sections
        return self.reduce(np.maximum, max_within(load, first, stop))

    @cached_property
    def neighbours(self) -> Column:
        """How many pieces overlap each block's pieces in time."""
        first, stop, load = self.sections
        begun = np.cumsum(np.bincount(first, minlength=len(load)))
        ended = np.cumsum(np.bincount(stop, minlength=len(load)))
        return self.reduce(np.add, begun[stop - 1] - ended[first] - 1)

    @cached_property
    def stride(self) -> int:
        """The most that divides every offset of a packing in which each block rests on another.

        Each alignment divides it or is a multiple of it.
        """
        lengths = np.concatenate([self.pieces.low, self.pieces.high, np.maximum(self.pin, 0)])
        stride = int(np.gcd.reduce(lengths)) or 1
        while (awkward := (stride % self.alignment != 0) & (self.alignment % stride != 0)).any():
            stride = math.gcd(stride, np.gcd.reduce(self.alignment[awkward]))
        return stride

    @cached_property
    def hollow(self) -> NDArray[np.bool_]:
        """Whether a block has a piece that floats above its offset."""
        return self.reduce(np.maximum, self.pieces.low) > 0

    @cached_property
    def buckets(self) -> Buckets:
        start, end = self.pieces.start, self.pieces.end
        times = np.sort(np.concatenate([start, end]))
        borders = np.unique(np.append(times[::_ENDPOINTS_PER_BUCKET], times[-1:]))
        inside = np.searchsorted(times, borders[1:]) - np.searchsorted(times, borders[:-1], "right")
        spans = np.searchsorted(borders, end, "right") - np.searchsorted(borders, start) - 1
        return Buckets(borders, inside, int(spans.max(initial=0)))


def to_blocks(problem: Problem) -> tuple[Blocks, Column]:
    """The problem's blocks, and the block of each of its buffers."""
    order = _canonical_order(problem)
    block_of = _number_blocks(problem.colocation, order)
    members = order[np.argsort(block_of[order], kind="stable")]
    first_member = np.append(0, np.cumsum(np.bincount(block_of)))

    def largest(column: Column) -> Column:
        return reduce_groups(np.maximum, column[members], first_member)

    size, alignment = largest(problem.size), largest(problem.alignment)
    for index in np.flatnonzero(alignment[block_of] % problem.alignment):
        block = block_of[index]
        alignment[block] = min(math.lcm(alignment[block], problem.alignment[index]), LIMIT)
    pin, hint = largest(problem.offset), largest(problem.hint)
    hint[hint % alignment != 0] = NONE
    refuse_overflow(size, alignment, int(max(pin.max(initial=0), hint.max(initial=0))))

    pieces = _pieces(problem, block_of, members)
    # Every offset is a multiple of the grain, so the rest of a grain that is begun is lost too.
    grain = math.gcd(np.gcd.reduce(alignment), np.gcd.reduce(pieces.low)) or 1
    if grain > 1:
        pieces = pieces._replace(high=round_up(pieces.high, grain))
    pieces = _disjoint(pieces, shared=np.diff(first_member) > 1)
    first_piece = np.append(0, np.cumsum(np.bincount(pieces.block, minlength=len(size))))
    return Blocks(size, alignment, pin, hint, first_piece, pieces, grain), block_of


def _canonical_order(problem: Problem) -> Column:
    """The buffers sorted by their fields; names decide only between otherwise equal ones."""
    keys = [problem.start, problem.end, problem.size]
    order = sort_order(*keys)
    if problem._names is None:
        return order
    same = np.logical_and.reduce([np.diff(key[order]) == 0 for key in keys])
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
    by_name = np.array(sorted(order[tied].tolist(), key=problem._names.__getitem__), np.int64)
    order[tied] = by_name[sort_order(*(key[by_name] for key in keys))]
    return order


def _number_blocks(colocation: Column, order: Column) -> Column:
    """Each buffer's block. Blocks are in the order of their first members."""
    leader = np.arange(len(order))
    grouped = np.flatnonzero(colocation[order] != NONE)
    _, first, group = np.unique(colocation[order[grouped]], return_index=True, return_inverse=True)
    leader[grouped] = grouped[first][group]
    block_of = np.empty_like(order)
    block_of[order] = (np.cumsum(leader == np.arange(len(order))) - 1)[leader]
    return block_of


def _pieces(problem: Problem, block_of: Column, members: Column) -> Pieces:
    """What every buffer holds, by block. Members' pieces may still overlap."""
    plain = (problem.size > 0) & (problem.start < problem.end)
    plain[list(problem._gaps)] = False
    rows = members[plain[members]]
    low = np.zeros(len(rows), np.int64)
    pieces = Pieces(block_of[rows], problem.start[rows], problem.end[rows], low, problem.size[rows])
    cut = [(block_of[i], *piece) for i in problem._gaps for piece in problem[i].pieces()]
    return _joined(pieces, Pieces(*np.array(cut, np.int64).T)) if cut else pieces


def _disjoint(pieces: Pieces, shared: np.ndarray) -> Pieces:
    """Replace the pieces of each `shared` block by disjoint ones that cover the same bytes."""
    if not shared.any():
        return pieces
    hollow = np.zeros_like(shared)
    hollow[pieces.block[pieces.low > 0]] = True
    return _joined(
        pieces.take(~shared[pieces.block]),
        _outline(pieces.take((shared & ~hollow)[pieces.block])),
        _bands(pieces.take((shared & hollow)[pieces.block])),
    )


def _outline(pieces: Pieces) -> Pieces:
    """For pieces that all begin at their block's offset: the tallest at each moment."""
    block, time = np.tile(pieces.block, 2), np.concatenate([pieces.start, pieces.end])
    order = sort_order(block, time)
    block, time = block[order], time[order]
    fresh = (np.diff(block, prepend=NONE) != 0) | (np.diff(time, prepend=0) != 0)
    moment = np.empty_like(order)
    moment[order] = np.cumsum(fresh) - 1
    block, time = block[fresh], time[fresh]
    first, stop = np.split(moment, 2)
    high = range_max(first, stop, pieces.high, len(time))  # zero at each block's last moment
    edges = np.flatnonzero(np.diff(high, prepend=0))
    left, right = edges[:-1], edges[1:]
    outline = Pieces(block[left], time[left], time[right], np.zeros_like(left), high[left])
    return outline.take(outline.high > 0)


def _bands(pieces: Pieces) -> Pieces:
    """For any pieces: cut each block into bands of addresses, and outline each band."""
    cuts: defaultdict[int, set[int]] = defaultdict(set)
    rows = np.column_stack(pieces).tolist()
    for block, _, _, low, high in rows:
        cuts[block] |= {low, high}
    bands: dict[tuple[int, int, int], int] = {}
    strips = [
        (bands.setdefault((block, *band), len(bands)), start, end, 0, 1)
        for block, start, end, low, high in rows
        for band in pairwise(sorted(cut for cut in cuts[block] if low <= cut <= high))
    ]
    merged = _outline(Pieces(*np.array(strips, np.int64).reshape(-1, 5).T))
    block, low, high = np.array(list(bands), np.int64).reshape(-1, 3)[merged.block].T
    return Pieces(block, merged.start, merged.end, low, high)


def _joined(*parts: Pieces) -> Pieces:
    pieces = Pieces(*map(np.concatenate, zip(*parts, strict=True)))
    return pieces.take(sort_order(pieces.block, pieces.start, pieces.low))
