import math

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import heap
from heap import BestFitHeap, Buffer
from tests.heap.oracles import allowed, cells

TOP = 300  # above anything that the model places


@st.composite
def buffer_fields(draw):
    start, size = draw(st.integers(0, 6)), draw(st.integers(0, 6))
    end = start + draw(st.integers(0, 4))
    times = sorted(draw(st.lists(st.integers(start, end), min_size=2, max_size=2)))
    window = sorted(draw(st.lists(st.integers(0, size), min_size=2, max_size=2)))
    alignment = draw(st.sampled_from([1, 1, 2, 3]))
    return {
        "start": start,
        "end": end,
        "size": size,
        "alignment": alignment,
        "offset": draw(st.sampled_from([None] * 6 + [0, 2 * alignment])),
        "hint": draw(st.sampled_from([None, None, 4, 9])),
        "colocation": draw(st.sampled_from([None] * 4 + [0, "x"])),
        "gaps": draw(st.sampled_from([[], [], [times], [times + window]])),
    }


groups = st.lists(buffer_fields(), min_size=1, max_size=2)


class AgainstANaiveModel(RuleBasedStateMachine):
    """The model keeps a list of buffers, and tries every offset against every byte."""

    @initialize(capacity=st.none() | st.integers(0, 30), alignment=st.sampled_from([1, 1, 4]))
    def begin(self, capacity, alignment):
        self.heap = BestFitHeap(capacity=capacity, alignment=alignment)
        self.placed = {}
        self.made = 0

    def named(self, group):
        self.made += 1
        return [Buffer(f"{self.made}.{k}", **fields) for k, fields in enumerate(group)]

    def fellows(self, group):
        labels = {buffer.colocation for buffer in group} - {None}
        return {buffer for buffer in self.placed if buffer.colocation in labels}

    def free_offsets(self, group):
        others = self.placed.keys() - self.fellows(group)
        taken = set().union(*(cells(other, self.placed[other]) for other in others))
        held = set().union(*(cells(buffer, 0) for buffer in group))
        barred = {at - byte for step, byte in held for when, at in taken if when == step}
        return set(range(TOP)) - barred

    def legal(self, group, offset, free):
        limit = TOP if self.heap.capacity is None else self.heap.capacity
        return (
            offset in free
            and offset % self.heap.alignment == 0
            and all(allowed(buffer, offset) and offset + buffer.size <= limit for buffer in group)
            and all(self.placed[fellow] == offset for fellow in self.fellows(group))
        )

    def expected(self, group, preferred):
        free = self.free_offsets(group)
        for wish in (preferred, *(buffer.hint for buffer in group)):
            if self.legal(group, wish, free):
                return wish

        def spare(offset):
            return next((at - offset for at in range(offset, TOP) if at not in free), math.inf)

        legal = [offset for offset in sorted(free) if self.legal(group, offset, free)]
        bottoms = [
            b
            for a, b in zip([None, *legal], legal, strict=False)
            if a is None or not free.issuperset(range(a, b))
        ]
        return min(bottoms, key=spare, default=None)

    @rule(group=groups, preferred=st.none() | st.integers(0, 12))
    def find_and_commit(self, group, preferred):
        group = self.named(group)
        offset = self.heap.find(group, preferred=preferred)
        assert offset == self.expected(group, preferred)
        if offset is None:
            with pytest.raises(heap.NoFitError):
                self.heap.commit(group)
        else:
            self.heap.commit(group, offset)
            self.placed |= dict.fromkeys(group, offset)

    @rule(group=groups, offset=st.integers(-1, 12))
    def commit_anywhere(self, group, offset):
        group = self.named(group)
        if self.legal(group, offset, self.free_offsets(group)):
            self.heap.commit(group, offset)
            self.placed |= dict.fromkeys(group, offset)
        else:
            with pytest.raises(heap.PackingError):
                self.heap.commit(group, offset)

    @precondition(lambda self: self.placed)
    @rule(data=st.data())
    def release(self, data):
        buffer = data.draw(st.sampled_from(list(self.placed)))
        self.heap.release(buffer)
        del self.placed[buffer]

    @invariant()
    def both_agree(self):
        assert self.heap.offsets == {buffer.name: at for buffer, at in self.placed.items()}
        assert self.heap.height == max((at + b.size for b, at in self.placed.items()), default=0)


TestAgainstANaiveModel = AgainstANaiveModel.TestCase
TestAgainstANaiveModel.settings = settings(stateful_step_count=15)


def test_a_search_looks_at_few_of_the_buffers():
    allocator = BestFitHeap()
    for step in range(4000):
        allocator.commit(Buffer(str(step), step, step + 3, 8))
    assert allocator.height == 24
    assert allocator._tree.visited < 4000 * 60


def test_names_are_distinct_and_known():
    allocator = BestFitHeap()
    allocator.commit(Buffer("a", 0, 1, 1))
    with pytest.raises(heap.InputError, match="already has a buffer named 'a'"):
        allocator.commit(Buffer("a", 5, 6, 1))
    with pytest.raises(heap.InputError, match="no committed buffer named 'b'"):
        allocator.release("b")


def test_walking_a_schedule():
    allocator = BestFitHeap(alignment=4)
    allocator.allocate("a", 100)
    allocator.allocate("b", 78)
    allocator.free("a")
    allocator.allocate("c", 60)
    allocator.share("d", "b")
    allocator.free("b")
    packing = allocator.finish()
    assert packing.problem.names == ("a", "b", "c", "d")
    assert (packing.offsets.tolist(), packing.height) == ([0, 100, 0, 100], 178)
    assert allocator.finish("search", capacity=170).status == "infeasible"


@pytest.mark.parametrize(
    ("event", "message"),
    [
        (lambda h: h.allocate("a", 1), "already allocated"),
        (lambda h: h.free("a"), "already freed"),
        (lambda h: h.free("z"), "never allocated"),
        (lambda h: h.share("b", "z"), "never allocated"),
        (lambda h: h.allocate("b", -1), "size must be at least 0"),
    ],
)
def test_events_out_of_order_are_refused(event, message):
    allocator = BestFitHeap()
    allocator.allocate("a", 1)
    allocator.free("a")
    with pytest.raises(heap.InputError, match=message):
        event(allocator)
