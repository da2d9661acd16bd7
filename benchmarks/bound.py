"""What the lower bound costs, and how it and the search compare with the optimum of tiny programs.

python benchmarks/bound.py [--shared ../shared] [--tiny 200]
"""

import argparse
import sys
import time
from pathlib import Path
from statistics import fmean

from planning import LARGEST, ROOT, repeated, row, target_of

import msa

sys.path.append(str(ROOT))
from tests.msa.planner.bound.exhaustive import TooManyPlacementsError, optimum, tiny_case


def cost(corpus):
    row("Program", "Steps", "Bound, modelled µs", "CPU seconds")
    row("---", *["---:"] * 3)
    cases = [
        (path.parent.name, msa.read_hlo(path), target_of(path.parent))
        for path in sorted(corpus.glob("*/input.hlo.gz"))
    ]
    _, largest, target = next(case for case in cases if case[0] == LARGEST)
    cases.append((f"{LARGEST}, ten times over", repeated(largest, 10), target))
    msa.lower_bound(*tiny_case(0))  # loads the solver
    for name, program, target in cases:
        began = time.process_time()
        bound = msa.lower_bound(program, target)
        seconds = time.process_time() - began
        row(name, f"{len(program.steps):,}", f"{bound * 1e6:,.0f}", f"{seconds:.2f}")


def tiny(count):
    ratios, misses = [], {}
    for seed in range(count):
        program, target = tiny_case(seed)
        found = msa.simulate(msa.assign(program, target)).seconds
        try:
            best = optimum(program, target, at_most=found)
        except TooManyPlacementsError:
            continue
        seconds = msa.simulate(best).seconds if best else found
        ratios.append(msa.lower_bound(program, target) / seconds)
        if found > seconds * (1 + 1e-6):
            misses[seed] = found / seconds
    row("Tiny programs", "")
    row("---", "---:")
    row("Enumerated", f"{len(ratios)} of {count}")
    row("The search finds the optimum", f"{len(ratios) - len(misses)}")
    row("Search / optimum, at worst", f"{max(misses.values(), default=1):.3f}")
    row("The bound is above the optimum", f"{sum(ratio > 1 for ratio in ratios)}")
    row("The bound equals the optimum", f"{sum(1 - 1e-6 < ratio <= 1 for ratio in ratios)}")
    row("Bound / optimum, mean and worst", f"{fmean(ratios):.3f}, {min(ratios):.3f}")
    print(f"\nSeeds that the search misses: {', '.join(map(str, misses)) or 'none'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    parser.add_argument("--tiny", type=int, default=200, help="how many programs to enumerate")
    arguments = parser.parse_args()
    cost(arguments.shared / "corpus")
    print()
    tiny(arguments.tiny)
