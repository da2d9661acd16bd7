"""Raise the bound by packing only the largest blocks, and ever more of them.

When a few large blocks cannot fit, a search of the whole problem proves it again for every
arrangement of the small ones.
"""

import numpy as np

from heap.blocks import Blocks
from heap.columns import sort_order
from heap.kernels.skyline import Search
from heap.problem import NONE
from heap.search.lane import SETUP_WORK, WORK_PER_PREPARED, Standing
from heap.search.terrain import Terrain


class Relax:
    def __init__(self, blocks: Blocks, seed: int) -> None:
        self._blocks, self._seed = blocks, seed
        self._count = 8
        self._search: Search | None = None

    def step(self, standing: Standing, work: int) -> tuple[Standing, int]:
        if self._search is None:
            return standing, self._begin(standing)
        work = self._search.run(work) + SETUP_WORK // 20
        if self._search.refuted:
            standing = standing.with_bound(self._terrain.next_height(self._target))
            self._search = None
        elif self._search.solved:
            offsets = self._terrain.block_offsets(self._search.offsets())
            height = self._terrain.blocks.height(offsets)
            if height > standing.goal:
                self._aim(self._search, height - 1)
            else:
                self._search = None
        return standing, work

    def _begin(self, standing: Standing) -> int:
        blocks = self._blocks
        pinned = blocks.pin != NONE
        usable = np.flatnonzero(~blocks.hollow & ~pinned)
        largest = usable[sort_order(-blocks.size[usable])[: self._count]]
        self._count = min(self._count * 3 // 2, len(blocks))
        self._terrain = Terrain(blocks.take(np.append(largest, np.flatnonzero(pinned))))
        self._search = Search(self._terrain, self._seed)
        self._aim(self._search, standing.limit)
        return 2 * SETUP_WORK + WORK_PER_PREPARED * len(blocks)

    def _aim(self, search: Search, target: int) -> None:
        self._target = target
        search.aim(target, self._terrain.slack(target).data)
