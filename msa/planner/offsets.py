"""Give a placement its offsets, by packing each memory with `heap`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise

import heap
from heap.units import format_bytes
from msa.model.errors import NoFitError
from msa.model.parts import ALTERNATE, DEFAULT, Space
from msa.model.placement import Placement
from msa.model.plan import Allocation, Plan
from msa.model.residences import Place, Residence, Residences
from msa.model.target import Target

NAMES_SHOWN = 8


def allocate(placement: Placement | Plan) -> Plan:
    """A plan that makes the same accesses and copies as a placement.

    Raises `NoFitError` if no offsets are found within the target's alternate memory.
    """
    residences = Residences(placement.placement)
    residences.overwrite_where_possible(ALTERNATE)
    places = _places(residences, ALTERNATE)
    problem, rows = _problem(places, placement.target.alternate_alignment)
    capacity = placement.target.alternate_bytes
    packing = heap.pack(problem, "search", capacity=capacity, effort=2)
    if packing.status not in ("optimal", "feasible"):
        raise NoFitError(_why_no_fit(residences, packing.status == "infeasible"))
    return _plan(residences, dict(zip(places, packing.offsets[rows].tolist(), strict=True)), {})


def allocate_default(
    placement: Placement, offsets: Mapping[tuple[int, str], int], reasons: Mapping[str, str]
) -> Plan:
    """The plan of a placement whose accesses on chip already have their offsets."""
    residences = Residences(placement)
    for (step, name), offset in offsets.items():
        if placement.program.writer.get(name) == step:
            _tie_to_overwritten(residences, step, name, offset, offsets)
    known = {
        residences.serving(step, name, ALTERNATE).place: offset
        for (step, name), offset in offsets.items()
    }
    return _plan(residences, known, reasons)


def to_problem(placement: Placement | Plan, space: Space = DEFAULT) -> heap.Problem:
    """One memory of a plan or placement as a packing problem, to solve, draw or write as CSV."""
    residences = Residences(placement.placement)
    residences.overwrite_where_possible(space)
    return _problem(_places(residences, space), _alignment(placement.target, space), named=True)[0]


def _tie_to_overwritten(
    residences: Residences,
    step: int,
    name: str,
    offset: int,
    offsets: Mapping[tuple[int, str], int],
) -> None:
    for write in residences.program.steps[step].writes:
        for old in write.may_overwrite if write.value == name else ():
            if offsets.get((step, old)) == offset:
                residences.serving(step, old, ALTERNATE).place.merge(residences.of[name][0].place)


def _plan(residences: Residences, known: Mapping[Place, int], reasons: Mapping[str, str]) -> Plan:
    placement = residences.placement
    residences.overwrite_where_possible(DEFAULT)
    offsets = {**known, **_pack_default(residences)}
    allocations: list[Allocation] = []
    ids: dict[Place, int] = {}
    for each in residences:
        buffer = ids.setdefault(each.place, len(ids))
        allocations += each.allocations(offsets.get(each.place, 0), buffer)
    return Plan(
        placement.program,
        placement.target,
        allocations=allocations,
        copies=placement.copies,
        reasons=reasons,
    )


def _pack_default(residences: Residences) -> dict[Place, int]:
    places = _places(residences, DEFAULT)
    problem, rows = _problem(places, residences.placement.target.default_alignment)
    return dict(zip(places, heap.pack(problem).offsets[rows].tolist(), strict=True))


def _places(residences: Residences, space: Space) -> list[Place]:
    return list(dict.fromkeys(each.place for each in residences if each.space == space))


def _alignment(target: Target, space: Space) -> int:
    return target.alternate_alignment if space == ALTERNATE else target.default_alignment


def _problem(
    places: Sequence[Place], alignment: int, *, named: bool = False
) -> tuple[heap.Problem, list[int]]:
    """A buffer for each residence, and the row of each place's first."""
    members: list[Residence] = []
    groups: list[int] = []
    rows = []
    for index, place in enumerate(places):
        rows.append(len(members))
        members += place.members
        groups += [index if len(place.members) > 1 else -1] * len(place.members)
    problem = heap.Problem.from_arrays(
        start=[each.start for each in members],
        end=[each.end for each in members],
        size=[each.value.size for each in members],
        alignment=alignment,
        colocation=groups,
        names=map(_name, members) if named else None,
        gaps={row: gaps for row, each in enumerate(members) if (gaps := _staircase(each))},
    )
    return problem, rows


def _name(residence: Residence) -> str:
    name = residence.value.name
    return f"{name}@{residence.filled}" if residence.copies else name


def _staircase(residence: Residence) -> list[heap.Gap]:
    """The steps during which only some slices of a prefetch have started."""
    starts = sorted({copy.start for copy in residence.copies if copy.part})
    gaps = []
    for start, end in pairwise(starts):
        parts = [copy.part for copy in residence.copies if copy.part and copy.start <= start]
        gaps.append(heap.Gap(start, end, min(parts)[0], max(parts)[1]))
    return gaps


def _why_no_fit(residences: Residences, is_proved: bool) -> str:
    program, target = residences.program, residences.placement.target
    load = [0] * len(program.steps)
    for place in _places(residences, ALTERNATE):
        held: dict[int, int] = {}
        for member in place.members:
            parts = list(member.allocations(0, 0))
            for step in range(member.start, member.end):
                size = sum(part.size for part in parts if part.start <= step)
                held[step] = max(held.get(step, 0), size)
        for step, size in held.items():
            load[step] += size
    needed = max(load)
    step = load.index(needed)
    there = sorted(
        (each for each in residences if each.space == ALTERNATE and each.start <= step < each.end),
        key=lambda each: -each.value.size,
    )
    names = ", ".join(
        f"{each.value.name} ({format_bytes(each.value.size)})" for each in there[:NAMES_SHOWN]
    )
    if len(there) > NAMES_SHOWN:
        names += f" and {len(there) - NAMES_SHOWN:,} more"
    message = (
        f"step {step} ({program.steps[step].name}) needs {needed:,} bytes of alternate memory, "
        f"and {target.alternate_bytes:,} are available. Live there: {names}"
    )
    if needed <= target.alternate_bytes:
        outcome = "exist" if is_proved else "were found"
        message = f"no aligned offsets {outcome} that keep all apart. The fullest {message}"
    return message
