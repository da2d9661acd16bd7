"""Whether values that are held at the same time have room for each other."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

from msa.judge.dataflow import Dataflow, Fill, Need, Slot
from msa.judge.phrases import the_allocation, the_copy, the_step
from msa.model.blocks import exclusive
from msa.model.errors import Violation
from msa.model.parts import ALTERNATE, DEFAULT
from msa.model.program import Program


def overlaps(dataflow: Dataflow) -> Iterator[Violation]:
    """Sweep each memory in time. Each allocation is reported once, with one that it runs into."""
    sharing = _Sharing(dataflow)
    for space in (ALTERNATE, DEFAULT):
        reserved = _Reserved()
        slots = [s for s in dataflow.slots if s.allocation.space == space and s.allocation.size]
        for slot in slots:
            new = slot.allocation
            for other in reserved.meeting(slot):
                if objection := sharing.objection(other, slot):
                    old = other.allocation
                    message = f"{the_allocation(new)} overlaps {the_allocation(old)}{objection}"
                    yield Violation("overlap", message, (old.value, new.value), new.start)
                    break
            else:
                reserved.add(slot)


def crowding(dataflow: Dataflow) -> Iterator[Violation]:
    """Without offsets: the step, if any, at which no choice of them could fit alternate memory."""
    program, capacity = dataflow.program, dataflow.target.alternate_bytes
    handed_over = {(at, old) for at, old, _ in _handovers(program)}
    stays = [
        (start, end, fill.last - fill.first, slot.allocation.value)
        for slot in dataflow.slots
        if slot.allocation.space == ALTERNATE
        for fill in slot.fills
        for start, end in _certainly_held(fill, handed_over)
    ]
    change = [0] * (len(program.steps) + 1)
    for start, end, size, _ in stays:
        change[start] += size
        change[end] -= size
    held = list(accumulate(change))
    if (peak := max(held)) > capacity:
        at = held.index(peak)
        largest_first = sorted(stays, key=lambda stay: -stay[2])
        names = tuple(dict.fromkeys(n for start, end, _, n in largest_first if start <= at < end))
        message = (
            f"{the_step(program, at)} needs {peak} bytes of alternate memory, which has "
            f"{capacity}, for {', '.join(names[:8])}{' and others' if names[8:] else ''}"
        )
        yield Violation("capacity", message, names, at)


def _certainly_held(fill: Fill, handed_over: set[tuple[int, str]]) -> Iterator[tuple[int, int]]:
    """Disjoint ranges of steps, erring on the short side."""
    born = fill.step if fill.begin else 0
    ranges = [(born, born + 1)] if fill.copy is None else []
    for need in fill.needs:
        ends_early = need.by is not None or (need.step, fill.slot.allocation.value) in handed_over
        ranges.append((max(born, need.block.steps.start), need.step + (not ends_early)))
    reached = 0
    for start, end in sorted(ranges):
        if end > max(start, reached):
            yield max(start, reached), end
            reached = end


class _Reserved:
    """The allocations of one memory that are reserved at the sweep's step, by address.

    Only those that passed are added, so any two that overlap have the same base.
    """

    def __init__(self) -> None:
        self._offsets: list[int] = []
        self._slots: list[Slot] = []
        self._ending: dict[int, list[Slot]] = defaultdict(list)
        self._now = 0

    def add(self, slot: Slot) -> None:
        index = bisect_left(self._offsets, slot.allocation.offset)
        self._offsets.insert(index, slot.allocation.offset)
        self._slots.insert(index, slot)
        self._ending[slot.allocation.end].append(slot)

    def meeting(self, slot: Slot) -> Iterator[Slot]:
        """Move on to a slot's start, and find those that share an address with it."""
        new = slot.allocation
        self._advance(new.start)
        index = bisect_left(self._offsets, new.offset + new.size) - 1
        lowest = 0
        while index >= 0 and self._offsets[index] >= lowest:
            old = self._slots[index].allocation
            if old.offset + old.size > new.offset:
                yield self._slots[index]
            else:
                # Whatever reaches the new one from lower down passes over this, so has its base.
                lowest = max(lowest, old.base)
            index -= 1

    def _advance(self, step: int) -> None:
        while self._now < step:
            self._now += 1
            for slot in self._ending.pop(self._now, ()):
                first_at_offset = bisect_left(self._offsets, slot.allocation.offset)
                index = self._slots.index(slot, first_at_offset)
                del self._offsets[index], self._slots[index]


class _Sharing:
    """Decides whether two allocations may overlap."""

    def __init__(self, dataflow: Dataflow) -> None:
        self._dataflow, self._program = dataflow, dataflow.program
        self._handovers = set(_handovers(self._program))

    def objection(self, first: Slot, second: Slot) -> str | None:
        """The rest of the sentence "second overlaps first", or None if no harm can come of it."""
        one, other = first.allocation, second.allocation
        if self._family.get(one.value, one.value) != self._family.get(other.value, other.value):
            return ", and no alias links them"
        if one.base != other.base:
            return ", and they could share memory only from the same address"
        if one.buffer != other.buffer and None not in (one.buffer, other.buffer):
            return f", but their buffers are {other.buffer} and {one.buffer}"
        return self._destruction(first, second) or self._destruction(second, first)

    def _destruction(self, victim: Slot, intruder: Slot) -> str | None:
        old, new = victim.allocation.value, intruder.allocation.value
        for write in intruder.fills:
            is_handover = write.copy is None and (write.step, old, new) in self._handovers
            for fill in victim.fills:
                if write.ready < fill.begin:
                    continue
                arriving = Need(fill.ready, fill.block, fill.step, "it is being filled")
                for need in (*fill.needs, arriving):
                    if need.until < write.begin or exclusive(write.block, need.block):
                        continue
                    if not (is_handover and need.by is None and need.step == write.step):
                        reason = self._dataflow.describe(need)
                        return f", and {self._origin(write)} overwrites {old}, though {reason}"
        return None

    def _origin(self, fill: Fill) -> str:
        if fill.copy is not None:
            return the_copy(fill.copy)
        return the_step(self._program, fill.step) if fill.begin else "the caller"

    @cached_property
    def _family(self) -> dict[str, str]:
        """One name for all the values that aliases and `may_overwrite` connect."""
        linked: dict[str, list[str]] = defaultdict(list)
        pairs = [(each.values[0], name) for each in self._program.aliases for name in each.values]
        for one, other in (*pairs, *((old, new) for _, old, new in self._handovers)):
            linked[one].append(other)
            linked[other].append(one)
        family: dict[str, str] = {}
        for head in linked:
            unvisited = [head]
            while unvisited:
                if (name := unvisited.pop()) not in family:
                    family[name] = head
                    unvisited += linked[name]
        return family


def _handovers(program: Program) -> Iterator[tuple[int, str, str]]:
    """Each step that can write one value where it reads another: (step, old, new)."""
    for alias in program.aliases:
        if alias.kind in ("in-place", "carry"):
            yield alias.step, alias.values[0], alias.values[1]
    for at, step in enumerate(program.steps):
        for write in step.writes:
            for old in write.may_overwrite:
                yield at, old, write.value
