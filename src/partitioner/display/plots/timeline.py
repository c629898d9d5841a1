"""A simulation: frames over devices and links, in time."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from matplotlib.axes import Axes

from partitioner.display.plots import style

if TYPE_CHECKING:
    from partitioner.analysis.simulation import Simulation

_MOST_ROWS = 24


def draw(simulation: Simulation, frames: int, ax: Axes | None) -> Axes:
    end = max(event.end for event in simulation.events if event.frame < frames)
    events = [event for event in simulation.events if event.start < end or not end]
    busy: Counter[tuple[str, tuple[str, ...]]] = Counter()
    for event in events:
        busy[event.kind, event.devices] += event.end - event.start  # type: ignore[assignment]
    busiest = dict(busy.most_common(_MOST_ROWS))
    rows = [resource for resource in busy if resource in busiest]

    ax = style.axes_for(ax, 9, 1.4 + 0.32 * len(rows))
    scale, unit = style.unit_for("seconds", end)
    for row, resource in enumerate(rows):
        here = [event for event in events if (event.kind, event.devices) == resource]
        ax.broken_barh(
            [(event.start / scale, (event.end - event.start) / scale) for event in here],
            (row - 0.4, 0.8) if resource[0] == "device" else (row - 0.3, 0.6),
            facecolors=[style.colour(event.frame) for event in here],
            snap=False,
        )
        for event in here:
            visible_end = min(event.end, end)
            if visible_end - event.start > 0.012 * end * (len(str(event.frame)) + 0.5):
                shade = "white" if event.frame % len(style.COLOURS) == 0 else "black"
                middle = (event.start + visible_end) / 2 / scale
                ax.text(middle, row, str(event.frame), ha="center", va="center", size=8, c=shade)
    ax.set_yticks(range(len(rows)), [style.resource_label(*resource) for resource in rows])
    ax.set(xlim=(0, end / scale or 1), ylim=(len(rows) - 0.4, -0.6), xlabel=f"Time ({unit})")
    shown = "" if len(rows) == len(busy) else f" (the busiest {len(rows)} of {len(busy)} rows)"
    ax.set_title(f"Frames by number, {simulation.in_flight} in flight{shown}")
    return ax
