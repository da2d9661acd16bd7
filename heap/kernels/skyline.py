"""A complete search for a packing within a capacity, built from the ground up.

Each section of time has a *floor*, below which all is decided. A *valley* is a stretch of equal
floors with higher ones on both sides, its *walls*:

    ####                 #####     Only a piece that lies within the valley can start at its
    ####   [ piece ]     #####     level. The search picks one and tries both ways: the piece
    ##########################     is placed at this level, or it is barred from it.
        |<--- valley --->|

A valley with no candidate left is raised to where one could next start. That wastes bytes, and
each section can waste only its *slack*. Any packing can be let fall until every block rests on
another, so only such packings are visited. docs/packing.md has the whole argument.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import cython
import numpy as np
from cython import longlong as i64

from heap.kernels import floats, warn_uncompiled

if TYPE_CHECKING:
    from cython.cimports.heap.kernels.arrays import Floats, Ints

    from heap.search.terrain import Terrain

if not cython.compiled:
    warn_uncompiled()

SKY = cython.declare(i64, (1 << 63) - 1)
NONE = cython.declare(i64, -1)

# What a valley calls for.
CHOOSE = cython.declare(i64, 0)  # it has candidates
RAISE = cython.declare(i64, 1)  # it has none
STALL = cython.declare(i64, 2)  # it has none, but can only rise with the others at its level
WAIT = cython.declare(i64, 3)  # a block in it reaches into a lower valley, which must go first
FAIL = cython.declare(i64, 4)

# Moves, besides RAISE.
PLACE = cython.declare(i64, 5)
BAR = cython.declare(i64, 6)

FAILURES_PER_RUN = cython.declare(i64, 60)  # times the Luby sequence
WARMING = cython.declare(cython.double, 1.01)  # each failure counts this much more than the last


@cython.final
@cython.cclass
class Stack:
    items: Ints
    length: i64

    def __init__(self) -> None:
        self.items = np.zeros(1024, np.int64).data
        self.length = 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def reserve(self, room: i64) -> cython.int:
        if self.length + room > len(self.items):
            with cython.gil:
                self.items = np.append(self.items, np.zeros(self.length + room, np.int64)).data
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def push(self, first: i64, second: i64) -> cython.void:
        self.items[self.length] = first
        self.items[self.length + 1] = second
        self.length += 2

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def pop(self) -> i64:
        self.length -= 1
        return self.items[self.length]


@cython.final
@cython.cclass
class Skyline:
    """A partial packing, with moves that can be undone. `Terrain` describes the constant arrays."""

    capacity: i64
    work: i64
    trail: Stack  # how sections were before each lift

    # By piece.
    first: Ints
    stop: Ints
    height: Ints
    size: Ints
    alignment: Ints
    sibling: Ints
    block_first: Ints
    block_stop: Ints
    plain: Ints
    twin: Ints
    offset: Ints  # NONE until it is placed
    barred: Ints  # the last level that it was barred from

    # By section.
    starting: Ints
    floor: Ints
    slack: Ints
    under: Ints  # the highest piece; the floor is above its top if it was raised
    overhead: Ints  # the lowest fixed piece above the floor
    pending: Ints  # unplaced pieces here
    joined: Ints  # unplaced pieces both here and in the section before
    linked: Ints  # unplaced blocks that begin before here and end here or later

    def __init__(self, terrain: Terrain) -> None:
        self.work = 0
        self.trail = Stack()
        self.first, self.stop = terrain.first.data, terrain.stop.data
        self.height, self.size = terrain.height.data, terrain.size.data
        self.alignment, self.sibling = terrain.alignment.data, terrain.sibling.data
        self.block_first, self.block_stop = terrain.block_first.data, terrain.block_stop.data
        self.plain, self.twin = terrain.plain.data, terrain.twin.data
        self.starting = terrain.starting.data
        self.offset = terrain.offset.copy().data
        self.barred = np.full(len(terrain.first), NONE, np.int64).data
        sections, ground = len(terrain.pending), len(terrain.block)
        self.floor = np.zeros(sections, np.int64).data
        self.under = np.full(sections, ground, np.int64).data
        self.overhead = np.full(sections, ground, np.int64).data
        self.pending, self.joined = terrain.pending.copy().data, terrain.joined.copy().data
        self.linked = terrain.linked.copy().data
        section: i64
        for section in range(sections):
            self.climb(section)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def place(self, piece: i64, level: i64) -> cython.void:
        """Put a piece's block on floors that are all at `level`."""
        self.set_offset(piece, level)
        part: i64 = piece
        while True:
            self.lift(self.first[part], self.stop[part], level + self.height[part], part)
            part = self.sibling[part]
            if part == piece:
                break

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def set_offset(self, piece: i64, offset: i64) -> cython.void:
        """Count a piece's block as placed, or with NONE as unplaced again."""
        change: i64 = 1 if offset == NONE else -1
        part: i64 = piece
        section: i64
        for section in range(self.block_first[piece] + 1, self.block_stop[piece]):
            self.linked[section] += change
        while True:
            self.offset[part] = offset
            for section in range(self.first[part], self.stop[part]):
                self.pending[section] += change
                self.joined[section] += change
            self.joined[self.first[part]] -= change
            part = self.sibling[part]
            if part == piece:
                break
        self.work += 2 * (self.block_stop[piece] - self.block_first[piece])

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def bar(self, piece: i64, level: i64) -> cython.void:
        part: i64 = self.sibling[piece]
        self.barred[piece] = level
        while part != piece:
            self.barred[part] = level
            part = self.sibling[part]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def raise_floors(self, first: i64, stop: i64, level: i64, target: i64) -> cython.bint:
        """Waste the bytes from `level` to `target`. Returns whether the slack allowed it."""
        end: i64
        while first < stop:
            end = first
            while end < stop and self.floor[end] == level and self.pending[end]:
                if self.slack[end] < target - level:
                    return False
                end += 1
            self.lift(first, end, target, NONE)
            first = end + 1
        return True

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def lift(self, first: i64, stop: i64, level: i64, piece: i64) -> cython.void:
        """Move equal floors up to `level`, over a piece or over waste, and over what is fixed."""
        end: i64
        section: i64
        while first < stop:
            under: i64 = self.under[first]
            overhead: i64 = self.overhead[first]
            waste: i64 = level - self.floor[first] if piece == NONE else 0
            end = first + 1
            while end < stop and self.under[end] == under and self.overhead[end] == overhead:
                end += 1
            self.trail.push(first, end)
            self.trail.push(under, overhead)
            self.trail.push(self.floor[first], waste)
            for section in range(first, end):
                self.floor[section] = level
                self.slack[section] -= waste
                self.under[section] = under if piece == NONE else piece
            if self.offset[overhead] == level:
                for section in range(first, end):
                    self.climb(section)
            self.work += 2 * (end - first)
            first = end

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def climb(self, section: i64) -> cython.void:
        """Move a floor past the fixed pieces that it has reached."""
        fixed: i64 = self.overhead[section]
        while self.offset[fixed] == self.floor[section]:
            self.floor[section] += self.height[fixed]
            self.under[section] = fixed
            fixed += 1
            while not self.first[fixed] <= section < self.stop[fixed]:
                fixed += 1
        self.work += fixed - self.overhead[section]
        self.overhead[section] = fixed

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def lower(self, mark: i64) -> cython.void:
        """Undo the lifts made since the trail was `mark` long."""
        section: i64
        while self.trail.length > mark:
            waste: i64 = self.trail.pop()
            floor: i64 = self.trail.pop()
            overhead: i64 = self.trail.pop()
            under: i64 = self.trail.pop()
            stop: i64 = self.trail.pop()
            for section in range(self.trail.pop(), stop):
                self.floor[section] = floor
                self.slack[section] += waste
                self.under[section] = under
                self.overhead[section] = overhead

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def top(self, section: i64) -> i64:
        """Where the highest piece beneath a floor ends."""
        return self.offset[self.under[section]] + self.height[self.under[section]]


