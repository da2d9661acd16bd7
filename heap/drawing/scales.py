"""Axes in human units, at any zoom."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import EngFormatter, Formatter, Locator, MaxNLocator, StrMethodFormatter

from heap.errors import InputError

_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


def in_bytes(axis: Axis) -> None:
    axis.set_major_locator(_ByteLocator())
    axis.set_major_formatter(_ByteFormatter())


def in_seconds(axis: Axis) -> None:
    axis.set_major_locator(_DecimalLocator(steps=[1, 2, 5, 10]))
    axis.set_major_formatter(EngFormatter("s", usetex=False, useMathText=False))


def in_steps(axis: Axis) -> None:
    axis.set_major_locator(_DecimalLocator(steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))


def limits(
    window: Any, first: float, last: float, *, error: type[Exception] = InputError
) -> tuple[float, float]:
    """The stretch to show of an axis that runs from `first` to `last`."""
    if window is None:
        return first, last if last > first else first + 1
    try:
        left, right = window
        is_valid = math.isfinite(left) and math.isfinite(right) and left < right
    except (TypeError, ValueError):
        is_valid = False
    if not is_valid:
        raise error(f"window must be two numbers, the smaller first, not {window!r}")
    if right <= first or left > last:
        raise error(f"window {window!r} shows nothing: the axis runs from {first:g} to {last:g}")
    return float(left), float(right)


def reach(axis: Axis, low: float, high: float) -> None:
    """Show `[low, high]`, without cutting off an earlier picture that shares this axis."""
    ax, is_x = axis.axes, isinstance(axis, XAxis)
    shared = ax.get_shared_x_axes() if is_x else ax.get_shared_y_axes()
    is_set = not (ax.get_autoscalex_on() if is_x else ax.get_autoscaley_on())
    if is_set and any(other is not ax and other.has_data() for other in shared.get_siblings(ax)):
        low, high = min(low, *axis.get_view_interval()), max(high, *axis.get_view_interval())
    (ax.set_xlim if is_x else ax.set_ylim)(low, high)


def _most_intervals(axis: Axis) -> int:
    """Side by side, labels with units need twice the room that matplotlib reckons with."""
    room = axis.get_tick_space() // (2 if isinstance(axis, XAxis) else 1)
    return min(max(room, 2), 8)


class _DecimalLocator(MaxNLocator):
    def __call__(self) -> Sequence[float]:
        assert isinstance(self.axis, Axis)
        self.set_params(nbins=_most_intervals(self.axis))
        return super().__call__()


class _ByteLocator(Locator):
    """Ticks at the multiples of a power of two."""

    def __call__(self) -> Sequence[float]:
        assert isinstance(self.axis, Axis)
        low, high = sorted(self.axis.get_view_interval())
        step = 1 << math.ceil(math.log2(max((high - low) / _most_intervals(self.axis), 1)))
        return range(math.ceil(max(low, 0) / step) * step, math.floor(high) + 1, step)


class _ByteFormatter(Formatter):
    """Exact labels, all in the largest unit that needs at most two decimals."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:,.0f} B"

    def format_ticks(self, values: list[float]) -> list[str]:
        power = max(
            power
            for power in range(len(_UNITS))
            if power == 0
            or (
                max(values, default=0) >= 1024**power
                and all(4 * value % 1024**power == 0 for value in values)
            )
        )
        return [f"{x / 1024**power:,.16g} {_UNITS[power]}" if x else "0" for x in values]
