"""Check and time the layout-copy report over the corpus, and time the `msa` command.

python benchmarks/copies.py [--shared ../shared]
"""

import argparse
import gzip
import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import msa
from msa.model.display import format_seconds

ROOT = Path(__file__).resolve().parents[1]
DEEP = "gpt_deep_train.v5e"
REPEATS = 3

LAYER = """
  d{n} = f32[256,256]{{1,0}} dot(x{n}, w), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}
  c{n} = f32[256,256]{{0,1}} copy(d{n})
  x{next} = f32[256,256]{{0,1}} add(c{n}, x{n})"""
# With no compute to stop at, a search from each copy would walk the whole program.
BARE_LAYER = """
  c{n} = f32[256,256]{{1,0}} copy(x{n})
  d{n} = f32[256,256]{{1,0}} negate(c{n})
  x{next} = f32[256,256]{{0,1}} copy(d{n})"""


def quickest(work):
    times = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def table(title, headings, rows):
    print(f"\n{title}\n\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def target_of(folder):
    case = json.loads((folder / "case.json").read_text())
    if case["target"] == "cpu":
        return msa.Target.preset("tpu-v5e", alternate_bytes=0)
    return msa.Target.preset(f"tpu-{folder.suffix[1:]}", alternate_bytes=case["alternate_bytes"])


def is_complete(text, plan):
    """Whether each copy outside a fusion, by the text alone, is listed once at the clock's time."""
    fused = set(re.findall(r"calls=%([\w.-]+)", text))
    bodies = re.findall(r"^(?:ENTRY )?%([\w.-]+) [^\n]*\{\n(.*?)^\}", text, re.M | re.S)
    copy = re.compile(r"%([\w.-]+) = [^%\n]* (?:copy|copy-start|reshape|transpose)\(")
    written = [name for title, body in bodies if title not in fused for name in copy.findall(body)]
    rows, timing = msa.layout_copies(plan).copies, msa.simulate(plan)
    steps = zip(plan.program.steps, timing.steps, strict=True)
    clock = {step.name: each.seconds * each.executions for step, each in steps}
    moves = zip(plan.copies, timing.copies, strict=True)
    clock |= {move.instruction: each.stall_seconds * each.executions for move, each in moves}
    listed = [row.instruction_name for row in rows if row.opcode != "fusion"]
    return Counter(listed) == Counter(written) and all(
        row.seconds == clock[row.instruction_name] for row in rows
    )


def case_row(folder):
    """Of our best-fit plan for the first module. XLA's own plans are checked as well."""
    target, plans, checks = target_of(folder), [], []
    for path in (folder / f"{kind}.hlo.gz" for kind in ("input", "xla", "compiled")):
        if path.exists():
            text = gzip.decompress(path.read_bytes()).decode()
            program = msa.parse_hlo(text)
            plans.append(
                msa.as_compiled(program, target)
                if plans
                else msa.assign(program, target, strategy="best-fit")
            )
            checks.append(is_complete(text, plans[-1]))
    report = msa.layout_copies(plans[0])
    return (
        folder.name,
        len(report.copies),
        sum(copy.layout_mismatch for copy in report.copies),
        len(report.fused),
        format_seconds(report.seconds),
        f"{report.share:.1%}",
        f"{sum(checks)} of {len(checks)}",
        f"{1e3 * quickest(lambda: msa.layout_copies(plans[0])):.0f}",
    )


def growth_row(title, layer, layers):
    body = "".join(layer.format(n=n, next=n + 1) for n in range(layers))
    program = msa.parse_hlo(
        "HloModule chain, is_scheduled=true\nENTRY main {\n"
        f"  x0 = f32[256,256]{{0,1}} parameter(0)\n  w = f32[256,256] parameter(1){body}\n}}"
    )
    plan = msa.allocate(msa.Placement(program, msa.Target.preset("tpu-v5e")))
    seconds, steps = quickest(lambda: msa.layout_copies(plan)), len(program.steps)
    return title, f"{steps:,}", f"{seconds:.2f}", f"{1e6 * seconds / steps:.0f}"


def command_row(line, *more):
    command = [sys.executable, "-m", "msa", *line.split(), *more]
    env, before = os.environ | {"PYTHONPATH": str(ROOT)}, os.times()
    wall = quickest(lambda: subprocess.run(command, check=True, env=env, capture_output=True))
    after = os.times()
    cpu = (
        after.children_user + after.children_system - before.children_user - before.children_system
    )
    return f"`msa {line}`", f"{wall:.2f}", f"{cpu / REPEATS:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    corpus = parser.parse_args().shared / "corpus"
    table(
        "Layout copies under best fit. Their time and share are the model's.",
        [
            "Case",
            "Copies",
            "Mismatches",
            "Fused",
            "Time",
            "Share",
            "Modules right",
            "Detection, ms",
        ],
        map(case_row, sorted(corpus.glob("*.*/"))),
    )
    chains = {"copies between products": LAYER, "copies with no compute": BARE_LAYER}
    table(
        "Detection on generated chains.",
        ["Chain", "Steps", "Seconds", "µs a step"],
        (growth_row(*chain, layers) for chain in chains.items() for layers in (1_000, 10_000)),
    )
    deep = [corpus / DEEP / "input.hlo.gz", "--target", "tpu-v5e", "--alternate-size", "32MiB"]
    lines = ["assign --strategy best-fit", "simulate", "copies --strategy best-fit --what-if 0"]
    table(
        f"The command, from start to exit, on {DEEP}.",
        ["Command", "Seconds", "CPU seconds"],
        [command_row("--version"), *(command_row(line, *deep) for line in lines)],
    )


if __name__ == "__main__":
    main()
