import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest
from matplotlib.figure import Figure

import heap
from heap import Buffer, Problem
from heap.drawing.boxes import Boxes, Labels
from heap.drawing.canvas import save_figure
from tests.places import ROOT

pytestmark = pytest.mark.filterwarnings("error")


def packed(*buffers, **options):
    return heap.pack(Problem(buffers), **options)


def drawn(packing, **options):
    figure = heap.plot(packing, **options)
    figure.draw_without_rendering()
    return figure.axes[0]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def names_shown(ax):
    [labels] = ax.findobj(Labels)
    return {labels.names[index] for index in labels.shown}


def test_each_buffer_is_drawn_where_it_lies_and_gaps_are_cut_out():
    gapped = Buffer("b", 0, 6, 8, offset=4, gaps=[(1, 2), (3, 4, 2, 5)])
    ax = drawn(packed(Buffer("a", 0, 3, 4), gapped, Buffer("nothing", 2, 2, 9)))
    [boxes] = ax.findobj(Boxes)
    assert boxes.extents.tolist() == [
        [0, 3, 0, 4],
        [0, 1, 4, 12],
        [2, 3, 4, 12],
        [3, 4, 6, 9],
        [4, 6, 4, 12],
    ]
    assert legend(ax) == ["live at the peak, step 0", "fixed", "lower bound, 12 B"]


def test_occupancy_counts_colocated_buffers_once_and_shows_holes():
    twins = [Buffer(name, 0, 2, 4, colocation="x", offset=0) for name in "ab"]
    ax = drawn(packed(*twins, Buffer("high", 1, 3, 2, offset=10)), view="occupancy")
    top, live = (area.get_paths()[0] for area in ax.collections)
    for step, in_use, highest in [(0.5, 4, 4), (1.5, 6, 12), (2.5, 2, 12)]:
        for area, height in ((live, in_use), (top, highest)):
            assert area.contains_point((step, height - 0.1))
            assert not area.contains_point((step, height + 0.1))


def test_without_a_fit_there_are_no_offsets_but_occupancy_shows_why():
    packing = packed(Buffer("a", 0, 2, 8), Buffer("b", 1, 3, 8), capacity=10)
    with pytest.raises(heap.NoFitError):
        heap.plot(packing)
    ax = drawn(packing, view="occupancy")
    assert legend(ax) == ["needed", "lower bound, 16 B", "capacity, 10 B"]


@pytest.mark.parametrize("view", ["offsets", "occupancy"])
def test_an_empty_packing_says_so(view):
    assert [text.get_text() for text in drawn(packed(), view=view).texts] == ["nothing to place"]


@pytest.mark.parametrize(
    ("size", "tick"), [(1, "1 B"), (96, "64 B"), (96 << 30, "64 GiB"), (3 << 58, "512 PiB")]
)
def test_ticks_are_in_human_units(size, tick):
    ticks = [text.get_text() for text in drawn(packed(Buffer("a", 0, 1, size))).get_yticklabels()]
    assert tick in ticks
    assert len(ticks) <= 9


def test_ticks_stay_exact_in_a_deep_zoom():
    ax = drawn(packed(Buffer("a", 0, 1, 1 << 31)))
    ax.set_ylim(1 << 30, (1 << 30) + 4096)
    assert [text.get_text() for text in ax.get_yticklabels()][:2] == [
        "1,048,576 KiB",
        "1,048,576.5 KiB",
    ]


def test_labels_lie_inside_their_boxes_and_apart():
    random = np.random.default_rng(0)
    start = random.integers(0, 40, 120)
    problem = Problem.from_arrays(
        start=start,
        end=start + random.integers(1, 20, 120),
        size=random.integers(1, 99, 120),
        colocation=np.arange(120) // 2,
        names=[f"buffer{index}" for index in range(120)],
    )
    [labels] = drawn(heap.pack(problem)).findobj(Labels)
    low, high = labels.boxes.on_screen()
    assert 10 < len(labels.shown) < 120
    assert all(
        (low[i] <= at.min).all() and (at.max <= high[i]).all() for i, at in labels.shown.items()
    )
    assert not any(a.overlaps(b) for a, b in combinations(labels.shown.values(), 2))


def test_zooming_in_brings_out_more_labels():
    ax = drawn(packed(Buffer("long", 0, 9000, 8), Buffer("brief", 0, 1, 8)))
    assert names_shown(ax) == {"long"}
    ax.set_xlim(0, 4)
    ax.figure.draw_without_rendering()
    assert names_shown(ax) == {"long", "brief"}


def test_names_stay_text():
    names = {r"$\frac{$", "a\nb\x1b[31m", "\udc80"}
    ax = drawn(packed(*(Buffer(name, 0, 1, 8) for name in sorted(names))))
    assert names_shown(ax) == names


def test_draws_in_the_callers_axes_and_keeps_the_legend_within_their_width():
    figure = Figure(figsize=(8, 3))
    _, ax = figure.subfigures(1, 1).subplots(1, 2)
    assert heap.plot(packed(Buffer("a", 0, 9, 8), capacity=9), ax=ax, window=(2, 5)) is figure
    figure.draw_without_rendering()
    assert ax.get_xlim() == (2, 5)
    key, title = (each.get_window_extent() for each in (ax.get_legend(), ax._left_title))
    assert key.width <= ax.bbox.width
    assert not key.overlaps(title)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"view": "pie"}, "unknown view 'pie'"),
        ({"window": (3, 1)}, "the smaller first"),
        ({"window": (0, float("nan"))}, "two numbers"),
        ({"window": "ab"}, "two numbers"),
        ({"window": 4}, "two numbers"),
        ({"window": (50, 60)}, "runs from 0 to 9"),
        ({"ax": [None]}, "one matplotlib Axes"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(heap.InputError, match=message):
        heap.plot(packed(Buffer("a", 0, 9, 8)), **options)


def test_a_problem_must_be_packed_first():
    with pytest.raises(heap.InputError, match="not Problem"):
        heap.plot(Problem())


def test_the_suffix_picks_the_format(tmp_path):
    figure = heap.plot(packed(Buffer("a", 0, 9, 8)))
    save_figure(figure, tmp_path / "a.SVG")
    with pytest.raises(heap.InputError, match=r"must end in \.png"):
        save_figure(figure, tmp_path / "a.txt")
    [written] = tmp_path.iterdir()
    assert b"<svg" in written.read_bytes()


def test_importing_loads_nothing_heavy_and_drawing_does_not_load_pyplot():
    script = """
import sys, heap, msa
assert not {"matplotlib", "plotly", "jax", "hypothesis"} & set(sys.modules)
assert heap.plot(heap.pack(heap.Problem()))._repr_png_().startswith(b"\\x89PNG")
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
