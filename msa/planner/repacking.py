"""Stays as a packing problem for `heap`."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import heap
from msa.planner.draft import Draft
from msa.planner.stay import Stay


def problem_of(draft: Draft, stays: Sequence[Stay]) -> tuple[heap.Problem, list[int]]:
    """A buffer for each of the draft's rectangles, in slots, and the row of each stay's first."""
    buffers: list[heap.Buffer] = []
    rows = []
    alignment = draft.instance.target.alternate_alignment
    for stay in stays:
        rows.append(len(buffers))
        size = int(draft.instance.columns["copy_bytes"][stay.first])
        rectangles = sorted(draft.stays.rectangles(stay.first)) or [(0, 1, 0, 0)]
        start, end = rectangles[0][0], max(each[1] for each in rectangles)
        edges = sorted({slot for each in rectangles for slot in each[:2]})
        gaps = []
        for begin, until in pairwise(edges):
            held = [each for each in rectangles if each[0] <= begin < each[1]]
            low = min((each[2] for each in held), default=0)
            high = min(size, max((each[3] for each in held), default=0))
            if high - low < size:
                gaps.append(heap.Gap(begin, until, low, high))
        buffers.append(
            heap.Buffer(
                str(stay.first), start=start, end=end, size=size, alignment=alignment, gaps=gaps
            )
        )
    return heap.Problem(buffers), rows


def with_offsets(draft: Draft, effort: float) -> list[Stay]:
    """The stays of a draft without offsets, packed, less any that end up beyond the capacity."""
    stays = draft.stays.describe()
    problem, rows = problem_of(draft, stays)
    capacity = draft.instance.target.alternate_bytes
    packing = heap.pack(problem, "search", capacity=capacity, effort=effort, workers=1)
    if packing.status not in ("optimal", "feasible"):
        packing = heap.pack(problem, workers=1)
    highest = draft.instance.columns["highest_offset"]
    return [
        stay._replace(offset=offset)
        for stay, offset in zip(stays, packing.offsets[rows].tolist(), strict=True)
        if offset <= highest[stay.first]
    ]
