"""A plan in the making: the stays on chip, with their copies, their room and their cost.

A stay never changes once it is added. A move removes some and adds others, and is then committed
or rolled back as a whole. Nothing here checks that there is room: the `Placer` does.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import cython
import numpy as np

from msa.planner.stay import Stay, Transfer

if TYPE_CHECKING:
    from msa.planner.instance import Instance

if not cython.compiled:
    from msa.planner.kernels.room import Room
    from msa.planner.kernels.timeline import Timeline
    from msa.planner.kernels.touches import Touches

    i64 = int

NONE = cython.declare(i64, -1)
COPIES = cython.declare(i64, 5)  # of one stay: up to four slices of a prefetch, and an eviction
SPARE_ROWS = cython.declare(i64, 256)  # how many changes a move may make


class Stays:
    def __init__(self, instance: Instance) -> None:
        self.touches = Touches(instance)
        rows = 2 * self.touches.count + 2 * SPARE_ROWS
        self.timeline = Timeline(instance, rows * COPIES)
        self.room = Room(instance, rows, self.touches.count * (COPIES + 1) + 2)
        self.copy_price = 0.0
        self.copy_total = 0
        # Required touches that are off chip, copies beyond the limits, and borrowers let down.
        self.faults = int(np.sum(instance.columns["required"] > 0))
        self.wrapping = NONE  # the stay that is held from one run to the next

        self.stay_of = np.full(self.touches.count, NONE, np.int64).data
        self.first = np.zeros(rows, np.int64).data
        self.last = np.zeros(rows, np.int64).data
        self.offset = np.zeros(rows, np.int64).data
        self.wraps = np.zeros(rows, np.int64).data
        self.borrows = np.zeros(rows, np.int64).data
        self.begin = np.zeros(rows, np.int64).data  # slots, copies included
        self.end = np.zeros(rows, np.int64).data
        self.copy_count = np.zeros(rows, np.int64).data
        self.is_active = np.zeros(rows, np.int64).data
        self.unused = np.arange(rows, dtype=np.int64).data
        self.unused_count = rows
        self.changes = np.zeros(2 * rows, np.int64).data  # the stays added or removed, in order
        self.change_count = 0

        self.is_eviction = np.zeros(rows * COPIES, np.int64).data
        self.start = np.zeros(rows * COPIES, np.int64).data
        self.done = np.zeros(rows * COPIES, np.int64).data
        self.low = np.zeros(rows * COPIES, np.int64).data  # the bytes of the buffer that it moves
        self.high = np.zeros(rows * COPIES, np.int64).data

        # For each slot, prefetches and then evictions: those that overlap it, and those just
        # before it that overlap nothing, which run one at a time.
        self.limit = np.array(instance.limits, np.int64).data
        self.in_flight = np.zeros(2 * self.touches.slots, np.int64).data
        self.instant = np.zeros(2 * self.touches.slots, np.int64).data

    def describe(self) -> list[Stay]:
        """All the stays, in the order of their touches."""
        found = []
        touch: i64
        stay: i64
        for touch in range(self.touches.count):
            stay = self.stay_of[touch]
            if stay != NONE and self.first[stay] == touch:
                transfers = [
                    Transfer(
                        bool(self.is_eviction[copy]),
                        self.start[copy],
                        self.done[copy],
                        self.low[copy],
                        self.high[copy],
                    )
                    for copy in range(stay * COPIES, stay * COPIES + self.copy_count[stay])
                ]
                style = bool(self.wraps[stay]), bool(self.borrows[stay])
                found.append(Stay(touch, self.last[stay], self.offset[stay], *style, transfers))
        return found

    def rectangles(self, touch: i64) -> list[tuple[int, int, int, int]]:
        """The slots and bytes that a touch's stay holds: begin, end, low and high."""
        found = []
        stay: i64 = self.stay_of[touch]
        each: i64 = self.room.owned[stay]
        while each != NONE:
            low, high = self.room.low[each], self.room.high[each]
            span = self.room.begin[each], self.room.end[each]
            found.append((*span, low - self.offset[stay], high - self.offset[stay]))
            each = self.room.next_owned[each]
        return found

    def restore(self, described: Stay) -> None:
        """Add a stay as `describe` gave it, and commit."""
        first, last, offset, wraps, borrows, transfers = described
        stay: i64 = self.create(first, last, offset, wraps, borrows)
        for is_eviction, start, done, low, high in transfers:
            self.attach(stay, is_eviction, start, done, low, high)
        self.add(stay)
        self.commit()

    def create(
        self, first: i64, last: i64, offset: i64, wraps: cython.bint, borrows: cython.bint
    ) -> i64:
        """A new stay, to attach copies to and then add."""
        self.unused_count -= 1
        stay: i64 = self.unused[self.unused_count]
        self.first[stay], self.last[stay], self.offset[stay] = first, last, offset
        self.wraps[stay], self.borrows[stay] = wraps, borrows
        self.begin[stay] = 0 if wraps else self.touches.slot[first]
        self.end[stay] = self.touches.slots if wraps else self.touches.slot[last] + 1
        self.copy_count[stay] = 0
        return stay

    def attach(
        self, stay: i64, is_eviction: cython.bint, start: i64, done: i64, low: i64, high: i64
    ) -> None:
        copy: i64 = stay * COPIES + self.copy_count[stay]
        self.copy_count[stay] += 1
        self.is_eviction[copy], self.start[copy], self.done[copy] = is_eviction, start, done
        self.low[copy], self.high[copy] = low, high
        self.begin[stay] = min(self.begin[stay], self.touches.slot_at[start])
        self.end[stay] = max(self.end[stay], self.touches.slot_at[done])

    def add(self, stay: i64) -> None:
        self.changes[self.change_count] = stay
        self.change_count += 1
        self.apply(stay, 1)

    def remove(self, stay: i64) -> None:
        self.changes[self.change_count] = stay
        self.change_count += 1
        self.apply(stay, -1)

    def saving(self, first: i64, last: i64) -> cython.double:
        """The time that those of these touches which are off chip would save on it, each alone."""
        total: cython.double = 0.0
        position: i64
        touch: i64
        for touch in range(first, last + 1):
            if self.stay_of[touch] == NONE:
                position = self.touches.position[touch]
                total += self.timeline.weight[position] * self.timeline.saving(
                    position, self.touches.bytes[touch]
                )
        return total

    def has_bytes_for(self, first: i64, last: i64) -> cython.bint:
        """Whether the slots of a stay over these touches have its size free, contiguous or not."""
        through: i64
        end: i64
        while first <= last:
            through = self.touches.segment_end(first, last)
            end = self.touches.slot[through] + 1
            if self.stay_of[first] == NONE and (
                self.room.first_shortage(self.touches.slot[first], end, self.touches.size[first])
                < end
            ):
                return False
            first = through + 1
        return True

    def cost(self) -> cython.double:
        return self.timeline.settle() + self.room.rent + self.copy_price * self.copy_total

    def commit(self) -> None:
        self.timeline.commit()
        self.recycle()

    def rollback(self) -> None:
        index: i64
        stay: i64
        for index in range(self.change_count - 1, -1, -1):
            stay = self.changes[index]
            self.apply(stay, -1 if self.is_active[stay] == 1 else 1)
        self.timeline.rollback()
        self.recycle()

    def is_journal_full(self) -> cython.bint:
        return self.change_count > SPARE_ROWS

    def apply(self, stay: i64, sign: i64) -> None:
        """Put a stay into effect, or with a sign of -1 out of it."""
        touch: i64
        copy: i64
        borrower: i64 = self.borrowing_stay(self.last[stay])
        self.faults -= self.is_let_down(stay) + self.is_let_down(borrower)
        self.room.work += self.last[stay] - self.first[stay]
        self.is_active[stay] = sign > 0
        if self.wraps[stay]:
            self.wrapping = stay if sign > 0 else NONE
        for touch in range(self.first[stay], self.last[stay] + 1):
            self.stay_of[touch] = stay if sign > 0 else NONE
            self.faults -= sign * self.touches.required[touch]
            if self.touches.bytes[touch]:
                self.timeline.move_on_chip(
                    self.touches.position[touch], sign * self.touches.bytes[touch]
                )
        for copy in range(stay * COPIES, stay * COPIES + self.copy_count[stay]):
            self.count_in_flight(copy, sign)
            if sign > 0:
                self.timeline.add_copy(
                    copy, self.start[copy], self.done[copy], self.high[copy] - self.low[copy]
                )
            else:
                self.timeline.remove_copy(copy)
        self.copy_total += sign * self.copy_count[stay]
        self.faults += self.is_let_down(stay) + self.is_let_down(borrower)
        if sign > 0:
            self.occupy(stay)
        else:
            self.room.release(stay)

    def neighbour(self, touch: i64, direction: i64) -> i64:
        """The buffer's nearest stay before or after a touch."""
        edge: i64 = self.touches.last[touch] if direction > 0 else self.touches.first[touch]
        while touch != edge:
            touch += direction
            self.room.work += (touch & 7) == 0
            if self.stay_of[touch] != NONE:
                return self.stay_of[touch]
        return NONE

    def lending_stay(self, write: i64) -> i64:
        """The stay whose place a write could take: it ends there, with no eviction under way."""
        read: i64 = self.touches.lender[write]
        stay: i64 = NONE if read == NONE else self.stay_of[read]
        if stay == NONE or self.last[stay] != read or self.wraps[stay]:
            return NONE
        copy: i64
        for copy in range(stay * COPIES, stay * COPIES + self.copy_count[stay]):
            if self.done[copy] > self.touches.position[read]:
                return NONE
        return stay

    def borrowing_stay(self, read: i64) -> i64:
        """The stay that counts on taking the place of a read."""
        write: i64 = self.touches.borrower[read]
        stay: i64 = NONE if write == NONE else self.stay_of[write]
        return stay if stay != NONE and self.borrows[stay] else NONE

    def is_let_down(self, stay: i64) -> cython.bint:
        if stay == NONE or self.is_active[stay] != 1 or not self.borrows[stay]:
            return False
        lender: i64 = self.lending_stay(self.first[stay])
        return lender == NONE or self.offset[lender] != self.offset[stay]

    def occupy(self, stay: i64) -> None:
        touch: i64 = self.first[stay]
        last: i64 = self.last[stay]
        offset: i64 = self.offset[stay]
        size: i64 = self.touches.size[touch]
        begin: i64 = self.touches.slot[touch] + self.borrows[stay]
        end: i64 = self.end[stay]
        copy: i64
        start: i64
        high: i64
        for copy in range(stay * COPIES, stay * COPIES + self.copy_count[stay]):
            start = self.touches.slot_at[self.start[copy]]
            high = size if self.high[copy] == self.touches.copy_bytes[touch] else self.high[copy]
            if self.wraps[stay]:
                self.room.reserve(stay, start, end, offset, offset + size)
                end = self.touches.slot[last] + 1
            elif not self.is_eviction[copy]:
                self.room.reserve(stay, start, begin, offset + self.low[copy], offset + high)
        if self.wraps[stay]:
            self.room.reserve(stay, 0, end, offset, offset + size)
            return
        while True:
            touch = self.touches.segment_end(touch, last)
            if touch == last:
                self.room.reserve(stay, begin, end, offset, offset + size)
                return
            self.room.reserve(stay, begin, self.touches.slot[touch] + 1, offset, offset + size)
            touch += 1
            begin = self.touches.slot[touch]

    def count_in_flight(self, copy: i64, sign: i64) -> None:
        limit: i64 = self.limit[self.is_eviction[copy]]
        base: i64 = self.is_eviction[copy] * self.touches.slots
        begin: i64 = base + self.touches.slot_at[self.start[copy]]
        end: i64 = base + self.touches.slot_at[self.done[copy]]
        self.room.work += (end - begin) >> 2
        slot: i64
        for slot in range(begin, max(end, begin + 1)):
            self.faults -= self.in_flight[slot] + (self.instant[slot] > 0) > limit
            if begin == end:
                self.instant[slot] += sign
            else:
                self.in_flight[slot] += sign
            self.faults += self.in_flight[slot] + (self.instant[slot] > 0) > limit

    def recycle(self) -> None:
        """Forget the move, and free the rows of the stays that it left out."""
        stay: i64
        while self.change_count > 0:
            self.change_count -= 1
            stay = self.changes[self.change_count]
            if self.is_active[stay] == 0:
                self.is_active[stay] = NONE
                self.unused[self.unused_count] = stay
                self.unused_count += 1
