"""Our plans beside XLA's, on the TPU cases of the corpus, and what planning them costs.

python benchmarks/planning.py [--shared ../shared]
"""

import argparse
import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

import msa

ROOT = Path(__file__).resolve().parents[1]
LARGEST = "gpt_deep_train.v5e"

# Linux's own count of the peak: getrusage would include the parent's memory at the fork.
MEASURED_COMMAND = """
import re, sys, msa.cli
code = msa.cli.main(sys.argv[1:])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr)
sys.exit(code)
"""


def target_of(folder):
    case = json.loads((folder / "case.json").read_text())
    return msa.Target.preset(f"tpu-{case['target']}", alternate_bytes=case["alternate_bytes"])


def timed(function, *arguments, **options):
    began = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - began


def at_half_bandwidth(plan):
    target = plan.target
    slower = replace(
        target,
        default_bandwidth=target.default_bandwidth / 2,
        alternate_bandwidth=target.effective_alternate_bandwidth,
    )
    return msa.simulate(replace(plan.placement, target=slower)).seconds


def compare(folder):
    """One case's times in microseconds, its ratios, and its planning time."""
    target, program = target_of(folder), msa.read_hlo(folder / "input.hlo.gz")
    xla = msa.as_compiled(msa.read_hlo(folder / "xla.hlo.gz"), target)
    plan, planning = timed(msa.assign, program, target)
    # Timed as an outsider would: from the HLO that we emit.
    emitted = msa.as_compiled(msa.parse_hlo(msa.to_hlo(plan)), target)
    theirs, ours = msa.simulate(xla), msa.simulate(emitted)
    best_fit = msa.simulate(msa.assign(program, target, strategy="best-fit"))
    default = msa.simulate(msa.Placement(program, target))
    bound = msa.lower_bound(program, target)
    times = [default.seconds, theirs.seconds, best_fit.seconds, ours.seconds, bound]
    ratios = [
        theirs.seconds / best_fit.seconds,
        theirs.seconds / ours.seconds,
        at_half_bandwidth(xla) / at_half_bandwidth(emitted),
        ours.default_traffic_bytes / theirs.default_traffic_bytes,
        ours.seconds / bound,
    ]
    return [seconds * 1e6 for seconds in times], ratios, planning


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def quality(corpus):
    row(
        *("Case", "All default, µs", "XLA, µs", "Best fit, µs", "Search, µs", "Bound, µs"),
        *("XLA / best fit", "XLA / search", "At half bandwidth", "Traffic / XLA's"),
        *("Search / bound", "Planning, s"),
    )
    row("---", *["---:"] * 11)
    all_ratios = []
    for folder in sorted(path.parent for path in corpus.glob("*/input.hlo.gz")):
        times, ratios, planning = compare(folder)
        all_ratios.append(ratios)
        cells = [f"{each:,.0f}" for each in times] + [f"{each:.3f}" for each in ratios]
        row(folder.name, *cells, f"{planning:.1f}")
    means = [f"**{geometric_mean(column):.3f}**" for column in zip(*all_ratios, strict=True)]
    row("Geometric mean", *[""] * 5, *means, "")


def repeated(program, times):
    """A loop-free program run so many times over, each time on values of its own."""
    *body, ending = program.steps
    steps, values, aliases, outputs = [], {}, [], []
    for run in range(times):

        def own(name, run=run):
            return f"{run}/{name}"

        def access(each, own=own):
            overwritable = tuple(map(own, each.may_overwrite))
            return replace(each, value=own(each.value), may_overwrite=overwritable)

        for alias in program.aliases:
            at = times * len(body) if alias.kind == "donation" else len(steps) + alias.step
            aliases.append(replace(alias, values=tuple(map(own, alias.values)), step=at))
        for step in body:
            reads, writes = tuple(map(access, step.reads)), tuple(map(access, step.writes))
            steps.append(replace(step, name=own(step.name), reads=reads, writes=writes))
        values |= {own(name): replace(v, name=own(name)) for name, v in program.values.items()}
        outputs += map(access, ending.reads)
    steps.append(replace(ending, reads=tuple(outputs)))
    return msa.Program(name=program.name, steps=tuple(steps), values=values, aliases=tuple(aliases))


def scaling(folder):
    target, program = target_of(folder), msa.read_hlo(folder / "input.hlo.gz")
    row("Steps", "Best fit, s", "Search, s", "Search, modelled µs")
    row(*["---:"] * 4)
    for times in (1, 10):
        longer = repeated(program, times)
        _, best_fit = timed(msa.assign, longer, target, strategy="best-fit")
        plan, search = timed(msa.assign, longer, target)
        modelled = f"{msa.simulate(plan).seconds * 1e6:,.0f}"
        row(f"{len(longer.steps):,}", f"{best_fit:.1f}", f"{search:.1f}", modelled)


def whole_command(folder):
    target = target_of(folder)
    row(f"`msa assign` on {folder.name}", "Seconds", "Peak MB")
    row("---", "---:", "---:")
    for strategy in ("best-fit", "search"):
        command = [sys.executable, "-c", MEASURED_COMMAND, "assign", str(folder / "input.hlo.gz")]
        command += ["--target", target.name, "--alternate-size", str(target.alternate_bytes)]
        command += ["--strategy", strategy]
        run, seconds = timed(subprocess.run, command, capture_output=True, check=True, cwd=ROOT)
        row(strategy, f"{seconds:.1f}", f"{int(run.stderr.split()[-1]) * 1024 / 1e6:.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    corpus = parser.parse_args().shared.resolve() / "corpus"
    quality(corpus)
    print()
    whole_command(corpus / LARGEST)
    print()
    scaling(corpus / LARGEST)


if __name__ == "__main__":
    main()
