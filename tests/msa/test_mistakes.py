"""What callers get wrong is refused, and never timed or drawn as if it meant something."""

import sys
from dataclasses import replace

import numpy as np
import pytest

import msa
import msa.strategies
import msa.testing
from msa import Allocation, Copy

b = msa.ProgramBuilder()
X = b.parameter("x", size=8)
PROGRAM = b.build(outputs=[b.step("y", reads=[X], size=8)])
TARGET = msa.Target(alternate_bytes=16, default_bandwidth=1e9)
PLACEMENT = msa.Placement(PROGRAM, TARGET)
PLAN = msa.allocate(PLACEMENT)

FOR_EITHER = [
    msa.simulate,
    msa.summarize,
    msa.layout_copies,
    msa.profile,
    msa.plot,
    msa.report,
    lambda plan: msa.diff(PLAN, plan),
]


@pytest.mark.parametrize("use", [*FOR_EITHER, msa.peak, lambda plan: msa.explain(plan, "x")])
@pytest.mark.parametrize(
    "mistake",
    [
        {"allocations": [Allocation("x", "vmem", 0, 8, 0, 2)]},
        {"allocations": [Allocation("x", "default", None, 8, 0, 2)]},
        {"copies": [Copy("x", "fetch", 0, 0)]},
    ],
)
def test_a_malformed_plan(use, mistake):
    with pytest.raises(msa.InputError, match=r"malformed Plan: .*'x'"):
        use(replace(PLAN, **mistake))


@pytest.mark.parametrize("use", FOR_EITHER)
@pytest.mark.parametrize(
    "mistake",
    [
        {"alternate": {"x"}},
        {"alternate": {("x", 0)}},
        {"alternate": {(0, X)}},
        {"copies": [("x", "prefetch", 0, 0)]},
    ],
)
def test_a_malformed_placement(use, mistake):
    with pytest.raises(msa.InputError, match=r"malformed Placement: .*'x'"):
        use(replace(PLACEMENT, **mistake))


def test_a_placement_keeps_what_generators_gave_it():
    sites, copies = [(0, "x")], [Copy("x", "prefetch", 0, 0)]
    placement = msa.Placement(PROGRAM, TARGET, iter(sites), iter(copies))
    assert (placement.alternate, placement.copies) == (frozenset(sites), tuple(copies))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: msa.Placement(TARGET, PROGRAM), "a Program and then a Target"),
        (lambda: replace(PLACEMENT, alternate=[[0, "x"]]), "alternate must be a set"),
        (lambda: replace(PLACEMENT, copies=None), "copies must be a list"),
        (lambda: replace(PLAN, reasons=["x"]), "reasons must be a dict"),
        (lambda: replace(PLAN, copies=[Copy(X, "prefetch", 0, 0)]), "name, such as 'x'"),
        (lambda: PROGRAM.live_range(X), "name, such as 'x'"),
        (lambda: PROGRAM.live_range("z"), "no value named 'z'"),
        (lambda: msa.assign(PROGRAM, TARGET, rules=None), "rules must be a list"),
        (lambda: msa.Target.preset(["tpu-v5e"]), "unknown target"),
        (lambda: msa.replay(PLAN, inputs=np.ones(2)), "inputs must be a dict"),
        (lambda: msa.profile(PLAN, profilers=1), "profilers must be a list"),
        (lambda: msa.testing.check_planner(msa.assign, [PROGRAM]), "a Hypothesis strategy"),
        (lambda: msa.testing.check_planner(msa.assign, msa.strategies.targets()), "drew a Target"),
        (lambda: msa.Shape.parse((8, 128)), "a shape is text"),
        (lambda: msa.parse_hlo("dump/module.hlo"), "use read_hlo"),
        (lambda: msa.parse_hlo("id,lower,upper,size\na,0,1,8"), "is a CSV file"),
    ],
)
def test_a_wrong_argument(call, message):
    with pytest.raises(msa.InputError, match=message):
        call()


@pytest.mark.parametrize("run", [msa.replay, msa.profile])
def test_json_with_times_says_that_they_are_a_models(run):
    assert run(PLAN).to_dict()["clock"] == msa.summarize(PLAN).to_dict()["clock"]


def test_from_jax_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(msa.InputError, match=r"pip install .*\[jax\]"):
        msa.from_jax(len)


@pytest.mark.parametrize("kind", ["loop", "branch"])
def test_a_body_that_failed_leaves_no_stray_steps_in_a_program(kind):
    b = msa.ProgramBuilder()
    x = b.parameter("x", size=8)
    with pytest.raises(msa.InputError, match="must be a list, not float"):
        if kind == "loop":
            b.loop("r", trips=2, carry=[x], body=lambda current: 0.0)
        else:
            b.branch("r", x, branches=[lambda: b.step("stray", size=8), lambda: 0.0])
    with pytest.raises(msa.InputError, match=r"r is unfinished.*new ProgramBuilder"):
        b.build(outputs=[x])


def test_values_that_together_could_overflow_a_heap():
    b = msa.ProgramBuilder()
    with pytest.raises(msa.InputError, match=r"more than 2\^60 bytes"):
        b.build(outputs=[b.step(f"s{i}", size=1 << 56) for i in range(17)])
