"""Run the lanes side by side until the answer is known or the effort is spent.

Lanes share what they know only between rounds, and rounds are measured in work. So the result
does not depend on how many threads run the lanes, or on which of them is faster.
"""

import functools
import itertools
import random
from dataclasses import dataclass

import numpy as np

from heap.blocks import Blocks
from heap.problem import NONE
from heap.search import untangle
from heap.search.jostle import Jostle
from heap.search.lane import STEP_WORK, Ladder, Lane, Standing
from heap.search.relax import Relax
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
    entry: float  # it joins once this much work is done, so a small effort is not spread thin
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
    seeds = (int(draw() * 2**31) for _ in itertools.count())
    free = blocks.pin == NONE
    pieces, dive = len(blocks.pieces.start), dive_work(blocks)
    awkward = (np.diff(blocks.first_piece) > 1) | (blocks.stride % blocks.alignment != 0)
    knotty = 20 * (awkward & free).sum() > free.sum()  # the skyline places such blocks badly
    dense = blocks.neighbours.sum() > 1000 * pieces  # stacks too deep for local changes
    runners = []

    def add(lane: Lane, opening: float, later: float, entry: float = 2 * _SHORTEST_ROUND) -> None:
        runners.append(_Runner(lane, opening, later, entry))

    if not (blocks.hollow & free).any():
        terrain = functools.cache(lambda: Terrain(blocks))
        share = min(1, _OPENING / (4 * dive))
        add(Whole(terrain, next(seeds)), 6 * share, share, dive)
        add(Whole(terrain, next(seeds)), 0 if knotty else 6 * share, 0, _SHORTEST_ROUND + dive)
        descent = Whole(terrain, next(seeds), Ladder(range(1, 5), 8 * dive))
        add(descent, share, 2 * share, 2 * _SHORTEST_ROUND + dive)
    elif pieces <= untangle.MAX_PIECES:
        share = min(4, 100 / pieces)
        add(untangle.Untangle(blocks), share, share, 100 * pieces * pieces)

    share = 6 if knotty and not dense else 1
    add(Jostle(blocks, next(seeds), Ladder(range(2, 6), 20 * STEP_WORK)), share, share, 0)
    if knotty:
        add(Jostle(blocks, next(seeds), Ladder(range(4), 20 * STEP_WORK)), share, share)
    add(Repair(blocks, start, next(seeds)), 1, 1 if knotty or dense else 3)
    add(Relax(blocks, next(seeds)), 1 if knotty else 0.2, 0.5)
    for share in (4, 4) if dense else (0.3,):
        add(Reorder(blocks, next(seeds), workers), share, share, 4 * pass_work(blocks))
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
