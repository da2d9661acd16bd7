"""The least that the program requires on chip: where every strategy starts."""

from __future__ import annotations

import numpy as np

from msa.model.errors import NoFitError
from msa.planner.draft import Draft, placement_of
from msa.planner.instance import Instance
from msa.planner.offsets import allocate
from msa.planner.repacking import with_offsets
from msa.planner.stay import Stay, Transfer


def required_stays(instance: Instance) -> list[Stay]:
    """The shortest stays that meet every requirement, with copies that overlap nothing."""
    stays = [_shortest(instance, first, last) for first, last in _required_runs(instance)]
    if not stays:
        return []
    packed = with_offsets(Draft(instance, stays, has_offsets=False), effort=2)
    if len(packed) < len(stays):
        allocate(placement_of(instance, stays))  # which says where it is too full, by name
        raise NoFitError("found no offsets for what the program requires in alternate memory")
    return packed


def _required_runs(instance: Instance) -> list[tuple[int, int]]:
    required = np.flatnonzero(instance.columns["required"] > 0).tolist()
    touches = Draft(instance, ()).stays.touches if required else None
    runs: list[tuple[int, int]] = []
    for touch in required:
        assert touches is not None
        first = (
            touch - 1
            if runs and runs[-1][1] == touch - 1 and _overwrites(instance, touch)
            else touch
        )
        while True:
            if not touches.widen(first, touch):
                raise NoFitError(_describe_clash(instance, touch, touches.low, touches.high))
            first, touch = touches.low, touches.high
            if not runs or runs[-1][1] < first:
                break
            earlier = runs.pop()
            first, touch = min(first, earlier[0]), max(touch, earlier[1])
        runs.append((first, touch))
    return runs


def _overwrites(instance: Instance, touch: int) -> bool:
    """Whether a touch can take the place of the one before it, in the same step."""
    columns = instance.columns
    return bool(
        columns["first"][touch] < touch and columns["slot"][touch - 1] == columns["slot"][touch]
    )


def _describe_clash(instance: Instance, touch: int, first: int, last: int) -> str:
    steps = instance.program.steps
    inside = instance.touches[touch]
    outside = next(
        each for each in instance.touches[first : last + 1] if each.required == "default"
    )
    return (
        f"{'/'.join(inside.values)} must be in alternate memory at {steps[inside.step].name} and "
        f"{'/'.join(outside.values)} in default memory at {steps[outside.step].name}, "
        "and the planner cannot move it between the two"
    )


def _shortest(instance: Instance, first: int, last: int) -> Stay:
    columns = instance.columns
    size = int(columns["copy_bytes"][first])
    transfers = []
    if columns["fetch_from"][first] >= 0:
        deadline = int(columns["position"][first])
        transfers.append(Transfer(False, deadline, deadline, 0, size))
    if columns["unsaved_write"][last] >= first:
        position = int(columns["evict_from"][last])
        transfers.append(Transfer(True, position, position, 0, size))
    for transfer in transfers:
        if instance.limits[transfer.is_eviction] == 0:
            touch = instance.touches[first]
            raise NoFitError(
                f"{'/'.join(touch.values)} is required in alternate memory, but the target "
                f"allows no {'eviction' if transfer.is_eviction else 'prefetch'}"
            )
    return Stay(first, last, 0, False, False, transfers)
