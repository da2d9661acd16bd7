"""Hypothesis strategies for programs and targets, to test a planner with.

    @given(msa.strategies.programs(), msa.strategies.targets())
    def test_my_planner(program, target):
        msa.verify(my_planner(program, target))

Everything drawn is valid, and a failing program is printed as `ProgramBuilder` calls.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

try:
    from hypothesis import note
    from hypothesis import strategies as st
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'msa.strategies needs Hypothesis: run pip install ".[hypothesis]" in the msa-sim checkout'
    ) from error

from msa.model.arguments import whole
from msa.model.errors import InputError
from msa.model.parts import ALTERNATE, DEFAULT, Space
from msa.model.program import Program
from msa.model.target import Target
from msa.strategies.recipes import Action, Block, Cook, Read

__all__ = ["programs", "targets"]

KiB = 1024

# Few sizes, most of them multiples of each other, so that aliases and exact fits are common.
_SIZES = (KiB, KiB, KiB, 2 * KiB, 2 * KiB, 4 * KiB, 3 * KiB, 8 * KiB, 1000, 4, 0)
# At the targets' usual bandwidth, copying 1 KiB takes a microsecond.
_SECONDS = (0, 0, 1e-6, 4e-6, 2e-5)
_BANDWIDTHS = (1.024e9, 2.56e8, 8.192e9)
_THIRD_SPACE = 2
_MAX_NESTING = 2

_back = st.integers(0, 7)


def programs(
    *,
    min_steps: int = 1,
    max_steps: int = 16,
    aliases: bool = True,
    pins: bool = True,
    tuples: bool = True,
    send_recv: bool = True,
    loops: bool = True,
    branches: bool = True,
    collectives: bool = True,
    alternate_pins: bool = False,
) -> st.SearchStrategy[Program]:
    """Programs with values of up to 8 KiB. They shrink towards one step that writes 1 KiB.

    Args:
        min_steps, max_steps: How many operations to draw. The return, the boundaries of regions,
            the waits and the copies that aliases need come on top.
        aliases: In-place updates, `may_overwrite` and donated parameters. Loops and branches
            bring aliases of their own.
        pins: Values and accesses that must be in default memory or a third space.
        tuples: Tuples, `tuple-select`, `add-dependency` and steps with several results.
        collectives: Synchronous and asynchronous ones, on two replicas.
        alternate_pins: Scratch, and values and accesses that must be in alternate memory. This is
            off by default, because such a program may not fit its target.
    """
    if whole(min_steps, "min_steps") > whole(max_steps, "max_steps"):
        raise InputError(f"min_steps={min_steps} is more than max_steps={max_steps}")
    spaces: list[Space] = [DEFAULT, _THIRD_SPACE] if pins else []
    spaces += [ALTERNATE, ALTERNATE] if alternate_pins else []
    read = st.builds(
        Read, _back, _rarely([True], False), _rarely([s for s in spaces if s != _THIRD_SPACE])
    )
    fields: dict[str, st.SearchStrategy[Any]] = {
        "reads": st.lists(read, min_size=1, max_size=3),
        "size": st.sampled_from(_SIZES),
        "variant": st.integers(0, 3),
    }
    work = {
        "reads": st.lists(read, max_size=3),
        "seconds": st.sampled_from(_SECONDS),
        "space": _rarely(spaces),
        "scratch": _rarely([KiB] if alternate_pins else [], 0),
        "reuse": st.sampled_from([None, "may_overwrite", "overwrites"] if aliases else [None]),
    }

    def action(kind: str, **more: st.SearchStrategy[Any]) -> st.SearchStrategy[Action]:
        return st.fixed_dictionaries(fields | more).map(lambda drawn: Action(kind=kind, **drawn))

    simple = [action("step", **work)] * 10
    simple += [action("multi_output_step", **work), action("tuple_of")] * tuples
    simple += [action("add_dependency")] * tuples
    simple += [action("send"), action("recv")] * send_recv
    simple += [action("collective"), action("ragged_all_to_all")][: collectives * (1 + aliases)]
    simple += [action("wait")] * (send_recv or collectives)
    actions = _weighted(simple)
    for _ in range(_MAX_NESTING):
        block = _blocks(actions, 0, 5)
        nested = [action("loop", blocks=st.tuples(block))] * 2 * loops
        nested += [action("branch", blocks=st.lists(block, min_size=2, max_size=3))] * branches
        actions = _weighted(simple + nested)

    @st.composite
    def cooked(draw: st.DrawFn) -> Program:
        inputs = draw(st.lists(action("input", reads=st.just(()), space=work["space"]), max_size=4))
        top = draw(_blocks(actions, min_steps, max_steps))
        donations = draw(st.lists(st.integers(0, 3), max_size=3)) if aliases else []
        cook = Cook(collectives=collectives, max_actions=max_steps)
        program = cook.cook(inputs, top, donations)
        note(str(cook.script))
        return program

    return cooked()


def targets(
    *,
    min_alternate_bytes: int = 0,
    max_alternate_bytes: int = 24 * KiB,
    alignment: bool = True,
    copy_limits: bool = True,
    links: bool = True,
) -> st.SearchStrategy[Target]:
    """Targets on which `programs()` are short of room and of bandwidth.

    Most capacities are whole KiB, which makes exact fits, and some are a byte short of that.
    """
    least = whole(min_alternate_bytes, "min_alternate_bytes")
    most = whole(max_alternate_bytes, "max_alternate_bytes")
    if least > most:
        raise InputError(f"min_alternate_bytes={least} is more than max_alternate_bytes={most}")
    alignments = st.sampled_from([1, 64, KiB, 4 * KiB, 24] if alignment else [1])
    limits = st.sampled_from([None, None, 1, 2, 0] if copy_limits else [None])
    capacities = st.builds(
        lambda count, short: max(least, min(most, count * KiB - short)),
        st.integers(least // KiB, -(-most // KiB)),
        _rarely([1], 0),
    )
    drawn = st.fixed_dictionaries(
        {
            "alternate_bytes": capacities,
            "default_bandwidth": st.sampled_from(_BANDWIDTHS),
            "link_bandwidth": st.sampled_from([None, 1.024e8] if links else [None]),
            "alternate_alignment": alignments,
            "default_alignment": alignments,
            "max_prefetches": limits,
            "max_evictions": limits,
        }
    )

    @st.composite
    def built(draw: st.DrawFn) -> Target:
        options: dict[str, Any] = draw(drawn)
        stated = (f"{k}={v!r}" for k, v in options.items() if v != getattr(Target, k, ...))
        note(f"target = msa.Target({', '.join(stated)})")
        return Target(**options)

    return built()


def _rarely(options: Sequence[Any], usual: Any = None) -> st.SearchStrategy[Any]:
    return st.sampled_from([usual] * 6 + [*options]) if options else st.just(usual)


def _weighted(options: Sequence[st.SearchStrategy[Action]]) -> st.SearchStrategy[Action]:
    """Unlike `one_of`, this makes a repeated option more likely."""
    return st.integers(0, len(options) - 1).flatmap(lambda index: options[index])


def _blocks(actions: st.SearchStrategy[Action], least: int, most: int) -> st.SearchStrategy[Block]:
    returns = st.lists(_back, min_size=1, max_size=3)
    return st.builds(Block, st.lists(actions, min_size=least, max_size=most), returns)