@cython.final
@cython.cclass
class Valley:
    """Finds one valley at a time, and works out what can start at its level."""

    sky: Skyline

    first: i64
    stop: i64
    level: i64
    left_wall: i64
    right_wall: i64
    ceiling: i64  # the lowest fixed piece overhead
    rim: i64  # the lowest of those three
    target: i64  # nothing but candidates, and what rests on them, can start below this
    rise: i64  # a section that no candidate takes wastes at least this
    reason_first: i64  # the sections that all this was deduced from
    reason_stop: i64
    culprit: i64  # the section at fault, after FAIL
    reaches_out: cython.bint  # some block has pieces both here and elsewhere at this level

    candidates: Ints
    count: i64
    thinnest: i64  # the least height of a candidate
    movable: i64  # the least height of a piece that could go anywhere in the valley
    # By section, for the current valley only.
    solid: Ints  # how many sections before this one have a piece right beneath the floor
    inside: Ints  # change in the bytes of the pieces that could start below the rim
    ways: Ints  # change in the number of candidates that cover it
    from_left: Ints
    from_right: Ints
    witness: Ints  # by piece: a section that was too high for its block when last looked at

    def __init__(self, sky: Skyline) -> None:
        self.sky = sky
        pieces, borders = len(sky.first), len(sky.starting)
        self.candidates = np.zeros(pieces, np.int64).data
        self.witness = np.array(sky.first).data
        self.solid, self.inside, self.ways, self.from_left, self.from_right = [
            row.data for row in np.zeros((5, borders), np.int64)
        ]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def find(self, first: i64, limit: i64) -> cython.bint:
        """Move to the first valley within [first, limit), if there is one."""
        while first < limit:
            level: i64 = self.sky.floor[first]
            stop: i64 = first + 1
            while self.sky.joined[stop] and self.sky.floor[stop] == level:
                stop += 1
            self.left_wall = self.sky.floor[first - 1] if self.sky.joined[first] else SKY
            self.right_wall = self.sky.floor[stop] if self.sky.joined[stop] else SKY
            if self.left_wall > level < self.right_wall and self.sky.pending[first]:
                self.first, self.stop, self.level = first, stop, level
                return True
            first = stop
        return False

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def survey(self) -> i64:
        """Say what the valley calls for."""
        self.measure()
        verdict: i64 = self.list_candidates()
        if verdict != CHOOSE:
            return verdict
        self.rise = 1 if self.reaches_out else min(self.thinnest, self.target - self.level)
        if not (self.can_fill() and self.can_pave()):
            return FAIL
        if self.count:
            return CHOOSE
        if self.reaches_out:
            return STALL
        # If a piece would fit into the waste, a packing with that piece lower is as good.
        self.culprit = (self.first + self.stop) >> 1
        return FAIL if self.movable <= self.target - self.level else RAISE

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def measure(self) -> cython.void:
        level: i64 = self.level
        ceiling: i64 = SKY
        solid: i64 = 0
        section: i64
        for section in range(self.first, self.stop):
            self.solid[section] = solid
            self.inside[section] = 0
            solid += self.sky.top(section) == level
            ceiling = min(ceiling, self.sky.offset[self.sky.overhead[section]])
        self.solid[self.stop] = solid
        self.inside[self.stop] = 0
        self.ceiling = ceiling
        self.target = self.rim = min(self.left_wall, self.right_wall, ceiling)
        self.reason_first = self.first - (self.left_wall < SKY)
        self.reason_stop = self.stop + (self.right_wall < SKY)
        pieces: i64 = self.sky.starting[self.stop] - self.sky.starting[self.first]
        self.sky.work += 30 + 8 * (self.stop - self.first) + 2 * pieces

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def list_candidates(self) -> i64:
        """Go through the pieces inside. Returns FAIL or WAIT if one says so, else CHOOSE."""
        level: i64 = self.level
        piece: i64
        supported: cython.bint
        self.count = 0
        self.reaches_out = False
        self.thinnest = self.movable = SKY
        for piece in range(self.sky.starting[self.first], self.sky.starting[self.stop]):
            stop: i64 = self.sky.stop[piece]
            if self.sky.offset[piece] != NONE or stop > self.stop:
                continue
            first: i64 = self.sky.first[piece]
            height: i64 = self.sky.height[piece]
            if self.sky.size[piece] > self.sky.capacity - level:
                self.culprit = first
                return FAIL
            if self.sky.plain[piece] and level + height <= self.ceiling:
                self.movable = min(self.movable, height)
                supported = self.solid[stop] > self.solid[first]
            else:
                earliest: i64 = self.earliest(piece)
                if earliest < level:
                    return WAIT
                if earliest >= self.rim:
                    continue
                if earliest > level:
                    self.target = min(self.target, earliest)
                supported = earliest == level and self.supports(piece)
            self.inside[first] += height
            self.inside[stop] -= height
            twin: i64 = self.sky.twin[piece]
            its_turn: cython.bint = twin == NONE or self.sky.offset[twin] != NONE
            if supported and its_turn and self.sky.barred[piece] != level:
                self.candidates[self.count] = piece
                self.count += 1
                self.thinnest = min(self.thinnest, height)
        return CHOOSE

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def supports(self, piece: i64) -> cython.bint:
        """Whether a block at this level would rest on something, give or take its alignment."""
        part: i64 = piece
        section: i64
        while True:
            for section in range(self.sky.first[part], self.sky.stop[part]):
                if self.level - self.sky.top(section) < self.sky.alignment[piece]:
                    return True
            part = self.sky.sibling[part]
            if part == piece:
                return False

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def earliest(self, piece: i64) -> i64:
        """The level if the block can start there, less if that is undecided, or else a bound."""
        level: i64 = self.level
        excess: i64 = level % self.sky.alignment[piece] if self.sky.alignment[piece] > 1 else 0
        if excess:
            return level - excess + self.sky.alignment[piece]
        section: i64 = self.witness[piece]
        if self.sky.floor[section] > level:
            self.consider(section, section + 1)
            return self.sky.floor[section]

        lowest: i64 = level
        blocked: i64 = level  # a fixed piece that the block would run into
        part: i64 = piece
        while True:
            self.sky.work += 2 * (self.sky.stop[part] - self.sky.first[part])
            for section in range(self.sky.first[part], self.sky.stop[part]):
                if self.sky.floor[section] > level:
                    self.witness[piece] = section
                    self.consider(section, section + 1)
                    return self.sky.floor[section]
                lowest = min(lowest, self.sky.floor[section])
                fixed: i64 = self.sky.overhead[section]
                if self.sky.offset[fixed] < level + self.sky.height[part]:
                    blocked = max(blocked, self.sky.offset[fixed] + self.sky.height[fixed])
            part = self.sky.sibling[part]
            if part == piece:
                break
        self.consider(self.sky.block_first[piece], self.sky.block_stop[piece])
        if blocked > level:
            return blocked
        if self.sky.block_first[piece] < self.first or self.sky.block_stop[piece] > self.stop:
            self.reaches_out = True
        return lowest

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def consider(self, first: i64, stop: i64) -> cython.void:
        self.reason_first = min(self.reason_first, first)
        self.reason_stop = max(self.reason_stop, stop)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def can_fill(self) -> cython.bint:
        """Whether each section has enough pieces inside the valley, or slack, to reach the rim."""
        if self.rim == SKY:
            return True
        depth: i64 = self.rim - self.level
        section: i64
        for section in range(self.first, self.stop):
            depth -= self.inside[section]
            if depth > self.sky.slack[section]:
                self.culprit = section
                return False
        return True

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def can_pave(self) -> cython.bint:
        """Whether candidates, side by side, can take every section that cannot be left bare.

        This is a search for a path from wall to wall. Candidates on no such path are dropped.
        """
        section: i64
        piece: i64
        for section in range(self.first, self.stop + 1):
            self.from_left[section] = section == self.first
            self.from_right[section] = section == self.stop
            self.ways[section] = 0
        k: i64 = 0
        for section in range(self.first, self.stop):
            reached: i64 = self.from_left[section]
            if reached:
                self.culprit = section
                self.from_left[section + 1] |= self.sky.slack[section] >= self.rise
            while k < self.count and self.sky.first[self.candidates[k]] == section:
                self.from_left[self.sky.stop[self.candidates[k]]] |= reached
                k += 1
        if not self.from_left[self.stop]:
            return False

        for section in range(self.stop - 1, self.first - 1, -1):
            if self.sky.slack[section] >= self.rise:
                self.from_right[section] = self.from_right[section + 1]
            while k > 0 and self.sky.first[self.candidates[k - 1]] == section:
                k -= 1
                self.from_right[section] |= self.from_right[self.sky.stop[self.candidates[k]]]
        kept: i64 = 0
        for k in range(self.count):
            piece = self.candidates[k]
            if self.from_left[self.sky.first[piece]] and self.from_right[self.sky.stop[piece]]:
                self.ways[self.sky.first[piece]] += 1
                self.ways[self.sky.stop[piece]] -= 1
                self.candidates[kept] = piece
                kept += 1
        self.sky.work += 6 * self.count
        self.count = kept
        return True


