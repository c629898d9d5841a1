"""What all plots share: colours, safe text, units and axes."""

from collections.abc import Sequence

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from partitioner.display.summary import printable, shorten
from partitioner.errors import InputError, brief

# The palette of Okabe and Ito, which readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
GREY = "#999999"

_UNITS = {
    "seconds": ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs")),
    "bytes": ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1.0, "B")),
    "flops": ((1e12, "TFLOP"), (1e9, "GFLOP"), (1e6, "MFLOP"), (1e3, "kFLOP"), (1.0, "FLOP")),
}


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def ink() -> str:
    """The colour of text, which follows a dark style."""
    return str(rcParams["text.color"])


def literal(name: str, most: int = 28) -> str:
    """A user's text, which must not be read as mathematics."""
    return printable(shorten(name, most)).replace("$", r"\$")


def unit_for(quantity: str, largest: float) -> tuple[float, str]:
    units = _UNITS[quantity]
    return next((unit for unit in units if largest >= unit[0]), units[-1])


def axes_for(ax: Axes | None, width: float, height: float) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    elif not isinstance(ax, Axes):
        raise InputError(f"ax must be a matplotlib Axes, not {brief(ax)}")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def second_panel(ax: Axes, shares: Sequence[float], beside: bool = False) -> Axes:
    """Shrink `ax`, and make new axes in the space freed below or beside it."""
    figure, place = ax.figure, ax.get_subplotspec()
    if place is None:
        box = ax.get_position()
        assert isinstance(figure, Figure)
        place = figure.add_gridspec(left=box.x0, right=box.x1, bottom=box.y0, top=box.y1)[0]
    # Without a layout engine nothing else makes room for the labels between the panels.
    gap = None if figure.figure.get_layout_engine() else 0.5
    if beside:
        grid = place.subgridspec(1, 2, width_ratios=shares)
    else:
        grid = place.subgridspec(2, 1, height_ratios=shares, hspace=gap)
    ax.set_subplotspec(grid[0])
    return axes_for(figure.add_subplot(grid[1]), 0, 0)


def layer_bars(ax: Axes, heights: ArrayLike, fill: str) -> None:
    """A bar for each layer, as one shape so that 20,000 of them draw quickly."""
    values = np.asarray(heights)
    edges = np.arange(len(values) + 1) + 0.5
    ax.stairs(values, edges, fill=True, facecolor=fill, snap=False)  # snapping hides thin bars
    ax.set_xlim(edges[0], edges[-1])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_xlabel("Layer, in the model's order")


def resource_label(kind: str, devices: Sequence[str]) -> str:
    return "shared channel" if kind == "channel" else " → ".join(literal(d, 18) for d in devices)
