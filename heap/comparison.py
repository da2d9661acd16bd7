"""Run allocators side by side."""

import time
from collections.abc import Mapping
from typing import Any

from heap.errors import InputError, PackingError
from heap.packer import STRATEGIES, Allocator, pack
from heap.packing import Packing
from heap.problem import Problem


def compare(
    problem: Problem, allocators: Mapping[str, Allocator] | None = None, **options: Any
) -> list[dict[str, Any]]:
    """Time your allocators and our three strategies on one problem, and check every result.

    Options are those of `heap.pack`. Each result is a dict, ready for `pandas.DataFrame`, of
    `allocator`, `status`, `height`, `lower_bound`, `seconds` and `error`. Offsets that break a
    rule have the status "invalid", and the reason in `error`.
    """
    allocators = {} if allocators is None else allocators
    if not isinstance(allocators, Mapping) or not all(map(callable, allocators.values())):
        raise InputError('allocators must be a dict of functions, such as {"mine": my_allocator}')
    if clash := set(STRATEGIES).intersection(allocators):
        raise InputError(f"{min(clash)!r} is the name of a built-in strategy")
    ours = {}
    for strategy in STRATEGIES:
        began = time.perf_counter()
        ours[strategy] = pack(problem, strategy, **options), time.perf_counter() - began
    bound = max(packing.lower_bound for packing, _ in ours.values())

    def record(name: str, outcome: Packing | PackingError, seconds: float) -> dict[str, Any]:
        status, height, error = "invalid", None, None
        if isinstance(outcome, PackingError):
            error = str(outcome)
        elif outcome.status in ("optimal", "feasible"):
            height = outcome.height
            status = "optimal" if height == bound else "feasible"
        else:
            status = outcome.status
        keys = ("allocator", "status", "height", "lower_bound", "seconds", "error")
        return dict(zip(keys, (name, status, height, bound, seconds, error), strict=True))

    records = []
    for name, allocator in allocators.items():
        began = time.perf_counter()
        offsets = allocator(problem)
        seconds = time.perf_counter() - began
        try:
            packing = Packing.from_offsets(problem, offsets, capacity=options.get("capacity"))
            records.append(record(name, packing, seconds))
        except PackingError as error:
            records.append(record(name, error, seconds))
    return records + [record(name, *result) for name, result in ours.items()]
