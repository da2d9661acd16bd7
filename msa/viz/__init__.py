"""Figures and the interactive report. matplotlib and plotly load when they are first needed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from msa.model.errors import InputError
from msa.model.placement import Placement
from msa.model.plan import Plan
from msa.viz.scene import Scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot(
    subject: Plan | Placement,
    /,
    *,
    view: Literal["offsets", "occupancy", "bandwidth"] | None = None,
    space: Literal["alternate", "default"] | None = None,
    axis: Literal["time", "step"] | None = None,
    window: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw a plan, and return the figure."""
    from msa.viz.timelines import draw_plan

    if not isinstance(subject, Plan | Placement):
        raise InputError(f"plot cannot draw {type(subject).__name__}")
    return draw_plan(Scene(subject, axis), view or "offsets", space, window, ax)
