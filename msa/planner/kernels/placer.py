"""Find room for a stay, pushing others out of its way if need be, and add it.

A stay's *spans* are the slots that it cannot do without. Its copies would like more, and the
`Timer` fits them to whatever is free around the place that is found.
"""

from __future__ import annotations

import cython
import numpy as np

if not cython.compiled:
    from msa.planner.kernels.dice import Dice
    from msa.planner.kernels.stays import Stays
    from msa.planner.kernels.timer import Timer

    i64 = int

NONE = cython.declare(i64, -1)
MOST_VICTIMS = cython.declare(i64, 12)
FORBIDDEN = cython.declare(i64, 1 << 40)  # a penalty that no sum of others reaches


class Placer:
    def __init__(self, stays: Stays, timer: Timer, dice: Dice) -> None:
        self.stays, self.timer, self.dice = stays, timer, dice
        self.touches, self.room = stays.touches, stays.room

        # How the caller wants the next stay placed.
        self.at_top = False  # of its gap
        self.pushes_for_copies = False  # whether the wished copies count as spans

        self.first = self.last = self.size = 0
        self.spans = np.zeros(2 * self.touches.count + 4, np.int64).data
        self.span_count = 0
        # The stays that were pushed out, each with the slots that it lost.
        self.displaced = np.zeros(3 * self.touches.count + 3, np.int64).data
        self.displaced_count = 0

    def replace(self, first: i64, last: i64, wraps: cython.bint, push: cython.bint) -> i64:
        """`place` the least stay that holds these touches and the stays that they are in."""
        if not self.touches.widen(first, last):
            return NONE
        first, last = self.touches.low, self.touches.high
        touch: i64
        stay: i64
        for touch in range(self.touches.low, self.touches.high + 1):
            stay = self.stays.stay_of[touch]
            if stay != NONE:
                first, last = min(first, self.stays.first[stay]), max(last, self.stays.last[stay])
                self.stays.remove(stay)
        self.stays.timeline.settle()
        return self.place(first, last, wraps and self.touches.may_wrap[first] > 0, push)

    def place(self, first: i64, last: i64, wraps: cython.bint, push: cython.bint) -> i64:
        """Add a stay over touches that are off chip and return it, or -1 if it has no room.

        With `push`, stays that are in the way are removed, and listed in `displaced`.
        """
        self.first, self.last, self.size = first, last, self.touches.size[first]
        if not self.clear_neighbours(wraps, push):
            return NONE
        self.timer.wish(first, last, wraps, wraps and self.dice.chance(70))
        self.list_spans(wraps)
        lender: i64 = self.stays.lending_stay(first)
        partner: i64 = self.stays.borrowing_stay(last) if lender == NONE else lender
        self.spans[0] += lender != NONE
        offset: i64 = 0
        if self.room.has_offsets:
            offset = self.clear_addresses(push, partner)
        elif not self.clear_bytes(push):
            offset = NONE
        if offset == NONE:
            return NONE

        stay: i64 = self.stays.create(first, last, offset, wraps, lender != NONE)
        self.timer.attach(stay, offset, self.at_top)
        self.stays.add(stay)
        return stay

    def clear_neighbours(self, wraps: cython.bint, push: cython.bint) -> cython.bint:
        """The copies of a buffer's other stays must keep out of this one."""
        begin: i64 = 0 if wraps else self.touches.slot[self.first]
        end: i64 = self.touches.slots if wraps else self.touches.slot[self.last] + 1
        if wraps and self.stays.wrapping != NONE:
            if not push:
                return False
            self.displace(self.stays.wrapping, 0, 0)
        other: i64 = self.stays.neighbour(self.first, -1)
        if other != NONE and self.stays.end[other] > max(
            begin, self.touches.slot[self.stays.last[other]] + 1
        ):
            if not push:
                return False
            self.displace(other, 0, 0)
        other = self.stays.neighbour(self.last, 1)
        if wraps:
            return other == NONE
        if other != NONE and self.stays.begin[other] < min(
            end, self.touches.slot[self.stays.first[other]]
        ):
            if not push:
                return False
            self.displace(other, 0, 0)
        return True

    def list_spans(self, wraps: cython.bint) -> None:
        self.span_count = 0
        touch: i64 = self.first
        through: i64
        if wraps and self.timer.fetch_start == NONE:
            self.add_span(0, self.touches.slots)
            return
        if wraps:
            self.add_span(0, self.touches.slot[self.last] + 1)
            self.add_span(self.touches.slot_at[self.timer.fetch_start], self.touches.slots)
            return
        while touch <= self.last:
            through = self.touches.segment_end(touch, self.last)
            self.add_span(self.touches.slot[touch], self.touches.slot[through] + 1)
            touch = through + 1
        if self.timer.fetch_start != NONE and (
            self.pushes_for_copies or self.timer.prefetch_start != NONE
        ):
            self.spans[0] = self.touches.slot_at[self.timer.fetch_start]
        if self.timer.evict_start != NONE and self.pushes_for_copies:
            self.spans[2 * self.span_count - 1] = max(
                self.spans[2 * self.span_count - 1], self.touches.slot_at[self.timer.evict_done]
            )

    def add_span(self, begin: i64, end: i64) -> None:
        self.spans[2 * self.span_count], self.spans[2 * self.span_count + 1] = begin, end
        self.span_count += 1

    def clear_bytes(self, push: cython.bint) -> cython.bint:
        """Without offsets: see that each slot of the spans has enough bytes free."""
        span: i64
        slot: i64
        end: i64
        victim: i64
        lost_until: i64
        for span in range(self.span_count):
            end = self.spans[2 * span + 1]
            slot = self.room.first_shortage(self.spans[2 * span], end, self.size)
            while slot < end:
                if not push or self.displaced_count >= MOST_VICTIMS:
                    return False
                victim = self.pick_victim(slot)
                lost_until = min(end, self.stays.end[victim])
                while self.room.load[lost_until - 1] + self.size <= self.room.capacity:
                    lost_until -= 1
                self.displace(victim, slot, lost_until)
                slot = self.room.first_shortage(slot, end, self.size)
        return True

    def pick_victim(self, slot: i64) -> i64:
        """A stay to push out of a slot: by chance, but rather one that frees just enough."""
        excess: i64 = self.room.load[slot] + self.size - self.room.capacity
        self.room.gather(slot, slot + 1)
        victim: i64 = NONE
        least: cython.double = 0.0
        harm: cython.double
        size: i64
        each: i64
        index: i64
        for index in range(self.room.found_count):
            each = self.room.found[index]
            size = self.room.high[each] - self.room.low[each]
            harm = self.dice.below(1024) + 1.0
            harm = harm * (size + excess) / min(size, excess)
            if victim == NONE or harm < least:
                victim, least = self.room.owner[each], harm
        return victim

    def clear_addresses(self, push: cython.bint, partner: i64) -> i64:
        """With offsets: choose one, sparing other stays first and the wished copies second.

        A stay that lends its place or borrows one must take its `partner`'s offset.
        """
        begin: i64 = self.spans[0]
        end: i64 = self.spans[2 * self.span_count - 1]
        early: i64 = begin
        late: i64 = end
        span: i64
        for span in range(0 if push else self.span_count):
            late = self.spans[2 * span + 1]
            if self.room.first_shortage(self.spans[2 * span], late, self.size) < late:
                return NONE
        if self.timer.fetch_start != NONE:
            early = min(begin, self.touches.slot_at[self.timer.fetch_start])
        if self.timer.evict_start != NONE:
            late = max(end, self.touches.slot_at[self.timer.evict_done])
        self.room.gather(early, late)

        index: i64
        each: i64
        share: cython.double
        for index in range(self.room.found_count if self.size else 0):
            each = self.room.found[index]
            share = (self.room.high[each] - self.room.low[each]) * 1.0 / self.size
            if not self.is_in_the_way(each):
                share = min(share, 1.0)
                if self.room.end[each] <= begin:
                    share = share * (self.room.end[each] - early) / (begin - early)
                elif self.room.begin[each] >= end:
                    share = share * (late - self.room.begin[each]) / (late - end)
                else:
                    continue
                self.room.penalise(each, self.size, 1 + cython.cast(i64, 256 * share))
            elif push:
                share = min(share, 1000.0) * (256 + self.dice.below(2048))
                self.room.penalise(each, self.size, 1 + cython.cast(i64, share))
            else:
                self.room.penalise(each, self.size, FORBIDDEN)
        lowest: i64 = 0
        highest: i64 = self.touches.highest_offset[self.first]
        if partner != NONE:
            lowest = highest = self.stays.offset[partner]
        offset: i64 = self.room.cheapest_offset(lowest, highest, FORBIDDEN, self.at_top)
        if push and offset != NONE:
            for index in range(self.room.found_count):
                each = self.room.found[index]
                if (
                    max(self.room.low[each], offset) < min(self.room.high[each], offset + self.size)
                    and self.stays.is_active[self.room.owner[each]] == 1
                    and self.is_in_the_way(each)
                ):
                    self.displace(self.room.owner[each], begin, end)
            self.room.gather(early, late)
        return offset

    def is_in_the_way(self, rectangle: i64) -> cython.bint:
        span: i64
        for span in range(self.span_count):
            if (
                self.room.begin[rectangle] < self.spans[2 * span + 1]
                and self.room.end[rectangle] > self.spans[2 * span]
            ):
                return True
        return False

    def displace(self, stay: i64, begin: i64, end: i64) -> None:
        row: i64 = 3 * self.displaced_count
        self.displaced[row], self.displaced[row + 1], self.displaced[row + 2] = stay, begin, end
        self.displaced_count += 1
        self.stays.remove(stay)
