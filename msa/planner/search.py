"""The search: anneal what is on chip, pack it, and anneal again with the offsets."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from heap.workers import Workers
from msa.planner.draft import Draft
from msa.planner.instance import Instance
from msa.planner.kernels.annealer import Annealer
from msa.planner.repacking import with_offsets
from msa.planner.stay import Stay

Progress = Callable[[float], None]

CHAINS = 2
ROUNDS = 40
WORK_PER_TOUCH = 400_000
MOST_WORK = 100_000_000


class Chain:
    def __init__(self, instance: Instance, start: list[Stay], work: int, seed: int) -> None:
        self.instance, self.start, self.work, self.seed = instance, start, work, seed
        self.best = start
        self.best_cost = Draft(instance, start).stays.cost()

    def rounds(self) -> Iterator[None]:
        loose = Draft(self.instance, self.start, seed=self.seed, has_offsets=False)
        yield from self._anneal(loose, 0.2)
        packed = Draft(self.instance, with_offsets(loose, 0.05), seed=self.seed)
        if packed.stays.faults:
            packed = Draft(self.instance, self.start, seed=self.seed)
        yield from self._anneal(packed, 0.02)
        if (cost := packed.stays.cost()) < self.best_cost:
            self.best, self.best_cost = packed.stays.describe(), cost
        yield

    def _anneal(self, draft: Draft, heat: float) -> Iterator[None]:
        instance = self.instance
        stake = instance.position_columns["weight"][instance.columns["position"]]
        stake = stake * instance.columns["size"]
        share = np.sqrt(stake / (stake.max() or 1))
        urn = np.repeat(np.arange(len(stake)), np.ceil(share * 30).astype(np.int64))
        if not len(urn):
            return
        annealer = Annealer(draft.placer, urn, stake)
        for k, v in enumerate([35, 65, 40, 8, 70]):
            annealer.knob[k] = v
        for done in range(1, ROUNDS + 1):
            left = 1 - done / ROUNDS
            annealer.run(self.work // (2 * ROUNDS), heat * left * left)
            yield


def search(
    instance: Instance,
    start: list[Stay],
    *,
    effort: float,
    seed: int,
    time_limit: float | None,
    progress: Progress | None,
) -> list[Stay]:
    if not instance.touches:
        return start
    count = len(instance.touches)
    work = int(effort * min(MOST_WORK, WORK_PER_TOUCH * count, 2000 * count * count))
    chains = [
        Chain(instance, start, work, (seed * CHAINS + k) * 7919 + 12345) for k in range(CHAINS)
    ]
    running = [chain.rounds() for chain in chains]
    began = time.monotonic()
    with Workers() as workers, suppress(KeyboardInterrupt):
        for done in range(2 * ROUNDS + 1):
            workers.map(lambda each: next(each, None), running, small=work < 1_000_000)
            if progress is not None:
                progress((done + 1) / (2 * ROUNDS + 1))
            if time_limit is not None and time.monotonic() - began > time_limit:
                break
    return min(chains, key=lambda chain: chain.best_cost).best
