import json
import re
import sys
from dataclasses import replace
from html import unescape

import pytest

import msa
from msa.viz.hover import describe

pytest.importorskip("plotly")

NAMES = ("</script><img src=x onerror=alert(1)>", "<b>$h$ &amp; %{x}</b>", "<!--<script>")


@pytest.fixture(scope="module")
def awkward_plan(make_plan):
    plan = make_plan(names=NAMES, source=("<i>model</i>.py", 7))
    return replace(plan, program=replace(plan.program, name="</title><u>$figure"))


def saved(plan, folder):
    msa.report(plan).save(path := folder / "report.html")
    return path


def test_hovering_tells_the_shape_the_source_and_the_reason(plan):
    told = {(each.value, each.space): describe(plan, each)[1] for each in plan.allocations}
    assert told["h", "alternate"] == [
        "u8[1024]{0}",
        "1 KiB at offset 5 KiB, steps [0, 2)",
        "model.py:7",
        "written here; evicted from step 1",
    ]
    assert told["w", "alternate"][0].startswith("2 KiB slice of 4 KiB")
    assert told["w", "alternate"][-1] == "prefetched over steps [0, 1)"
    assert told["y", "default"][-1] == "written here; never on chip: no gain"


def test_the_copies_table_starts_with_the_longest_stall(plan):
    rows = [(row["kind"], row["stall_seconds"]) for row in msa.report(plan).records()]
    assert rows == [("prefetch", 1), ("prefetch", 0), ("eviction", 0)]


def test_plotly_accepts_the_figure_which_has_every_allocation(plan, loop_plan):
    for each in (plan, loop_plan):
        traces = msa.report(each).figure.data
        names = [name for trace in traces for name in trace.customdata or ()]
        assert sorted(names) == sorted(a.value for a in each.allocations if a.size)


def test_no_name_becomes_markup(awkward_plan, tmp_path):
    page = saved(awkward_plan, tmp_path).read_text(encoding="utf-8")
    assert not any(name in page for name in (*NAMES, "<i>model", "</title><u>"))
    figure = json.loads(re.search(r"const figure = (.*);", page)[1])
    assert {name for trace in figure["data"] for name in trace.get("customdata", ())} == set(NAMES)


def test_a_notebook_shows_the_same_page_in_a_frame(empty_plan, tmp_path):
    page = msa.report(empty_plan)
    framed = re.fullmatch(r'<iframe [^>]* srcdoc="([^"]*)"></iframe>', page._repr_html_())[1]
    assert unescape(framed) == saved(empty_plan, tmp_path).read_text(encoding="utf-8")
    assert len(repr(page)) < 80


def test_errors_say_what_to_do(plan, tmp_path, monkeypatch):
    with pytest.raises(msa.InputError, match="there is no folder"):
        saved(plan, tmp_path / "missing")
    with pytest.raises(msa.InputError, match="not Program"):
        msa.report(plan.program)
    monkeypatch.setitem(sys.modules, "plotly.offline", None)
    with pytest.raises(ImportError, match=re.escape('pip install ".[plotly]"')):
        msa.report(plan)


def test_in_chromium_it_hovers_zooms_and_finds_with_no_error_or_request(awkward_plan, tmp_path):
    pytest.importorskip("playwright")
    from benchmarks.browser import CHROMIUM, Reader, chromium

    if CHROMIUM is None:
        pytest.skip("needs chromium on PATH")
    with chromium() as browser:
        reader = Reader(browser, saved(awkward_plan, tmp_path))
        page = reader.page
        assert page.title() == "</title><u>$figure on custom"
        assert set(page.locator(".bartext").all_text_contents()) == set(NAMES)
        assert reader.hover()[0] == NAMES[0]

        reader.zoom(0.25, 0.75)
        assert reader.x_range() == pytest.approx([2, 6], abs=0.1)
        reader.press("by step")
        assert reader.x_range() == [0, len(awkward_plan.program.steps)]

        page.locator("td.value", has_text=NAMES[1]).first.click()
        assert page.input_value("#find") == NAMES[1]
        assert page.text_content("#found") == "2 found"
        assert (reader.errors, reader.requests) == ([], [])
