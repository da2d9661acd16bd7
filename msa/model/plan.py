"""A plan: where every value lives, when, and which copies move it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from msa.model.errors import InputError
from msa.model.parts import ALTERNATE, DEFAULT, Space
from msa.model.placement import Copy, Placement
from msa.model.program import Program
from msa.model.target import Target


@dataclass(frozen=True, slots=True)
class Allocation:
    """The addresses `[offset, offset + size)`, reserved for a value over the steps `[start, end)`.

    The copy whose start it covers fills it. Without one, the step that writes the value does, or
    the caller for an input. A copy's destination is reserved from the copy's start, and its
    source until the copy's done.
    """

    value: str
    space: Space
    offset: int
    size: int
    start: int
    end: int
    buffer: int | None = None
    """Equal in allocations that may hold the same bytes at the same step."""
    reads: tuple[int, ...] | None = None
    """In alternate memory, the steps that read it. None: all that can, once it is filled."""
    part: tuple[int, int] | None = None
    """For a slice of a prefetch, the bytes `[first, last)` of the value that it holds."""


@dataclass(frozen=True, repr=False)
class Plan:
    """A placement with offsets. Making one does not prove it safe: `verify` does."""

    program: Program
    target: Target
    allocations: Sequence[Allocation] = field(kw_only=True)
    copies: Sequence[Copy] = field(default=(), kw_only=True)
    reasons: Mapping[str, str] = field(default_factory=dict, kw_only=True)
    """For each value that is never in alternate memory, the name of the rule that excludes it,
    or `no room`, `no contiguous room`, `no bandwidth` or `no gain`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "allocations", tuple(self.allocations))
        object.__setattr__(self, "copies", tuple(self.copies))
        for items, kind in ((self.allocations, Allocation), (self.copies, Copy)):
            for item in items:
                if not isinstance(item, kind):
                    raise InputError(f"expected an msa.{kind.__name__}, not {item!r}")
                if not isinstance(item.value, str) or item.value not in self.program.values:
                    raise InputError(f"{self.program.name} has no value named {item.value!r}")

    def __repr__(self) -> str:
        return (
            f"<Plan of {self.program.name} on {self.target.name}: "
            f"{len(self.allocations):,} allocations, {len(self.copies):,} copies>"
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write self-contained JSON, which `load_plan` reads."""
        from msa.model.plan_file import save_plan

        save_plan(self, path)

    @cached_property
    def allocations_of(self) -> Mapping[str, Sequence[Allocation]]:
        found: dict[str, list[Allocation]] = {name: [] for name in self.program.values}
        for allocation in self.allocations:
            found[allocation.value].append(allocation)
        return found

    @cached_property
    def copies_of(self) -> Mapping[str, Sequence[Copy]]:
        found: dict[str, list[Copy]] = {name: [] for name in self.program.values}
        for copy in self.copies:
            found[copy.value].append(copy)
        return found

    def copy_filling(self, allocation: Allocation) -> Copy | None:
        """The copy whose destination this is, if any."""
        kind = "prefetch" if allocation.space == ALTERNATE else "eviction"
        if allocation.start <= self._written(allocation.value) and self._is_home(allocation):
            return None
        starting_within = [
            copy
            for copy in self.copies_of[allocation.value]
            if copy.kind == kind
            and allocation.start <= copy.start < allocation.end
            and allocation.part in (None, copy.part)
        ]
        return max(starting_within, key=lambda copy: copy.done, default=None)

    @cached_property
    def placement(self) -> Placement:
        """The memory of each access, as the allocations give it."""
        alternate: set[tuple[int, str]] = set()
        for allocation in self.allocations:
            if allocation.space != ALTERNATE:
                continue
            name, copy = allocation.value, self.copy_filling(allocation)
            written = self.program.writer.get(name, -1)
            if copy is None and allocation.start <= written < allocation.end:
                alternate.add((written, name))
            reads = allocation.reads
            if reads is None:
                reads = self._implied_reads(allocation, copy)
            alternate.update((step, name) for step in reads)
        return Placement(self.program, self.target, frozenset(alternate), tuple(self.copies))

    @property
    def alternate_peak_bytes(self) -> int:
        """The highest address used in alternate memory."""
        return _height(each for each in self.allocations if each.space == ALTERNATE)

    @property
    def default_peak_bytes(self) -> int:
        """The highest address used in default memory."""
        return _height(each for each in self.allocations if each.space == DEFAULT)

    @cached_property
    def default_temp_bytes(self) -> int:
        """The default memory used beyond that of the parameters, results and constants."""
        program = self.program
        inputs = (name for name, value in program.values.items() if value.is_input)
        owned = {program.alias_group[name][0] for name in (*inputs, *program.outputs)}
        default = [each for each in self.allocations if each.space == DEFAULT]
        lasting = [each for each in default if program.alias_group[each.value][0] in owned]
        alignment = self.target.default_alignment
        padded = [replace(each, size=each.size + -each.size % alignment) for each in lasting]
        return max(0, _height(default) - _covered(padded))

    def _written(self, name: str) -> int:
        return 0 if self.program.values[name].is_input else self.program.writer[name]

    def _is_home(self, allocation: Allocation) -> bool:
        """Whether the value could first appear in this allocation's space, with no copy."""
        value = self.program.values[allocation.value]
        if value.is_input:
            return allocation.space == (DEFAULT if value.space is None else value.space)
        # A value that is evicted before it is prefetched was written on chip, and vice versa.
        first = min(self.copies_of[value.name], key=_issue_order, default=None)
        return first is None or (first.kind == "eviction") == (allocation.space == ALTERNATE)

    def _implied_reads(self, allocation: Allocation, copy: Copy | None) -> tuple[int, ...]:
        program, name = self.program, allocation.value
        covered = [
            step
            for step in program.readers[name]
            if allocation.start <= step < allocation.end and not self._needs_default(step, name)
        ]
        served = [step for step in covered if copy is None or step >= copy.done]
        # A prefetch that arrives after all the reads it covers is late, not merely useless.
        return tuple(served or covered[-1:])

    def _needs_default(self, step: int, name: str) -> bool:
        program = self.program
        if step == len(program.steps) - 1:
            return program.values[name].space != ALTERNATE
        if any(read.value == name and read.space == DEFAULT for read in program.steps[step].reads):
            return True
        tied = self._tied_writes.get((step, name))
        return tied is not None and not any(
            each.space == ALTERNATE and self.copy_filling(each) is None
            for each in self.allocations_of[tied]
        )

    @cached_property
    def _tied_writes(self) -> Mapping[tuple[int, str], str]:
        """For each read that an alias ties to a write, the value written."""
        return {
            site: alias.values[-1]
            for alias in self.program.aliases
            if alias.kind != "donation"
            for site in self.program.sites(alias)
        }


def _issue_order(copy: Copy) -> tuple[int, bool]:
    return copy.start, copy.kind == "prefetch"


def _height(allocations: Iterable[Allocation]) -> int:
    return max((each.offset + each.size for each in allocations if each.size), default=0)


def _covered(allocations: Iterable[Allocation]) -> int:
    """How many addresses lie in at least one of the allocations."""
    total = reached = 0
    for first, last in sorted((each.offset, each.offset + each.size) for each in allocations):
        total += max(0, last - max(first, reached))
        reached = max(reached, last)
    return total
