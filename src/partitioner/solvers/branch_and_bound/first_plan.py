"""Plans that need no search, so that even the shortest time limit has an answer."""

import numpy as np

from partitioner.graph import NOBODY
from partitioner.problem import Layout
from partitioner.solvers.run import Run


def offer_first_plans(run: Run) -> None:
    run.offer_single_device()
    pinned = run.problem.pinned
    pins = np.flatnonzero(pinned != NOBODY)
    if len(pins):  # each layer stays with the last pin before it
        latest = np.maximum(pins.searchsorted(np.arange(len(pinned)), "right") - 1, 0)
        run.offer(Layout.of_placement(pinned[pins[latest]]))
