"""Random problems, and slow but obvious answers to hold the real code against."""

import itertools
import random

import heap

FEATURES = ("alignment", "pins", "hints", "colocation", "gaps", "windows")


def random_problem(seed, count, *, steps=8, largest=5, features=None):
    """Each feature is on in some problems. Sizes and lifetimes are now and then zero."""
    draw = random.Random(seed)
    if features is None:
        features = [feature for feature in FEATURES if draw.random() < 0.4]
    common_alignment = draw.choice([1, 1, 2, 4]) if features else 1

    def sometimes(feature, chance):
        return feature in features and draw.random() < chance

    buffers = []
    for index in range(count):
        start = draw.randrange(steps)
        end = start + draw.randint(draw.random() > 0.05, max(1, steps // draw.choice([1, 2, 5])))
        size = draw.randint(draw.random() > 0.05, largest)
        alignment = draw.randint(1, 4) if "alignment" in features else common_alignment
        gaps = []
        if sometimes("gaps", 0.4) or sometimes("windows", 0.4):
            window = sorted(draw.choices(range(size + 1), k=2)) if "windows" in features else ()
            gaps = [(*sorted(draw.choices(range(start, end + 1), k=2)), *window)]
        buffers.append(
            heap.Buffer(
                f"b{index}",
                start,
                end,
                size,
                alignment=alignment,
                offset=alignment * draw.randrange(largest)
                if sometimes("pins", 1 / count)
                else None,
                hint=draw.randrange(2 * largest) if sometimes("hints", 0.5) else None,
                colocation=draw.randint(0, count // 3) if sometimes("colocation", 0.5) else None,
                gaps=gaps,
            )
        )
    return heap.Problem(buffers)


def tiling(seed, count, height=4096, steps=4096):
    """A full rectangle, cut straight through or into pinwheels. Its least height is `height`."""
    draw = random.Random(seed)
    tiles = [(0, steps, height)]
    while len(tiles) < count:
        tiles.sort(key=lambda tile: (tile[1] - tile[0]) * tile[2] * draw.random())
        start, end, size = tiles.pop()
        if end - start < 3 or size < 3:
            tiles.append((start, end, size))
            continue
        left, right = sorted(draw.sample(range(start + 1, end), 2))
        low, high = sorted(draw.sample(range(1, size), 2))
        pinwheel = [
            (start, right, low),
            (right, end, high),
            (left, end, size - high),
            (start, left, size - low),
            (left, right, high - low),
        ]
        across = [(start, left, size), (left, end, size)]
        along = [(start, end, low), (start, end, size - low)]
        tiles += draw.choice([pinwheel, across, along])
    draw.shuffle(tiles)
    return heap.Problem(heap.Buffer(f"t{index}", *tile) for index, tile in enumerate(tiles))


def cells(buffer, offset):
    """Every (step, address) that a buffer holds."""
    held = set()
    for step in range(buffer.start, buffer.end):
        windows = [(gap.low, gap.high) for gap in buffer.gaps if gap.start <= step < gap.end]
        low, high = windows[0] if windows else (0, buffer.size)
        held |= {(step, offset + byte) for byte in range(low, high)}
    return held


def allowed(buffer, offset):
    return offset >= 0 and offset % buffer.alignment == 0 and buffer.offset in (None, offset)


def is_valid(problem, offsets):
    placed = list(zip(problem, offsets, strict=True))
    for (a, at), (b, bt) in itertools.combinations(placed, 2):
        together = a.colocation is not None and a.colocation == b.colocation
        if at != bt if together else cells(a, at) & cells(b, bt):
            return False
    return all(allowed(*each) for each in placed)


def can_fit(buffers, capacity):
    """Try every offset for every group, with the cells that it holds as the bits of an integer."""
    groups = {}
    for index, buffer in enumerate(buffers):
        label = -1 - index if buffer.colocation is None else buffer.colocation
        groups.setdefault(label, []).append(buffer)
    choices = []
    for group in groups.values():
        held = set().union(*(cells(buffer, 0) for buffer in group))
        bits = sum(1 << (step * capacity + byte) for step, byte in held)
        offsets = range(capacity - max(buffer.size for buffer in group) + 1)
        choices.append({bits << at for at in offsets if all(allowed(b, at) for b in group)})

    def solve(choices):
        if not choices:
            return True
        first, *rest = sorted(choices, key=len)
        return any(solve([[x for x in each if not x & bits] for each in rest]) for bits in first)

    return solve(choices)


def fit_in_order(problem, order, *, tightest):
    """First fit, or XLA's best fit, of plain buffers, comparing every pair."""
    buffers, offsets = list(problem), {}
    for index in order:
        new = buffers[index]
        taken = sorted(
            (offset, offset + buffers[other].size)
            for other, offset in offsets.items()
            if buffers[other].start < new.end and new.start < buffers[other].end
        )
        gaps, bottom = [], 0
        for low, high in [*taken, (float("inf"), 0)]:
            if low - bottom >= new.size:
                gaps.append((low - bottom if tightest else 0, bottom))
            bottom = max(bottom, high)
        offsets[index] = min(gaps)[1]
    return [offsets[index] for index in range(len(buffers))]
