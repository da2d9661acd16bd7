"""The clock, kept up to date as accesses and copies come and go.

Copies are served oldest first, so they eat through the steps' idle bytes in order. A *cursor*
marks how far: a position, and how much of its idle is used. The cursor that the copies starting at
each position meet is remembered. After a change, service is replayed from the last position whose
cursor had not reached the change, until the cursors agree with the remembered ones again.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import cython
import numpy as np

from heap.kernels import warn_uncompiled

if TYPE_CHECKING:
    from msa.planner.instance import Instance

if not cython.compiled:
    i64 = int
    warn_uncompiled()

NONE = cython.declare(i64, -1)
PLENTY = cython.declare(cython.double, 1e17)  # more idle bytes than any copy needs


class Timeline:
    """`cost` is the run's time in default-memory bytes, plus a small price on its traffic."""

    def __init__(self, instance: Instance, copies: int) -> None:
        target, columns = instance.target, instance.position_columns
        self.count = len(instance.position_slots)
        self.slowness = target.default_bandwidth / target.effective_alternate_bandwidth
        self.traffic_price = 0.0
        self.work = 0

        self.weight = columns["weight"].data  # executions
        self.compute = columns["compute"].data
        self.link = columns["link"].data
        self.default = columns["default"].copy().data  # bytes touched in default memory
        self.other = columns["other"].copy().data  # and in any other

        self.idle = np.zeros(self.count, np.int64).data
        self.spare = np.zeros(self.count, np.int64).data  # idle that no copy uses
        self.stalled = np.zeros(self.count, np.int64).data  # by the copies that start here
        self.cursor = np.arange(self.count + 1, dtype=np.int64).data
        self.used = np.zeros(self.count + 1, np.int64).data

        # The copies that start at each position, earliest done first.
        self.first_copy = np.full(self.count, NONE, np.int64).data
        self.next_copy = np.zeros(copies, np.int64).data
        self.start = np.zeros(copies, np.int64).data
        self.done = np.zeros(copies, np.int64).data
        self.size = np.zeros(copies, np.int64).data

        self.dirty = np.zeros(self.count, np.int64).data  # a min-heap of changed positions
        self.is_dirty = np.zeros(self.count, np.int64).data
        self.dirty_count = 0
        self.saved = np.zeros(5 * self.count, np.int64).data  # what `rollback` restores
        self.is_saved = np.zeros(self.count, np.int64).data
        self.saved_count = 0

        self.cost = 0.0
        position: i64
        for position in range(self.count):
            self.cost += self.weight[position] * self.duration(position, 0.0)
            self.move_on_chip(position, 0)
            self.spare[position] = self.idle[position]
            self.is_dirty[position] = self.dirty_count = 0
        self.commit()

    def duration(self, position: i64, moved: cython.double) -> cython.double:
        """Of a step, if `moved` more of its bytes were on chip."""
        memory: cython.double = self.default[position] - moved
        memory += (self.other[position] + moved) * self.slowness
        return max(self.compute[position], memory) + self.link[position]

    def saving(self, position: i64, moved: i64) -> cython.double:
        """How much shorter that would make one execution."""
        return self.duration(position, 0.0) - self.duration(position, moved)

    def move_on_chip(self, position: i64, moved: i64) -> None:
        """Count bytes of a step as on chip, or as back in default memory if negative."""
        saving: cython.double = self.saving(position, moved) + self.traffic_price * moved
        self.cost -= self.weight[position] * saving
        self.default[position] -= moved
        self.other[position] += moved
        idle: cython.double = self.duration(position, 0.0) - self.default[position]
        self.idle[position] = cython.cast(i64, min(idle, PLENTY))
        self.mark(position)

    def add_copy(self, copy: i64, start: i64, done: i64, size: i64) -> None:
        self.start[copy], self.done[copy], self.size[copy] = start, done, size
        before: i64 = NONE
        after: i64 = self.first_copy[start]
        while after != NONE and self.done[after] <= done:
            before, after = after, self.next_copy[after]
        self.next_copy[copy] = after
        if before == NONE:
            self.first_copy[start] = copy
        else:
            self.next_copy[before] = copy
        self.cost += self.weight[start] * self.traffic_price * size
        self.mark(start)

    def remove_copy(self, copy: i64) -> None:
        start: i64 = self.start[copy]
        before: i64 = self.first_copy[start]
        if before == copy:
            self.first_copy[start] = self.next_copy[copy]
        else:
            while self.next_copy[before] != copy:
                before = self.next_copy[before]
            self.next_copy[before] = self.next_copy[copy]
        self.cost -= self.weight[start] * self.traffic_price * self.size[copy]
        self.mark(start)

    def mark(self, position: i64) -> None:
        if self.is_dirty[position]:
            return
        self.is_dirty[position] = True
        index: i64 = self.dirty_count
        while index > 0 and self.dirty[(index - 1) >> 1] > position:
            self.dirty[index] = self.dirty[(index - 1) >> 1]
            index = (index - 1) >> 1
        self.dirty[index] = position
        self.dirty_count += 1

    def earliest_change(self) -> i64:
        """Take it off the heap."""
        earliest: i64 = self.dirty[0]
        self.is_dirty[earliest] = False
        self.dirty_count -= 1
        sinking: i64 = self.dirty[self.dirty_count]
        index: i64 = 0
        child: i64 = 1
        while child < self.dirty_count:
            child += child + 1 < self.dirty_count and self.dirty[child + 1] < self.dirty[child]
            if self.dirty[child] >= sinking:
                break
            self.dirty[index] = self.dirty[child]
            index, child = child, 2 * child + 1
        self.dirty[index] = sinking
        return earliest

    def settle(self) -> cython.double:
        """Bring the stalls up to date with all changes, and return the cost."""
        served: i64 = 0
        changed: i64
        while self.dirty_count > 0:
            changed = self.earliest_change()
            if changed >= served:
                served = self.serve(changed)
        return self.cost

    def serve(self, changed: i64) -> i64:
        """Replay the copies around one change, and return the first position left alone."""
        position: i64 = changed
        while self.cursor[position] + (self.used[position] > 0) > changed:
            position -= 1
        cursor: i64 = self.cursor[position]
        used: i64 = self.used[position]
        copy: i64
        left: i64
        stalled: i64
        while True:
            stalled = 0
            copy = self.first_copy[position]
            while copy != NONE:
                left = self.size[copy]
                while cursor < self.done[copy] and left >= self.idle[cursor] - used:
                    left -= self.idle[cursor] - used
                    cursor, used = cursor + 1, 0
                if cursor < self.done[copy]:
                    used += left
                else:
                    stalled += left
                copy = self.next_copy[copy]

            self.save(position)
            self.work += 1
            self.cost += self.weight[position] * (stalled - self.stalled[position])
            self.stalled[position] = stalled
            self.spare[position] = 0
            if cursor == position:
                self.spare[position] = self.idle[position] - used
                cursor, used = cursor + 1, 0
            position += 1
            if (
                position > changed
                and cursor == self.cursor[position]
                and used == self.used[position]
            ):
                return position
            self.cursor[position], self.used[position] = cursor, used

    def save(self, position: i64) -> None:
        if self.is_saved[position]:
            return
        self.is_saved[position] = True
        row: i64 = 5 * self.saved_count
        self.saved[row] = position
        self.saved[row + 1] = self.stalled[position]
        self.saved[row + 2] = self.spare[position]
        self.saved[row + 3] = self.cursor[position + 1]
        self.saved[row + 4] = self.used[position + 1]
        self.saved_count += 1

    def commit(self) -> None:
        self.saved_cost = self.settle()
        while self.saved_count > 0:
            self.saved_count -= 1
            self.is_saved[self.saved[5 * self.saved_count]] = False

    def rollback(self) -> None:
        """Return to the last commit, once the caller has undone its own changes."""
        position: i64
        row: i64
        while self.saved_count > 0:
            self.saved_count -= 1
            row = 5 * self.saved_count
            position = self.saved[row]
            self.is_saved[position] = False
            self.stalled[position] = self.saved[row + 1]
            self.spare[position] = self.saved[row + 2]
            self.cursor[position + 1] = self.saved[row + 3]
            self.used[position + 1] = self.saved[row + 4]
        while self.dirty_count > 0:
            self.dirty_count -= 1
            self.is_dirty[self.dirty[self.dirty_count]] = False
        self.cost = self.saved_cost
