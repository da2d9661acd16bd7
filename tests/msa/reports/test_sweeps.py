import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import msa
from msa.reports import sweeps

MiB = 1 << 20


@pytest.fixture
def sweep(plan):
    with ThreadPoolExecutor(1) as threads:
        yield lambda program=plan.program, **options: msa.sweep(
            program, plan.target, **{"executor": threads, "effort": 0.05} | options
        )


def test_the_default_sizes_and_the_smallest_that_suffices(sweep, plan):
    (curve,) = sweep().curves
    assert [point.alternate_bytes // MiB for point in curve.points] == [1, 2, 4, 8, 16, 32]
    assert curve.sufficient_bytes == 16 * MiB
    assert all(p.lower_bound_seconds <= p.seconds <= p.baseline_seconds for p in curve.points)
    assert curve.points[3].seconds == msa.simulate(msa.assign(plan.program, plan.target)).seconds


def test_one_curve_for_each_bandwidth_and_strategy(sweep):
    result = sweep(
        alternate_bytes=["8MiB", MiB, 8 * MiB],
        default_bandwidth=[1e9, 2e9],
        strategy=["best-fit", "search"],
    )
    assert [curve[:2] for curve in result.curves] == [
        (1e9, "best-fit"),
        (1e9, "search"),
        (2e9, "best-fit"),
        (2e9, "search"),
    ]
    assert [row["alternate_bytes"] for row in result.records()] == [MiB, 8 * MiB] * 4


def test_more_room_never_shows_as_slower(sweep, monkeypatch):
    def lazy_when_roomy(program, target, **options):
        size = target.alternate_bytes
        return msa.assign(program, replace(target, alternate_bytes=size * (size < 9 * MiB)))

    monkeypatch.setattr(sweeps, "assign", lazy_when_roomy)
    small, large = sweep(alternate_bytes=[8 * MiB, 16 * MiB]).points
    assert large.seconds == small.seconds
    assert (large.alternate_bytes, large.planned_for_bytes) == (16 * MiB, 8 * MiB)


def test_a_size_that_does_not_fit_is_a_row(sweep):
    b = msa.ProgramBuilder()
    result = sweep(b.build(outputs=[b.step("y", size=4, scratch=100)]), alternate_bytes=[50, 200])
    assert [point.seconds is None for point in result.points] == [True, False]
    assert result.curves[0].sufficient_bytes == 200
    assert "no fit" in str(result)


def test_the_default_pool_agrees_and_takes_rules_that_do_not_pickle(sweep):
    options = {"alternate_bytes": [4 * MiB, 8 * MiB], "rules": {"all": lambda value: True}}
    result = sweep(executor=None, **options)
    assert result == sweep(**options)
    assert all(point.seconds == point.baseline_seconds for point in result.points)


def test_a_script_that_uses_jax_is_not_forked(sweep, monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "__file__", "script.py", raising=False)
    monkeypatch.setitem(sys.modules, "jax", sys.modules.get("jax"))
    monkeypatch.setattr(os, "fork", lambda: pytest.fail("forked"))
    assert sweep(executor=None) == sweep()


def test_it_runs_on_dask(sweep, monkeypatch):
    distributed = pytest.importorskip("distributed")
    # To learn its own address, Dask would point a socket at a public host.
    monkeypatch.setattr(distributed.utils, "_get_ip", lambda *_, **__: "127.0.0.1")
    monkeypatch.setattr(socket.socket, "connect", lambda _, to: pytest.fail(f"connects to {to}"))
    local = {"processes": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(n_workers=1, **local) as client:
        assert sweep(executor=client.get_executor()) == sweep()


def test_the_progress_bar_goes_to_a_terminal_only(sweep, capsys, monkeypatch):
    sweep(strategy="best-fit")
    assert capsys.readouterr() == ("", "")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    sweep(strategy="best-fit")
    assert "Planning" in capsys.readouterr().err
    sweep(strategy="best-fit", progress=False)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"alternate_bytes": []}, "at least one"),
        ({"alternate_bytes": [[1]]}, "a flat list"),
        ({"alternate_bytes": ["big"]}, "not a size"),
        ({"alternate_bytes": [-1]}, "whole number"),
        ({"default_bandwidth": [0]}, "positive"),
        ({"strategy": "best"}, "unknown strategy"),
        ({"effort": -1}, "effort must be"),
        ({"executor": 4}, "Executor"),
    ],
)
def test_bad_settings(sweep, options, complaint):
    with pytest.raises(msa.InputError, match=complaint):
        sweep(**options)
