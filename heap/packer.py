"""The front door: from a problem to a packing."""

import math
import numbers
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from heap import conflicts, greedy
from heap.blocks import to_blocks
from heap.buffer import whole
from heap.columns import Column
from heap.errors import InputError
from heap.packing import Packing
from heap.problem import Problem
from heap.search.lane import WORK_PER_EFFORT, Standing
from heap.search.rounds import improve
from heap.workers import Workers

Allocator = Callable[[Problem], ArrayLike]

STRATEGIES = ("best-fit", "greedy", "search")
DEFAULT_EFFORT = 5.0


def pack(
    problem: Problem,
    strategy: str | Allocator = "greedy",
    *,
    capacity: int | None = None,
    effort: float | None = None,
    seed: int = 0,
    workers: int | None = None,
    time_limit: float | None = None,
) -> Packing:
    """Give every buffer an offset, so that no two hold the same byte at the same step.

    Args:
        strategy: "best-fit" is XLA's heap. "greedy" tries more orders. "search" starts from
            greedy's result and goes on until it has a proof or its effort is spent. A function
            from a problem to offsets is called, and its result checked.
        capacity: Stop at the first packing that is no higher. Without it, minimise the height.
        effort: The work that "search" may do; 1 is about a second of one core. The default is 5,
            or no limit if there is a `time_limit`.
        seed: Varies the search.
        workers: Threads to use, by default one for each core. It never changes the result.
        time_limit: Seconds after which to return the best so far. One pass always finishes.

    Not fitting is no error here: see the result's `status`.
    """
    if not isinstance(problem, Problem):
        raise InputError(f"expected a heap.Problem, not {type(problem).__name__}")
    capacity = None if capacity is None else whole(capacity, "capacity", 0)
    workers = None if workers is None else whole(workers, "workers", 1)
    seed = whole(seed, "seed")
    for name, amount in (("effort", effort), ("time_limit", time_limit)):
        if amount is not None and not (isinstance(amount, numbers.Real) and float(amount) >= 0):
            raise InputError(f"{name} must be a number, at least 0, not {amount!r}")
    if callable(strategy):
        return Packing.from_offsets(problem, strategy(problem), capacity=capacity)
    if strategy not in STRATEGIES:
        raise InputError(f"unknown strategy {strategy!r}: choose from {', '.join(STRATEGIES)}")

    with Workers(workers, time_limit) as crew:
        blocks, block_of = to_blocks(problem)
        bound = blocks.lower_bound

        def members(chosen: Column) -> Iterable[int]:
            return map(int, np.flatnonzero(np.isin(block_of, chosen)))

        def infeasible(culprits: Iterable[int]) -> Packing:
            return Packing(problem, capacity, bound, None, tuple(problem[i] for i in culprits))

        if culprits := conflicts.broken_pins(problem, blocks, block_of):
            return infeasible(culprits)
        if capacity is not None and bound > capacity:
            return infeasible(members(conflicts.overload(blocks, capacity)))

        passes = greedy.BEST_FIT if strategy == "best-fit" else greedy.GREEDY
        offsets = greedy.race(blocks, passes, bound if capacity is None else capacity, crew)
        standing = Standing(offsets, blocks.height(offsets), bound, capacity)
        if strategy == "search":
            if effort is None:
                effort = DEFAULT_EFFORT if time_limit is None else math.inf
            standing, _ = improve(blocks, standing, effort * WORK_PER_EFFORT, seed, crew)
            bound = standing.bound
            if standing.impossible:
                return infeasible(members(conflicts.core(blocks, standing.goal, effort, crew)))

    return Packing(problem, capacity, bound, standing.offsets[block_of] if standing.fits else None)
