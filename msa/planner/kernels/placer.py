"""Turn a run of touches into a stay: time its copies, find it room, and add it.

The copies are first timed as they would wish, just wide enough to be paid for by bandwidth that is
spare. The stay's *spans* are the slots that it cannot do without. Once those have room, the
copies get as much of their wish as the room around allows. A prefetch that is cut in slices needs
only a staircase:

      ###########          each slice holds its part from its own start
    #############
  ###############
  ^ start    ^ first touch
"""

from __future__ import annotations

import cython
import numpy as np

if not cython.compiled:
    from msa.planner.kernels.dice import Dice
    from msa.planner.kernels.stays import Stays

    i64 = int

NONE = cython.declare(i64, -1)
REACH = cython.declare(i64, 200)  # the most positions that a copy looks through for bandwidth
FORBIDDEN = cython.declare(i64, 1 << 40)  # a penalty that no sum of others reaches


class Placer:
    def __init__(self, stays: Stays, dice: Dice) -> None:
        self.stays, self.dice = stays, dice
        self.touches, self.timeline, self.room = stays.touches, stays.timeline, stays.room

        # How the caller wants the next stay placed.
        self.slices = 1  # at most
        self.prefetch_start = NONE  # a position, if the caller chooses
        self.at_top = False  # of its gap
        self.pushes_for_copies = False  # whether the wished copies count as spans
        self.lends = False  # whether its eviction must be over before its last touch

        self.first = self.last = self.size = 0
        self.fetch_start = self.evict_start = self.evict_done = NONE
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
        self.timeline.settle()
        return self.place(first, last, wraps and self.touches.may_wrap[first] > 0, push)

    def place(self, first: i64, last: i64, wraps: cython.bint, push: cython.bint) -> i64:
        """Add a stay over touches that are off chip and return it, or -1 if it has no room.

        With `push`, stays that are in the way are removed, and listed in `displaced`.
        """
        self.first, self.last, self.size = first, last, self.touches.size[first]
        if not self.clear_neighbours(wraps, push):
            return NONE
        self.fetch_start = self.evict_start = NONE
        if not wraps:
            self.wish_prefetch()
            self.wish_eviction()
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
        if wraps and self.fetch_start != NONE:
            self.stays.attach(
                stay,
                False,
                self.fetch_start,
                self.touches.last_position,
                0,
                self.touches.copy_bytes[first],
            )
        elif self.fetch_start != NONE:
            self.attach_prefetch(stay, offset)
        if self.evict_start != NONE:
            self.attach_eviction(stay, offset)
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
        other: i64 = self.neighbour(self.first, -1)
        if other != NONE and self.stays.end[other] > max(
            begin, self.touches.slot[self.stays.last[other]] + 1
        ):
            if not push:
                return False
            self.displace(other, 0, 0)
        other = self.neighbour(self.last, 1)
        if wraps:
            return other == NONE
        if other != NONE and self.stays.begin[other] < min(
            end, self.touches.slot[self.stays.first[other]]
        ):
            if not push:
                return False
            self.displace(other, 0, 0)
        return True

    def neighbour(self, touch: i64, direction: i64) -> i64:
        """The buffer's nearest stay before or after a touch."""
        edge: i64 = self.touches.last[touch] if direction > 0 else self.touches.first[touch]
        while touch != edge:
            touch += direction
            if self.stays.stay_of[touch] != NONE:
                return self.stays.stay_of[touch]
        return NONE

    def wish_prefetch(self) -> None:
        earliest: i64 = self.touches.fetch_from[self.first]
        if earliest == NONE:
            return
        deadline: i64 = self.touches.position[self.first]
        if self.prefetch_start == NONE:
            self.fetch_start = self.start_for(earliest, deadline)
        else:
            self.fetch_start = min(max(self.prefetch_start, earliest), deadline)
        before: i64 = self.neighbour(self.first, -1)
        while before != NONE and self.touches.slot_at[self.fetch_start] < self.stays.end[before]:
            self.fetch_start += 1

    def start_for(self, earliest: i64, deadline: i64) -> i64:
        """The latest start that gives a copy all the spare bandwidth that it can use."""
        left: i64 = self.touches.copy_bytes[self.first]
        start: i64 = deadline
        position: i64 = deadline
        earliest = max(earliest, deadline - REACH)
        while position > earliest and left > 0:
            position -= 1
            if self.timeline.spare[position] > 0:
                start, left = position, left - self.timeline.spare[position]
        self.room.work += (deadline - position) >> 2
        return start

    def wish_eviction(self) -> None:
        if self.touches.unsaved_write[self.last] < self.first:
            return
        position: i64 = self.touches.evict_from[self.last]
        deadline: i64 = min(self.touches.position[self.last + 1], position + REACH)
        if self.lends or self.stays.borrowing_stay(self.last) != NONE:
            deadline = max(position, min(deadline, self.touches.position[self.last]))
        after: i64 = self.neighbour(self.last, 1)
        while after != NONE and self.touches.slot_at[deadline] > self.stays.begin[after]:
            deadline -= 1
        left: i64 = self.touches.copy_bytes[self.first]
        self.evict_start = self.evict_done = position
        while position < deadline and left > 0:
            if self.timeline.spare[position] > 0:
                if self.evict_start == self.evict_done:
                    self.evict_start = position
                self.evict_done, left = position + 1, left - self.timeline.spare[position]
            position += 1
        # While the stay is there anyway, waiting later costs nothing.
        while self.evict_done < deadline and self.evict_done <= self.touches.position[self.last]:
            self.evict_done += 1

    def list_spans(self, wraps: cython.bint) -> None:
        self.span_count = 0
        touch: i64 = self.first
        through: i64
        if wraps:
            self.add_span(0, self.touches.slot[self.last] + 1)
            after_last: i64 = self.touches.position[self.last] + 1
            start: i64 = self.start_for(after_last, self.touches.last_position)
            if start > after_last and self.dice.chance(70):
                self.fetch_start = start
                self.add_span(self.touches.slot_at[start], self.touches.slots)
            else:
                self.spans[1] = self.touches.slots
            return
        while touch <= self.last:
            through = self.touches.segment_end(touch, self.last)
            self.add_span(self.touches.slot[touch], self.touches.slot[through] + 1)
            touch = through + 1
        if self.fetch_start != NONE and (self.pushes_for_copies or self.prefetch_start != NONE):
            self.spans[0] = self.touches.slot_at[self.fetch_start]
        if self.evict_start != NONE and self.pushes_for_copies:
            self.spans[2 * self.span_count - 1] = max(
                self.spans[2 * self.span_count - 1], self.touches.slot_at[self.evict_done]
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
                if not push or self.displaced_count >= 12:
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
        if self.fetch_start != NONE:
            early = min(begin, self.touches.slot_at[self.fetch_start])
        if self.evict_start != NONE:
            late = max(end, self.touches.slot_at[self.evict_done])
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

    def attach_prefetch(self, stay: i64, offset: i64) -> None:
        """Start each slice as late as still uses all the spare bandwidth that the room allows."""
        deadline: i64 = self.touches.position[self.first]
        size: i64 = self.touches.copy_bytes[self.first]
        if self.prefetch_start != NONE:
            self.attach_slice(stay, self.fetch_start, 0, size, False)
            return
        grain: i64 = self.touches.slice_bytes[self.first]
        unit: i64 = max(1, (size + self.slices * grain - 1) // (self.slices * grain)) * grain
        from_top: cython.bint = self.at_top and size % grain == 0
        slot: i64 = self.touches.slot[self.first]
        self.room.profile(self.touches.slot_at[self.fetch_start], slot, offset, self.size, from_top)

        # What can be moved early is limited by the room at any position, plus the bandwidth after.
        movable: i64 = size
        later: i64 = 0
        free: i64 = self.size
        position: i64 = deadline
        while position > self.fetch_start and later < movable:
            position -= 1
            while slot > self.touches.slot_at[position]:
                slot -= 1
                free = min(free, self.room.free[slot])
            if free < self.size:
                movable = min(movable, free - free % unit + later)
            later += self.timeline.spare[position]
        movable = min(movable, later)

        unstarted_from: i64 = size
        started: i64
        position = deadline
        while movable > 0:
            started = min(size, (movable + unit - 1) // unit * unit)
            if started < unstarted_from:
                self.attach_slice(stay, position, started, unstarted_from, from_top)
                unstarted_from = started
            position -= 1
            movable -= self.timeline.spare[position]
        self.attach_slice(stay, position, 0, unstarted_from, from_top)

    def attach_slice(
        self, stay: i64, start: i64, low: i64, high: i64, from_top: cython.bint
    ) -> None:
        size: i64 = self.touches.copy_bytes[self.first]
        if from_top:
            low, high = size - high, size - low
        self.stays.attach(stay, False, start, self.touches.position[self.first], low, high)

    def attach_eviction(self, stay: i64, offset: i64) -> None:
        slot: i64 = self.touches.slot[self.last] + 1
        wished: i64 = self.touches.slot_at[self.evict_done]
        self.room.profile(slot, wished, offset, self.size, False)
        while slot < wished and self.room.free[slot] >= self.size:
            slot += 1
        while self.touches.slot_at[self.evict_done] > slot:
            self.evict_done -= 1
        self.stays.attach(
            stay,
            True,
            min(self.evict_start, self.evict_done),
            self.evict_done,
            0,
            self.touches.copy_bytes[self.first],
        )
