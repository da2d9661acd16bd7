"""Simulated annealing over stays.

A move picks a touch, and grows, cuts, retimes or drops the stay around it. A stay that grows pushes
others out of its way, and each of those is offered what room is left: all of it elsewhere, or its
parts before and after the slots that it lost. The move is kept unless it costs more than a random
share of what the touch had at stake, so that large and small buffers cool together.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import cython

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

if not cython.compiled:
    from msa.planner.kernels.placer import Placer

    i64 = int

NONE = cython.declare(i64, -1)
MOST_SLICES = cython.declare(i64, 4)
WORK_PER_MOVE = cython.declare(i64, 60)


class Annealer:
    def __init__(self, placer: Placer, urn: NDArray[np.int64], stake: NDArray[np.float64]) -> None:
        """`urn` holds the touches in time order, the more important ones more often."""
        self.placer, self.stays, self.touches = placer, placer.stays, placer.touches
        self.dice = placer.dice
        self.urn, self.urn_size = urn.data, len(urn)
        self.stake = stake.data
        self.moves = 0

    def run(self, work: i64, temperature: cython.double) -> None:
        """Make moves until so much more work is done."""
        until: i64 = self.work() + work
        with cython.nogil:
            while self.work() < until:
                self.move(temperature)

    def work(self) -> i64:
        return self.stays.timeline.work + self.stays.room.work + WORK_PER_MOVE * self.moves

    def move(self, temperature: cython.double) -> None:
        self.moves += 1
        # Moves sweep through time, so that a large program's data stays in the cache.
        ticket: i64 = (4 * self.moves + self.dice.below(1024)) % self.urn_size
        limit: cython.double = self.stays.cost()
        limit += temperature * self.stake[self.urn[ticket]] * self.dice.exponential()
        if self.propose(ticket) and self.keep_promises() and self.stays.cost() <= limit:
            self.stays.commit()
        else:
            self.stays.rollback()

    def propose(self, ticket: i64) -> cython.bint:
        touch: i64 = self.urn[ticket]
        if self.touches.lender[touch] != NONE and self.dice.chance(25):
            return self.hand_over(touch)
        stay: i64 = self.stays.stay_of[touch]
        if stay == NONE:
            return self.grow(touch, touch)
        if self.dice.chance(35):
            return self.grow(self.stays.first[stay], self.stays.last[stay])
        self.stays.remove(stay)
        if self.dice.chance(45):  # the same touches, with another offset and timing
            return self.push_in(self.stays.first[stay], self.stays.last[stay])
        if 6 * self.touches.size[touch] > self.stays.room.capacity and self.dice.chance(30):
            self.make_way(stay, ticket)
        else:
            self.cut(stay, touch)
        return True

    def keep_promises(self) -> cython.bint:
        """Rehouse the stays whose lenders the move took away. False if any fault remains."""
        change: i64 = 0
        stay: i64
        slot: i64
        while self.stays.faults and change < self.stays.change_count:
            if self.stays.is_journal_full():
                return False
            stay = self.stays.borrowing_stay(self.stays.last[self.stays.changes[change]])
            if self.stays.is_let_down(stay):
                self.stays.remove(stay)
                slot = self.touches.slot[self.stays.first[stay]]
                self.rehouse(stay, slot, slot + 1)
            change += 1
        return self.stays.faults == 0

    def hand_over(self, write: i64) -> cython.bint:
        """End an operand's stay at a write, and start the result's in the same place."""
        read: i64 = self.touches.lender[write]
        first: i64 = self.reach(read, -1) if self.dice.chance(50) else read
        last: i64 = self.reach(write, 1)
        stay: i64 = self.stays.stay_of[write]
        if stay != NONE:
            last = self.stays.last[stay]
            self.stays.remove(stay)
        stay = self.stays.stay_of[read]
        if stay != NONE:
            first = self.stays.first[stay]
            self.stays.remove(stay)
        if not self.touches.widen(first, read) or self.touches.high != read:
            return False
        self.placer.timer.lends = True
        return self.push_in(first, read) and self.push_in(write, last)

    def grow(self, first: i64, last: i64) -> cython.bint:
        """Make one stay of these touches, some around them, and the stays that those are in."""
        if self.dice.chance(50):
            first = self.reach(first, -1)
        if self.dice.chance(50):
            last = self.reach(last, 1)
        return self.push_in(first, last)

    def reach(self, touch: i64, direction: i64) -> i64:
        """A touch of the same buffer, a random way off."""
        distance: i64 = 1 + self.dice.streak(45)
        if self.dice.chance(10):
            distance *= 8
        if direction < 0:
            return max(touch - distance, self.touches.first[touch])
        return min(touch + distance, self.touches.last[touch])

    def make_way(self, stay: i64, ticket: i64) -> None:
        """Offer the room of a large stay, now removed, to touches drawn from near its ticket."""
        buffer: i64 = self.touches.first[self.stays.first[stay]]
        draws: i64 = 60
        near: i64
        touch: i64
        last: i64
        while draws > 0:
            draws -= 1
            near = self.dice.below(257) - 128
            near = ticket + near * (1 + self.dice.streak(50))
            touch = self.urn[min(max(near, 0), self.urn_size - 1)]
            if self.touches.first[touch] != buffer and self.stays.stay_of[touch] == NONE:
                last = self.reach(touch, 1)
                if self.touches.widen(self.reach(touch, -1), last) and self.is_off_chip(
                    self.touches.low, self.touches.high
                ):
                    self.offer(self.touches.low, self.touches.high)

    def is_off_chip(self, first: i64, last: i64) -> cython.bint:
        while first <= last and self.stays.stay_of[first] == NONE:
            first += 1
        return first > last

    def cut(self, stay: i64, touch: i64) -> None:
        """Offer back parts of a removed stay, cut just before or after a touch."""
        first: i64 = self.stays.first[stay]
        last: i64 = self.stays.last[stay]
        touch += self.dice.below(2)
        if self.dice.chance(50) and touch > first and self.touches.is_stay(first, touch - 1):
            self.offer(first, touch - 1)
        if self.dice.chance(50) and touch <= last and self.touches.is_stay(touch, last):
            self.offer(touch, last)

    def push_in(self, first: i64, last: i64) -> cython.bint:
        wraps: cython.bint = self.dice.chance(10)
        self.vary_style()
        self.placer.displaced_count = 0
        self.placer.pushes_for_copies = self.dice.chance(25)
        stay: i64 = self.placer.replace(first, last, wraps, True)
        self.placer.pushes_for_copies = self.placer.timer.lends = False
        if stay == NONE:
            return False
        index: i64
        for index in range(self.placer.displaced_count):
            if self.stays.is_journal_full():
                return False
            self.rehouse(
                self.placer.displaced[3 * index],
                self.placer.displaced[3 * index + 1],
                self.placer.displaced[3 * index + 2],
            )
        return True

    def rehouse(self, stay: i64, lost_from: i64, lost_until: i64) -> None:
        first: i64 = self.stays.first[stay]
        last: i64 = self.stays.last[stay]
        if self.offer(first, last):
            return
        touch: i64 = last - 1
        while touch >= first and not (
            self.touches.slot[touch] < lost_from and self.touches.is_stay(first, touch)
        ):
            touch -= 1
        if touch >= first:
            self.offer(first, touch)
        touch = max(first, touch) + 1
        while touch <= last and not (
            self.touches.slot[touch] >= lost_until and self.touches.is_stay(touch, last)
        ):
            touch += 1
        if touch <= last:
            self.offer(touch, last)

    def offer(self, first: i64, last: i64) -> cython.bint:
        """Place a stay if it has room, and keep it if it pays or is required."""
        cost: cython.double = self.stays.cost()
        faults: i64 = self.stays.faults
        self.vary_style()
        stay: i64 = self.placer.place(first, last, False, False)
        if stay == NONE:
            return False
        if self.stays.faults > faults or (self.stays.faults == faults and self.stays.cost() > cost):
            self.stays.remove(stay)
        return True

    def vary_style(self) -> None:
        self.placer.timer.slices = MOST_SLICES if self.dice.chance(70) else 1
        self.placer.at_top = self.dice.chance(50)
