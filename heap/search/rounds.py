"""Run the lanes side by side until the answer is known or the effort is spent.

Lanes share what they know only between rounds, and rounds are measured in work. So the result
does not depend on how many threads run the lanes, or on which of them is faster.
"""

import functools
import random
from dataclasses import dataclass

from heap.blocks import Blocks
from heap.problem import NONE
from heap.search import untangle
from heap.search.jostle import Jostle
from heap.search.lane import STEP_WORK, Ladder, Lane, Standing
from heap.search.reorder import Reorder, pass_work
from heap.search.repair import Repair
from heap.search.terrain import Terrain, dive_work
from heap.search.whole import Whole
from heap.workers import Workers

_SHORTEST_ROUND, _LONGEST_ROUND = 2 * STEP_WORK, 100 * STEP_WORK
_OPENING = 200 * STEP_WORK  # for this long, most work goes into reaching the goal outright


@dataclass
class _Runner:
    lane: Lane
    opening_share: float  # of each round's work
    later_share: float
    entry: float = 0  # it joins once this much work is done, so a small effort is not spread thin
    credit: float = 0  # a step that overruns is paid for in later rounds

    def share(self, spent: float) -> float:
        if spent < self.entry:
            return 0
        return self.opening_share if spent < _OPENING else self.later_share


def improve(
    blocks: Blocks, standing: Standing, budget: float, seed: int, workers: Workers
) -> tuple[Standing, float]:
    """The best that `budget` work can make of `standing`, and the work that was spent."""
    runners = [] if standing.settled else _runners(blocks, standing, seed, workers)
    spent = 0.0
    while not standing.settled and spent < budget and not workers.expired:
        work = min(_SHORTEST_ROUND + spent / 4, _LONGEST_ROUND, budget - spent + 1)
        spent += work
        shares = [runner.share(spent) for runner in runners]
        for runner, share in zip(runners, shares, strict=True):
            runner.credit += work * share / sum(shares)
        standing = _round([runner for runner in runners if runner.credit > 0], standing, workers)
    return standing, spent


def _runners(blocks: Blocks, start: Standing, seed: int, workers: Workers) -> list[_Runner]:
    """The lanes, with shares that suit the kind of problem."""
    draw = random.Random(seed).random

    def seeded() -> int:
        return int(draw() * 2**31)

    free = blocks.pin == NONE
    pieces = len(blocks.pieces.start)
    awkward = free & (
        (blocks.first_piece[1:] - blocks.first_piece[:-1] > 1)
        | (blocks.stride % blocks.alignment != 0)
    )
    knotty = 20 * int(awkward.sum()) > free.sum()  # blocks that the skyline places badly
    dense = blocks.neighbours.sum() > 1000 * pieces  # stacks too deep for local changes
    jostling, repairing, reordering = (12, 1, 0.5) if knotty else (1, 3, 0.2)
    if dense:
        jostling, repairing, reordering = 1, 1, 4
    later = 4 * STEP_WORK

    runners = []
    if (blocks.hollow & free).any():
        if pieces <= untangle.MAX_PIECES:
            runners.append(_Runner(untangle.Untangle(blocks), 4, 4, entry=pieces * pieces))
    else:
        terrain = functools.cache(lambda: Terrain(blocks))
        dive = dive_work(blocks)
        whole = min(1, _OPENING / (4 * dive))
        descent = Ladder(range(1, 5), 8 * dive)
        runners += [
            _Runner(Whole(terrain, seeded(), None), 6 * whole, whole, entry=dive),
            _Runner(
                Whole(terrain, seeded(), None), 0 if knotty else 6 * whole, 0, entry=later + dive
            ),
            _Runner(Whole(terrain, seeded(), descent), whole, 2 * whole, entry=later + dive),
        ]
    for rungs, entry in ((range(2, 6), 0), (range(3, 6), later))[: 1 + knotty]:
        jostle = Jostle(blocks, seeded(), Ladder(rungs, 20 * STEP_WORK))
        runners.append(_Runner(jostle, jostling / (1 + knotty), jostling / (1 + knotty), entry))
    runners.append(_Runner(Repair(blocks, start, seeded()), 1, repairing, later))
    for _ in range(1 + dense):
        reorder = Reorder(blocks, seeded(), workers)
        runners.append(_Runner(reorder, reordering, reordering, later + pass_work(blocks)))
    return runners


def _round(runners: list[_Runner], standing: Standing, workers: Workers) -> Standing:
    """Let each lane spend its credit. One that settles the matter ends those after it."""
    settled = [False] * len(runners)

    def run(number: int) -> Standing:
        runner, mine = runners[number], standing
        while runner.credit > 0 and not any(settled[: number + 1]) and not workers.expired:
            mine, work = runner.lane.step(mine, min(int(runner.credit) + 1, STEP_WORK))
            runner.credit -= work
            settled[number] = mine.settled
        return mine

    results = workers.map(run, range(len(runners)))
    if any(settled):
        return results[settled.index(True)]
    for result in results:
        standing = standing.with_packing(result.offsets, result.height).with_bound(result.bound)
    return standing
