"""Plan, verify, time and draw a program's use of an accelerator's two memories."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from msa.hlo.buffer_assignment import read_buffer_assignment
    from msa.hlo.compiled import as_compiled
    from msa.hlo.emit import to_hlo
    from msa.hlo.reading import from_jax, parse_hlo, read_hlo
    from msa.judge.clock import Timing, simulate
    from msa.judge.verifier import verify
    from msa.model.arguments import Result, Use
    from msa.model.builder import ProgramBuilder
    from msa.model.errors import InputError, MsaError, NoFitError, UnsafePlanError
    from msa.model.parts import Value
    from msa.model.placement import Copy, Placement
    from msa.model.plan import Allocation, Plan
    from msa.model.plan_file import load_plan
    from msa.model.program import Program
    from msa.model.shape import Shape
    from msa.model.target import Target
    from msa.planner.assignment import assign
    from msa.planner.bound import lower_bound
    from msa.planner.offsets import allocate, to_problem
    from msa.reports.copies import layout_copies
    from msa.reports.differences import diff
    from msa.reports.explanation import explain
    from msa.reports.peaks import peak
    from msa.reports.summary import summarize
    from msa.reports.sweeps import sweep
    from msa.runtime.profiler.session import profile
    from msa.runtime.replaying import replay
    from msa.viz import plot, report

__all__ = [
    "Allocation",
    "Copy",
    "InputError",
    "MsaError",
    "NoFitError",
    "Placement",
    "Plan",
    "Program",
    "ProgramBuilder",
    "Result",
    "Shape",
    "Target",
    "Timing",
    "UnsafePlanError",
    "Use",
    "Value",
    "allocate",
    "as_compiled",
    "assign",
    "diff",
    "explain",
    "from_jax",
    "layout_copies",
    "load_plan",
    "lower_bound",
    "parse_hlo",
    "peak",
    "plot",
    "profile",
    "read_buffer_assignment",
    "read_hlo",
    "replay",
    "report",
    "simulate",
    "summarize",
    "sweep",
    "to_hlo",
    "to_problem",
    "verify",
]

__version__ = "0.1.0"

# The imports above, made when a name is first used: together they take a third of a second.
_HOMES = {
    "hlo.buffer_assignment": ["read_buffer_assignment"],
    "hlo.compiled": ["as_compiled"],
    "hlo.emit": ["to_hlo"],
    "hlo.reading": ["from_jax", "parse_hlo", "read_hlo"],
    "judge.clock": ["Timing", "simulate"],
    "judge.verifier": ["verify"],
    "model.arguments": ["Result", "Use"],
    "model.builder": ["ProgramBuilder"],
    "model.errors": ["InputError", "MsaError", "NoFitError", "UnsafePlanError"],
    "model.parts": ["Value"],
    "model.placement": ["Copy", "Placement"],
    "model.plan": ["Allocation", "Plan"],
    "model.plan_file": ["load_plan"],
    "model.program": ["Program"],
    "model.shape": ["Shape"],
    "model.target": ["Target"],
    "planner.assignment": ["assign"],
    "planner.bound": ["lower_bound"],
    "planner.offsets": ["allocate", "to_problem"],
    "reports.copies": ["layout_copies"],
    "reports.differences": ["diff"],
    "reports.explanation": ["explain"],
    "reports.peaks": ["peak"],
    "reports.summary": ["summarize"],
    "reports.sweeps": ["sweep"],
    "runtime.profiler.session": ["profile"],
    "runtime.replaying": ["replay"],
    "viz": ["plot", "report"],
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                found = globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
