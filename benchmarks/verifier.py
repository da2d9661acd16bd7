"""How building, verifying, saving and loading grow with the size of a plan.

    python benchmarks/verifier.py

Each layer of the program reads a weight, writes an activation and updates one running sum in
place, so the plan has many copies and one alias group as long as the program.
"""

import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness import quickest, table

import msa

MiB = 1 << 20
cpu_seconds = partial(quickest, clock=time.process_time)


def layers(count):
    b = msa.ProgramBuilder()
    x, total = b.parameter("x", size=MiB), b.step("sum", size=MiB)
    for layer in range(count):
        weight = b.parameter(f"w{layer}", size=4 * MiB)
        x = b.step(f"x{layer}", reads=[x, weight], size=MiB, seconds=4e-6)
        total = b.step(f"sum{layer}", reads=[x, total], overwrites=total, seconds=4e-6)
    return b.build(outputs=[total])


def row(count, path):
    plan = msa.assign(layers(count), msa.Target.preset("tpu-v5e"), strategy="best-fit")
    times = [
        cpu_seconds(lambda: layers(count)),
        cpu_seconds(lambda: msa.verify(replace(plan))),  # a fresh Plan has nothing cached
        cpu_seconds(lambda: plan.save(path)),
        cpu_seconds(lambda: msa.load_plan(path)),
    ]
    counts = (len(plan.program.values), len(plan.allocations), len(plan.copies))
    cells = [*(f"{each:,}" for each in counts), *(f"{each:.2f} s" for each in times)]
    return *cells, f"{path.stat().st_size / 1e6:.1f} MB"


def main():
    with tempfile.TemporaryDirectory() as folder:
        table(
            "Growth with the size of a plan, in CPU time",
            ["Values", "Allocations", "Copies", "Build", "Verify", "Save", "Load", "File"],
            (row(count, Path(folder) / "plan.json") for count in (500, 5_000, 10_000)),
        )


if __name__ == "__main__":
    main()