@cython.final
@cython.cclass
class Search:
    """Depth-first search over a skyline, with backjumping and restarts. It can be resumed."""

    solved = cython.declare(cython.bint, visibility="readonly")
    refuted = cython.declare(cython.bint, visibility="readonly")

    sky: Skyline
    valley: Valley
    sections: i64
    moves: Stack
    scope_first: i64  # the sections being worked on; no unplaced block crosses their ends
    scope_stop: i64
    reason_first: i64  # after a failure: the sections whose state is enough to cause it
    reason_stop: i64

    heat: Floats  # by section: recent failures
    warmth: cython.double  # what the next failure adds; it grows, so that old ones fade
    failures_left: i64  # until the next restart
    restarts: i64
    banked: i64  # the length of `moves` when a scope was last finished

    least_ease: cython.double  # among the sections that `advance` has seen so far

    # The taste of the current run.
    random: i64
    length_rank: Floats
    size_rank: Floats
    appeal: Floats  # by piece
    calm: cython.double  # the heat that every section counts as having
    thrift: cython.double  # how many more ways a byte of slack counts as

    def __init__(self, terrain: Terrain, seed: int) -> None:
        self.sky = Skyline(terrain)
        self.valley = Valley(self.sky)
        self.sections = len(terrain.pending)
        self.moves = Stack()
        self.heat = floats(np.zeros(self.sections))
        self.warmth = 1
        self.reason_first = self.reason_stop = self.banked = 0
        self.random = seed % 2147483646 + 1
        self.length_rank, self.size_rank = floats(terrain.length_rank), floats(terrain.size_rank)
        self.appeal = floats(np.zeros(len(terrain.block)))

    def aim(self, capacity: int, slack: Ints) -> None:
        """Start again from nothing, with a new capacity. What was learnt is kept."""
        self.unwind(0)
        self.sky.capacity, self.sky.slack = capacity, slack
        self.solved = self.refuted = False
        self.restarts = 0
        self.restart()

    def run(self, work: i64) -> int:
        """Go on until solved or refuted, or for about this much work. Returns the work done."""
        self.sky.work = 0
        with cython.nogil:
            while self.sky.work < work and not (self.solved or self.refuted):
                self.sky.trail.reserve(6 * self.sections)
                self.moves.reserve(16)
                if not self.narrow_scope():
                    self.solved = True
                elif not self.advance():
                    self.backjump()
        return self.sky.work

    def offsets(self) -> Ints:
        return self.sky.offset

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def narrow_scope(self) -> cython.bint:
        """Turn to the hottest independent part of the scope, or once it is done, of the whole."""
        if self.hottest_part(self.scope_first, self.scope_stop):
            return True
        self.banked = self.moves.length
        return self.hottest_part(0, self.sections)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def hottest_part(self, first: i64, limit: i64) -> cython.bint:
        hottest: cython.double = -1
        self.sky.work += 2 * (limit - first)
        while first < limit:
            heat: cython.double = self.heat[first]
            stop: i64 = first + 1
            while self.sky.linked[stop]:
                heat = max(heat, self.heat[stop])
                stop += 1
            if heat > hottest and self.sky.pending[first]:
                hottest, self.scope_first, self.scope_stop = heat, first, stop
            first = stop
        return hottest >= 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def advance(self) -> cython.bint:
        """Make one move: a forced one, or else a choice where there are fewest. False: dead end."""
        chosen: i64 = NONE
        self.least_ease = 1e300
        lowest: i64 = SKY  # the lowest level, and where its valleys can go if all of them stall
        target: i64 = SKY
        section: i64 = self.scope_first
        while self.valley.find(section, self.scope_stop):
            section = self.valley.stop
            verdict: i64 = self.valley.survey()
            if verdict == FAIL or verdict == RAISE:
                self.reason_first = self.valley.reason_first
                self.reason_stop = self.valley.reason_stop
                if verdict == FAIL:
                    self.heat[self.valley.culprit] += self.warmth
                    return False
                return self.waste(self.valley.first, section, self.valley.level, self.valley.target)
            if self.valley.level < lowest:
                lowest, target = self.valley.level, SKY
            if self.valley.level == lowest:
                target = min(target, self.valley.target if verdict == STALL else lowest)
            if verdict == CHOOSE:
                chosen = self.better_choice(chosen)

        if target > lowest:
            self.reason_first, self.reason_stop = self.scope_first, self.scope_stop
            return self.waste(self.scope_first, self.scope_stop, lowest, target)
        self.record(PLACE, chosen, self.sky.block_first[chosen], self.sky.block_stop[chosen])
        self.sky.place(chosen, self.sky.floor[self.sky.first[chosen]])
        return True

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def better_choice(self, chosen: i64) -> i64:
        """A piece for the valley's hardest section if that is the hardest yet, else `chosen`."""
        hardest: i64 = NONE
        ways: i64 = 0
        section: i64
        for section in range(self.valley.first, self.valley.stop):
            ways += self.valley.ways[section]
            if ways:
                ease: cython.double = self.ease(section, ways)
                if ease < self.least_ease:
                    self.least_ease, hardest = ease, section
        return chosen if hardest == NONE else self.favourite(hardest)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def ease(self, section: i64, ways: i64) -> cython.double:
        """Least for a section with few ways to go on, little slack and many recent failures."""
        spare: cython.double = self.sky.slack[section] * self.thrift
        ways += self.sky.slack[section] >= self.valley.rise
        if ways == 1:
            return spare - 1e9
        return (ways + spare) / (self.heat[section] + self.calm * self.warmth)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def favourite(self, section: i64) -> i64:
        """The best candidate over a section. Touching a wall is good, and levelling it better."""
        best: i64 = NONE
        most: cython.double = -1e300
        k: i64
        for k in range(self.valley.count):
            piece: i64 = self.valley.candidates[k]
            if self.sky.first[piece] <= section < self.sky.stop[piece]:
                top: i64 = self.valley.level + self.sky.height[piece]
                fit: i64 = 0
                if self.sky.first[piece] == self.valley.first:
                    fit += 6 if top == self.valley.left_wall else 2
                if self.sky.stop[piece] == self.valley.stop:
                    fit += 6 if top == self.valley.right_wall else 2
                if self.appeal[piece] + fit > most:
                    best, most = piece, self.appeal[piece] + fit
        return best

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def waste(self, first: i64, stop: i64, level: i64, target: i64) -> cython.bint:
        self.record(RAISE, NONE, first, stop)
        return self.sky.raise_floors(first, stop, level, target)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def record(self, move: i64, piece: i64, first: i64, stop: i64) -> cython.void:
        """Note a move that changes sections [first, stop), with the reason that forced it."""
        self.moves.push(self.scope_first, self.scope_stop)
        self.moves.push(self.sky.trail.length, self.sky.barred[piece] if move == BAR else 0)
        self.moves.push(move, piece)
        self.moves.push(self.reason_first, self.reason_stop)
        self.moves.push(first, stop)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def retract(self) -> i64:
        """Undo the last move. If it is a choice that the reason depends on, return its piece.

        A forced move that the reason depends on adds its own reason.
        """
        stop: i64 = self.moves.pop()
        relevant: cython.bint = self.moves.pop() < self.reason_stop and self.reason_first < stop
        reason_stop: i64 = self.moves.pop()
        reason_first: i64 = self.moves.pop()
        piece: i64 = self.moves.pop()
        move: i64 = self.moves.pop()
        barred: i64 = self.moves.pop()
        self.sky.lower(self.moves.pop())
        self.scope_stop = self.moves.pop()
        self.scope_first = self.moves.pop()
        self.banked = min(self.banked, self.moves.length)
        if move == PLACE:
            self.sky.set_offset(piece, NONE)
            return piece if relevant else NONE
        if move == BAR:
            self.sky.bar(piece, barred)
        if relevant:
            self.reason_first = min(self.reason_first, reason_first)
            self.reason_stop = max(self.reason_stop, reason_stop)
        return NONE

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def backjump(self) -> cython.void:
        """Go back to the last choice that had a part in the failure, and take its other branch."""
        piece: i64 = NONE
        section: i64
        while piece == NONE:
            if self.moves.length == 0:
                self.refuted = True
                return
            piece = self.retract()
        self.record(BAR, piece, self.sky.block_first[piece], self.sky.block_stop[piece])
        self.sky.bar(piece, self.sky.floor[self.sky.first[piece]])

        self.warmth *= WARMING
        if self.warmth > 1e50:
            for section in range(self.sections):
                self.heat[section] /= self.warmth
            self.warmth = 1
        self.failures_left -= 1
        if self.failures_left == 0:
            self.restart()

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def unwind(self, length: i64) -> cython.void:
        while self.moves.length > length:
            self.retract()
        self.banked = length
        self.scope_first, self.scope_stop = 0, self.sections

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def restart(self) -> cython.void:
        """Begin a new run with a new taste. Every other one keeps the parts that are finished."""
        self.unwind(self.banked if self.restarts & 1 else 0)
        self.restarts += 1
        self.failures_left = FAILURES_PER_RUN * luby(self.restarts)
        self.calm = 0.1 + 15 * self.uniform() * self.uniform()
        self.thrift = 20 * self.uniform() / (self.sky.capacity + 1)
        bulk: cython.double = 0.7 * self.uniform()
        urgency: cython.double = 0.15 * self.uniform() / self.warmth
        piece: i64
        section: i64
        for piece in range(len(self.appeal)):
            appeal: cython.double = self.length_rank[piece] + bulk * self.size_rank[piece]
            for section in range(self.sky.first[piece], self.sky.stop[piece]):
                appeal += urgency * self.heat[section]
            self.appeal[piece] = appeal + 0.6 * self.uniform()
            self.sky.work += 10 + self.sky.stop[piece] - self.sky.first[piece]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def uniform(self) -> cython.double:
        self.random = self.random * 48271 % 2147483647
        return self.random / 2147483647.0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def luby(index: i64) -> i64:
    """1, 1, 2, 1, 1, 2, 4, ...: run lengths that are never far from the best fixed one."""
    length: i64 = 1
    while index != 2 * length - 1:
        if index > 2 * length - 1:
            length *= 2
        else:
            index, length = index - length + 1, 1
    return length
