"""When a stay's copies run.

They are first timed as they would *wish*: just long enough to be paid for by bandwidth that is
spare. Once the stay has its place, they get as much of that wish as the room around it allows. A
prefetch that is cut in slices needs only a staircase:

      ###########          each slice holds its part from its own start
    #############
  ###############
  ^ start    ^ first touch
"""

from __future__ import annotations

import cython

if not cython.compiled:
    from msa.planner.kernels.stays import Stays

    i64 = int

NONE = cython.declare(i64, -1)
REACH = cython.declare(i64, 200)  # the most positions that a copy looks through for bandwidth


class Timer:
    def __init__(self, stays: Stays) -> None:
        self.stays = stays
        self.touches, self.timeline, self.room = stays.touches, stays.timeline, stays.room

        # How the caller wants the next stay's copies timed.
        self.slices = 1  # at most
        self.prefetch_start = NONE  # a position, if the caller chooses
        self.lends = False  # whether the eviction must be over before the last touch

        self.first = self.last = self.size = 0
        self.fetch_start = self.evict_start = self.evict_done = NONE  # the wish

    def wish(self, first: i64, last: i64, wraps: cython.bint, refetches: cython.bint) -> None:
        self.first, self.last, self.size = first, last, self.touches.size[first]
        self.fetch_start = self.evict_start = NONE
        if not wraps:
            self.wish_prefetch()
            self.wish_eviction()
        elif refetches:
            self.wish_refetch()

    def wish_prefetch(self) -> None:
        earliest: i64 = self.touches.fetch_from[self.first]
        if earliest == NONE:
            return
        deadline: i64 = self.touches.position[self.first]
        if self.prefetch_start == NONE:
            self.fetch_start = self.start_for(earliest, deadline)
        else:
            self.fetch_start = min(max(self.prefetch_start, earliest), deadline)
        before: i64 = self.stays.neighbour(self.first, -1)
        while before != NONE and self.touches.slot_at[self.fetch_start] < self.stays.end[before]:
            self.fetch_start += 1

    def wish_refetch(self) -> None:
        """For a cross-program prefetch: fetch it again just before the end, if that frees room."""
        after_last: i64 = self.touches.position[self.last] + 1
        start: i64 = self.start_for(after_last, self.touches.last_position)
        if start > after_last:
            self.fetch_start = start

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
        after: i64 = self.stays.neighbour(self.last, 1)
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

    def attach(self, stay: i64, offset: i64, at_top: cython.bint) -> None:
        """Give a new stay its copies. With offsets, the room around it must have been gathered."""
        size: i64 = self.touches.copy_bytes[self.first]
        if self.fetch_start != NONE and self.stays.wraps[stay]:
            self.stays.attach(stay, False, self.fetch_start, self.touches.last_position, 0, size)
        elif self.fetch_start != NONE and self.prefetch_start != NONE:
            self.attach_slice(stay, self.fetch_start, 0, size, False)
        elif self.fetch_start != NONE:
            self.attach_prefetch(stay, offset, at_top)
        if self.evict_start != NONE:
            self.attach_eviction(stay, offset)

    def attach_prefetch(self, stay: i64, offset: i64, at_top: cython.bint) -> None:
        """Start each slice as late as still uses all the spare bandwidth that the room allows."""
        deadline: i64 = self.touches.position[self.first]
        size: i64 = self.touches.copy_bytes[self.first]
        grain: i64 = self.touches.slice_bytes[self.first]
        unit: i64 = max(1, (size + self.slices * grain - 1) // (self.slices * grain)) * grain
        from_top: cython.bint = at_top and size % grain == 0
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
