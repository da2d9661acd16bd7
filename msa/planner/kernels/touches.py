"""The touches of all buffers, numbered so that each buffer's are consecutive and in order."""

from __future__ import annotations

from typing import TYPE_CHECKING

import cython

from heap.kernels import warn_uncompiled

if TYPE_CHECKING:
    from msa.planner.instance import Instance

if not cython.compiled:
    i64 = int
    warn_uncompiled()


class Touches:
    def __init__(self, instance: Instance) -> None:
        columns = instance.columns
        self.count = len(instance.touches)
        self.slots = len(instance.slot_steps)
        self.slot_at = instance.position_slots.data
        self.last_position = instance.last_position
        self.low = self.high = 0  # what `widen` found

        # Of the touch's buffer:
        self.first = columns["first"].data
        self.last = columns["last"].data
        self.size = columns["size"].data  # aligned
        self.copy_bytes = columns["copy_bytes"].data
        self.highest_offset = columns["highest_offset"].data

        self.slot = columns["slot"].data
        self.position = columns["position"].data
        self.bytes = columns["bytes"].data
        self.required = columns["required"].data  # 1 on chip, -1 off it, else 0

        self.unit_first = columns["unit_first"].data  # a stay that holds it holds these too
        self.unit_last = columns["unit_last"].data
        self.block = columns["block"].data  # by its first step, so a nested one is greater
        self.enter = columns["enter"].data  # the touch that enters its block's region

        self.live_after = columns["live_after"].data  # whether it takes room until the next touch
        # If a stay ends here: the write that needs evicting, and the first position for that.
        self.unsaved_write = columns["unsaved_write"].data
        self.evict_from = columns["evict_from"].data
        # If a stay starts here: the first position for its prefetch, or -1 if it needs none.
        self.fetch_from = columns["fetch_from"].data
        self.slice_bytes = columns["slice_bytes"].data
        self.may_wrap = columns["may_wrap"].data  # whether that could be a cross-program prefetch
        # A write that may take the place of another buffer's read in its step, and the reverse.
        self.lender = columns["lender"].data
        self.borrower = columns["borrower"].data

    def widen(self, first: i64, last: i64) -> cython.bint:
        """Set `low` and `high` to the least stay around these touches. False if there is none."""
        touch: i64
        self.low = self.high = -1
        while first != self.low or last != self.high:
            self.low, self.high = first, last
            for touch in range(self.low, self.high + 1):
                first, last = min(first, self.unit_first[touch]), max(last, self.unit_last[touch])
            if self.block[first] > self.block[last]:
                first = self.enter[first]
            elif self.block[first] < self.block[last]:
                first = min(first, self.enter[last])
                last = max(last, self.unit_last[self.enter[last]])
        for touch in range(first, last + 1):
            if self.required[touch] < 0:
                return False
        return True

    def is_stay(self, first: i64, last: i64) -> cython.bint:
        return self.widen(first, last) and self.low == first and self.high == last

    def segment_end(self, touch: i64, last: i64) -> i64:
        """The last touch, up to `last`, before the buffer next stops taking room."""
        while touch < last and (
            self.live_after[touch] or self.slot[touch + 1] <= self.slot[touch] + 1
        ):
            touch += 1
        return touch
