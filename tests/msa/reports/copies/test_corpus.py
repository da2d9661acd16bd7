import re
from collections import Counter

import pytest

import msa
from benchmarks.harness import text_of
from tests.places import EXAMPLES

# benchmarks/copies.py makes the same check of every module, the large ones included.
CASES = [
    "decode.v5e/input",
    "decode.v5e/compiled",
    "fsdp_train.v6e/xla",
    "gpt_scan_train.v5e/input",
    "host_and_branches.v5e/xla",
    "lstm_train.v5e/input",
    "moe_ragged.v5e/compiled",
    "ring_attention.cpu/xla",
    "ring_attention.v5e/input",
    "unet.v5p/input",
]


def scheduled_copies(text):
    """By the text alone: those in any computation that no fusion calls."""
    fused = set(re.findall(r"calls=%([\w.-]+)", text))
    bodies = re.findall(r"^(?:ENTRY )?%([\w.-]+) [^\n]*\{\n(.*?)^\}", text, re.M | re.S)
    copy = re.compile(r"%([\w.-]+) = [^%\n]* (?:copy|copy-start|reshape|transpose)\(")
    return [name for title, body in bodies if title not in fused for name in copy.findall(body)]


@pytest.mark.parametrize("case", CASES)
def test_each_scheduled_copy_is_listed_once_at_the_clocks_price(shared, target, case):
    text = text_of(shared / "corpus" / f"{case}.hlo.gz")
    plan = msa.as_compiled(msa.parse_hlo(text), target)
    rows, timing = msa.layout_copies(plan).copies, msa.simulate(plan)
    listed = Counter(row.instruction_name for row in rows if row.opcode != "fusion")
    assert listed == Counter(scheduled_copies(text)) != {}
    pairs = zip(plan.program.steps, timing.steps, strict=True)
    clock = {step.name: time.seconds * time.executions for step, time in pairs}
    pairs = zip(plan.copies, timing.copies, strict=True)
    clock |= {copy.instruction: time.stall_seconds * time.executions for copy, time in pairs}
    seconds = [row.seconds for row in rows]
    assert seconds == [clock[row.instruction_name] for row in rows] == sorted(seconds)[::-1]


def test_the_three_copies_of_the_example_have_their_lines(target):
    program = msa.read_hlo(EXAMPLES / "layout_copies.v5e.hlo.gz")
    report = msa.layout_copies(msa.assign(program, target, strategy="best-fit"))
    assert [(x.instruction_name, x.source, x.kind, x.pattern) for x in report.copies] == [
        ("copy.6", "models.py:238", "dimension order", "einsum"),
        ("copy.8", "models.py:240", "dimension order", "axis"),
        ("reshape.3", "models.py:240", "retiling", "reshape"),
    ]
    assert [x.sandwiched for x in report.copies] == [True, False, False]
    assert [x.instruction_name for x in report.fused] == ["copy.10"]


def test_copies_in_the_decoding_loop_run_64_times(shared, target):
    program = msa.read_hlo(shared / "corpus/decode.v5e/input.hlo.gz")
    rows = msa.layout_copies(msa.Placement(program, target)).copies
    assert {(bool(row.region), row.executions) for row in rows} == {(True, 64), (False, 1)}
