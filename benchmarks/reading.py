"""Reading and writing HLO: speed beside XLA's parser, and agreement with XLA's own figures.

python benchmarks/reading.py [SHARED]

SHARED holds `corpus/` and `public/hlo/`, and is ../shared by default. Needs the jax extra.
"""

import gzip
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from jaxlib._hlo import hlo_module_from_text

import msa
from msa.hlo.parser import parse_module
from msa.hlo.printer import print_module
from msa.hlo.source import Source
from msa.hlo.ties import donations

SHARED = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[2] / "shared"
CORPUS = SHARED / "corpus"

MEASURE_READING = """
import re, sys, time, msa
start = time.process_time()
program = msa.read_hlo(sys.argv[1])
seconds = time.process_time() - start
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(len(program.steps), seconds, peak)
"""


def table(title, header, rows):
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def text_of(path):
    return gzip.decompress(path.read_bytes()).decode()


def facts_and_target(case):
    facts = json.loads((case / "case.json").read_text())
    preset = "tpu-" + facts["target"].replace("cpu", "v5e")
    return facts, msa.Target.preset(preset, alternate_bytes=facts.get("alternate_bytes") or 0)


def repeated(text, times):
    """One module that runs `times` copies of another, each on parameters of its own."""
    modules = [parse_module(Source("copy", text)) for _ in range(times)]
    parameters, results, aliases = [], [], []
    for number, module in enumerate(modules):
        for pair in donations(module):
            result, parameter = len(results) + pair.result_index[0], len(parameters) + pair.operand
            aliases.append(f"{{{result}}}: ({parameter}, {{}})")
        for computation in module.computations:
            for each in (computation, *computation.instructions):
                each.name += f".r{number}"
        parameters += module.entry.parameters
        results += module.entry.root.operands
        module.entry.instructions.remove(module.entry.root)
    for number, parameter in enumerate(parameters):
        parameter.literal = str(number)
    whole, entry = modules[0], modules[0].entry
    entry.root.operands = results
    entry.root.shape = msa.Shape.tuple_of(*(each.shape for each in results))
    entry.instructions = [each for m in modules for each in m.entry.instructions] + [entry.root]
    entry.parameters = parameters
    whole.computations = [c for m in modules for c in m.computations if c is not m.entry] + [entry]
    whole.attributes = {"is_scheduled": "true", "input_output_alias": f"{{{', '.join(aliases)}}}"}
    return print_module(whole)


def speed():
    deep = text_of(CORPUS / "gpt_deep_train.v5e/input.hlo.gz")
    texts = {
        "gpt_train.v5e": text_of(CORPUS / "gpt_train.v5e/input.hlo.gz"),
        "gpt_deep_train.v5e": deep,
        "gpt_deep_train.v5e, ten times": repeated(deep, 10),
        "Llama 3.1 8B, unscheduled": text_of(SHARED / "public/hlo/hlo_llama31_8b_bf16_1x8.hlo.gz"),
    }
    for name, text in texts.items():
        with tempfile.NamedTemporaryFile("w") as file:
            file.write(text)
            file.flush()
            command = [sys.executable, "-c", MEASURE_READING, file.name]
            steps, seconds, kibibytes = map(float, subprocess.check_output(command).split())
        _, theirs = timed(hlo_module_from_text, text)
        size, memory = len(text) / 1e6, kibibytes * 1024 / 1e6
        yield (
            name,
            f"{size:.1f}",
            f"{steps:,.0f}",
            f"{seconds:.2f}",
            f"{memory:.0f}",
            f"{theirs:.2f}",
        )


def xla_plans():
    published = re.findall(
        r"(?m)^\| (\S+) \| \d+ \| (\d+) \| (\d+) \|", (CORPUS / "README.md").read_text()
    )
    for name, all_default, assigned in published:
        _, target = facts_and_target(CORPUS / name)
        program = msa.read_hlo(CORPUS / name / "xla.hlo.gz")
        dump = CORPUS / name / "xla-buffer-assignment.txt.gz"
        plan = msa.read_buffer_assignment(dump, program, target)
        msa.verify(plan)
        ours = (msa.simulate(each).seconds * 1e6 for each in (msa.Placement(program, target), plan))
        yield name, f"{next(ours):.0f}", all_default, f"{next(ours):.0f}", assigned


def temporaries():
    for case in sorted(CORPUS.glob("*.cpu")):
        facts, target = facts_and_target(case)
        ours = msa.assign(msa.read_hlo(case / "xla.hlo.gz"), target).default_temp_bytes
        theirs = facts["xla_temp_bytes"]
        yield case.name, f"{ours:,}", f"{theirs:,}", f"{ours / theirs:.3f}"


def unscheduled():
    """Each is planned, verified, written, accepted by XLA's parser and read back."""
    target = msa.Target.preset("tpu-v5e")
    for path in sorted([*SHARED.glob("public/hlo/*.gz"), *CORPUS.glob("*/unoptimized.hlo.gz")]):
        program, reading = timed(msa.read_hlo, path)
        plan, planning = timed(msa.assign, program, target, strategy="best-fit")
        emitted, writing = timed(msa.to_hlo, plan)
        hlo_module_from_text(emitted)
        again = msa.simulate(msa.as_compiled(msa.parse_hlo(emitted), target)).seconds
        assert abs(again / msa.simulate(plan).seconds - 1) < 1e-9
        name = path.name.removesuffix(".hlo.gz").replace("unoptimized", path.parent.name)
        yield name, f"{len(program.steps):,}", *(f"{s:.2f}" for s in (reading, planning, writing))


if __name__ == "__main__":
    table(
        "From file to Program",
        ["Module", "MB of text", "Steps", "read_hlo, s", "Peak MB", "XLA's parser alone, s"],
        speed(),
    )
    table(
        "XLA's plans on our clock and on a separate build of it, in modelled microseconds",
        ["Case", "All default", "Separate", "XLA's plan", "Separate"],
        xla_plans(),
    )
    table("Temporary bytes on the CPU", ["Case", "Ours", "XLA's", "Ratio"], temporaries())
    table(
        "Unscheduled modules",
        ["Module", "Steps", "Read, s", "Best fit and verify, s", "Write, s"],
        unscheduled(),
    )
