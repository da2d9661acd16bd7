import json
from dataclasses import replace

import pytest

import msa

MiB = 1 << 20
Z = 4096 / MiB


def test_the_figures(plan):
    figures = json.loads(json.dumps(msa.summarize(plan).to_dict()))
    assert figures["seconds"] == pytest.approx((3 + 1.5 + 0.5 + 3 + 3 + Z) * 1e-6)
    assert figures["baseline_seconds"] == pytest.approx((7 + 1.5 + 8 + 9 + 3 + Z) * 1e-6)
    assert 0 < figures["lower_bound_seconds"] < figures["seconds"]
    assert figures["stall_seconds"] == pytest.approx(0.5e-6)
    assert figures["default_traffic_bytes"] == 11 * MiB + 4096
    assert (figures["prefetches"], figures["evictions"]) == (1, 0)
    assert figures["alternate_peak_bytes"] == 6 * MiB
    assert figures["default_overflow_bytes"] == 2 * MiB
    assert figures["kept_out"][-1] == {"reason": "no gain", "values": 2, "bytes": 4096}
    assert figures["xla_seconds"] is None
    assert "model" in figures["clock"]


def test_the_text_has_every_warning(plan):
    b = msa.ProgramBuilder()
    program = b.build(outputs=b.loop("l", trips=5, carry=[b.step("x", size=4)], body=lambda x: [x]))
    guessed = tuple(replace(loop, trips_guessed=True) for loop in program.regions)
    program = replace(program, regions=guessed, notes=("The order of steps is ours.",))
    text = str(msa.summarize(msa.Placement(program, plan.target)))
    assert "The trip count is a guess for l (5)." in text
    assert "The order of steps is ours." in text
    assert "Default memory overflows by 2 MiB." in str(msa.summarize(plan))


def test_xlas_time_stands_beside_ours_with_its_caveat(plan):
    summary = msa.summarize(plan, xla=msa.Placement(plan.program, plan.target))
    assert summary.xla_seconds == summary.baseline_seconds
    assert "XLA's plan        28.5 µs (this plan is 2.59x as fast)" in str(summary)
    assert "a cost model of its own" in str(summary)


def test_a_placement_has_no_heights(plan):
    assert msa.summarize(plan.placement).alternate_peak_bytes is None
    with pytest.raises(msa.InputError, match="not Program"):
        msa.summarize(plan.program)
