"""Replay our plans of the corpus, then count the damaged plans that `verify` and replay catch.

python benchmarks/replay.py [--shared ../shared] [--effort 1]
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from mutations import MUTATIONS, mutants

import msa
import msa.strategies
from msa.model.blocks import exclusive

ROOT = Path(__file__).resolve().parents[1]
CPU_ALTERNATE_BYTES = 32 << 20
RANDOM_PROGRAMS = 300
MUTANTS_PER_PLAN = 3

# Linux's own count of the peak: getrusage would include the parent's memory at the fork.
MEASURED_COMMAND = """
import re, sys, time, msa.cli
code = msa.cli.main(sys.argv[1:])
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(time.process_time(), 1024 * int(peak), file=sys.stderr)
sys.exit(code)
"""


def corpus(shared):
    for folder in sorted((shared / "corpus").glob("*.*/")):
        case = json.loads((folder / "case.json").read_text())
        is_cpu = case["target"] == "cpu"
        target = msa.Target.preset(
            "tpu-v5e" if is_cpu else f"tpu-{case['target']}",
            alternate_bytes=case["alternate_bytes"] or CPU_ALTERNATE_BYTES,
        )
        yield folder.name, msa.read_hlo(folder / f"{'xla' if is_cpu else 'input'}.hlo.gz"), target


def measured_replay(plan):
    """The report, CPU seconds and peak bytes of `msa replay`, with the start of Python."""
    with tempfile.TemporaryDirectory() as folder:
        plan.save(path := Path(folder, "plan.json"))
        command = [sys.executable, "-c", MEASURED_COMMAND, "replay", path, "--json"]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout), *map(float, done.stderr.split())


def replay_corpus(shared, effort):
    header(
        "Case",
        "Devices",
        "Reads checked, best fit",
        "Reads checked, search",
        "CPU seconds",
        "Peak MB",
        "Reuse edges / all",
        "Reuse's share of the critical path",
    )
    plans = []
    for name, program, target in corpus(shared):
        best_fit = msa.replay(msa.assign(program, target, strategy="best-fit"))
        plans.append(msa.assign(program, target, effort=effort))
        report, seconds, peak = measured_replay(plans[-1])
        row(
            name,
            report["devices"],
            f"{best_fit.reads_checked:,}",
            f"{report['reads_checked']:,}",
            f"{seconds:.1f}",
            f"{peak / 1e6:.0f}",
            f"{len(report['reuse_edges']):,} / {report['edges']:,}",
            f"{report['reuse_seconds'] / report['critical_seconds']:.0%}",
        )
    return plans


def random_plans():
    plans = []

    @settings(
        max_examples=RANDOM_PROGRAMS,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(
        msa.strategies.programs(min_steps=8, max_steps=30),
        msa.strategies.targets(min_alternate_bytes=2048),
    )
    def collect(program, target):
        plans.append(msa.assign(program, target, effort=0.02))
        msa.replay(plans[-1])

    collect()
    return plans


def objection(check, plan):
    try:
        check(plan)
    except msa.UnsafePlanError as error:
        return error.violations[0].kind
    return None


def why_harmless(plan, mutant):
    """Why neither check objects, found by comparing the moved allocation with every other."""
    before = set(plan.allocations)
    moved = [each for each in mutant.allocations if each not in before]
    if len(moved) != 1 or mutant.copies != plan.copies:
        return "unexplained"
    (new,) = moved
    met = [
        old
        for old in mutant.allocations
        if old is not new
        and old.space == new.space
        and max(old.start, new.start) < min(old.end, new.end)
        and max(old.offset, new.offset) < min(old.offset + old.size, new.offset + new.size)
    ]
    notes = {why_they_can_share(mutant.program, old, new) for old in met}
    return "; ".join(sorted(notes)) or "it moved into free room"


def why_they_can_share(program, *pair):
    first, second = sorted(pair, key=lambda each: each.start)
    readers = [at for at in program.readers[first.value] if second.start <= at < first.end]
    if readers and all(
        exclusive(*(program.block_of[i] for i in (at, second.start))) for at in readers
    ):
        return "it shares room with a value of another arm"
    writes = program.steps[second.start].writes
    if first.offset == second.offset and any(first.value in w.may_overwrite for w in writes):
        return "it became an update in place that the step allows"
    return "unexplained"


def mutate(plans):
    header("Mutation", "Mutants", "`verify` catches", "Replay catches", "of those, by running")
    rng, survivors = random.Random(0), Counter()
    for mutation in MUTATIONS:
        name, tally = mutation.__name__.replace("_", " "), Counter()
        for plan in plans:
            for mutant in mutants(plan, mutation, MUTANTS_PER_PLAN, rng):
                reasoned, run = objection(msa.verify, mutant), objection(msa.replay, mutant)
                is_dynamic = run in ("wrong read", "early read", "early write")
                tally.update(all=1, verify=bool(reasoned), replay=bool(run), running=is_dynamic)
                if not reasoned and not run:
                    survivors[name, "both", why_harmless(plan, mutant)] += 1
                elif not run:
                    survivors[name, "replay", f"`verify` reports: {reasoned}"] += 1
                elif not reasoned:
                    survivors[name, "`verify`", f"replay reports: {run}"] += 1
        row(name, *(f"{tally[key]:,}" for key in ("all", "verify", "replay", "running")))
    header("Mutation", "Survives", "Note", "Mutants")
    for key, count in survivors.items():
        row(*key, count)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    parser.add_argument("--effort", type=float, default=1.0, help="of the search")
    options = parser.parse_args()
    if not (options.shared / "corpus").is_dir():
        parser.error(f"there is no corpus in {options.shared}")
    mutate(replay_corpus(options.shared, options.effort) + random_plans())


if __name__ == "__main__":
    main()
