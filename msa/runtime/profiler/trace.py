"""A trace in the JSON format that Perfetto and Chrome read."""

from __future__ import annotations

import math
from typing import Any

PROCESS = 1


class Trace:
    """What profilers write their findings to. Times are given in seconds.

    Viewers count whole nanoseconds, and drop a slice that rounding has pushed into its neighbour.
    So both ends of everything are rounded down here, which keeps order and nesting intact.
    """

    def __init__(self, name: str, seconds: float) -> None:
        self.events: list[dict[str, Any]] = []
        self._threads: dict[str, int] = {}
        self._add("M", "process_name", args={"name": name})
        # The one slice that is not rounded, so that the trace has exactly the program's length.
        self._add("X", name, tid=self._thread("program"), dur=seconds * 1e6)

    def slice(self, track: str, name: str, start: float, end: float, /, **args: object) -> None:
        """Slices of one track must follow or contain one another. Add the outer one first."""
        duration = (_nanoseconds(end) - _nanoseconds(start)) / 1e3
        self._add("X", name, start, tid=self._thread(track), dur=duration, args=args)

    def span(self, category: str, name: str, start: float, end: float, /, **args: object) -> None:
        """Like a slice, but free to overlap others."""
        id = len(self.events)
        self._add("b", name, start, cat=category, id=id, args=args)
        self._add("e", name, end, cat=category, id=id)

    def counter(self, name: str, time: float, /, **series: float) -> None:
        """Levels that hold from `time` on. Each of `series` gets its own track."""
        self._add("C", name, time, args=series)

    def _thread(self, track: str) -> int:
        if track not in self._threads:
            tid = self._threads[track] = len(self._threads) + 1
            self._add("M", "thread_name", tid=tid, args={"name": track})
            self._add("M", "thread_sort_index", tid=tid, args={"sort_index": tid})
        return self._threads[track]

    def _add(self, phase: str, name: str, time: float = 0, tid: int = 1, **fields: object) -> None:
        stamp = _nanoseconds(time) / 1e3
        self.events.append(
            {"ph": phase, "name": name, "pid": PROCESS, "tid": tid, "ts": stamp, **fields}
        )


def _nanoseconds(seconds: float) -> int:
    # The nudge keeps a sum such as 0.1 + 0.7 µs from falling a whole nanosecond short.
    return math.floor(seconds * 1e9 + 1e-6)
