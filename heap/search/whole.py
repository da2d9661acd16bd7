"""The skyline search on the whole problem. These lanes can prove that a height is too low."""

from collections.abc import Callable
from functools import cached_property

from heap.kernels.skyline import Search
from heap.problem import NONE
from heap.search.lane import SETUP_WORK, Ladder, Standing
from heap.search.terrain import Terrain


class Whole:
    """Aims where a ladder says, or without one straight at the goal.

    A tight capacity prunes best, so the optimum is often found sooner than a looser packing.
    """

    def __init__(
        self, terrain: Callable[[], Terrain], seed: int, ladder: Ladder | None = None
    ) -> None:
        self._terrain, self._seed, self._ladder = terrain, seed, ladder
        self._target = NONE

    @cached_property
    def _search(self) -> Search:
        return Search(self._terrain(), self._seed)

    def step(self, standing: Standing, work: int) -> tuple[Standing, int]:
        terrain, search, target = self._terrain(), self._search, standing.goal
        if self._ladder:
            self._ladder.moved(standing)
            self._ladder.spent += work
            target = self._ladder.target
        if target != self._target:
            search.aim(target, terrain.slack(target).data)
            self._target = target

        work = search.run(work) + SETUP_WORK // 20
        if search.solved:
            offsets = terrain.block_offsets(search.offsets())
            standing = standing.with_packing(offsets, terrain.blocks.height(offsets))
        elif search.refuted:
            standing = standing.with_bound(terrain.next_height(target))
        return standing, work
