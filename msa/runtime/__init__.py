"""Run a plan: thunks, collectives, command buffers and the profiler.

`msa.replay` and `msa.profile` are the front doors. These are the parts behind them.
"""

from msa.runtime.command_buffer import CommandBuffer
from msa.runtime.device import Device
from msa.runtime.executable import Executable
from msa.runtime.profiler.controller import Event, Profiler, ProfilerController, ProfilerError
from msa.runtime.profiler.registry import register_profiler, unregister_profiler
from msa.runtime.profiler.trace import Trace
from msa.runtime.thunks import Thunk

__all__ = [
    "CommandBuffer",
    "Device",
    "Event",
    "Executable",
    "Profiler",
    "ProfilerController",
    "ProfilerError",
    "Thunk",
    "Trace",
    "register_profiler",
    "unregister_profiler",
]
