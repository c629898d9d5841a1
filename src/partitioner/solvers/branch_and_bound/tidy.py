"""Removing needless stages from a plan."""

import numpy as np

from partitioner.predict.baseline import value_of
from partitioner.problem import Layout
from partitioner.solvers.run import Run

_TIE = 1 + 1e-12


def drop_needless_stages(run: Run) -> None:
    """Hand stages to a neighbour's device while that keeps every limit and the period."""
    while run.best is not None and (simpler := _without_one_stage(run, run.best)):
        run.best, run.value = simpler


def _without_one_stage(run: Run, layout: Layout) -> tuple[Layout, float] | None:
    problem, devices = run.problem, layout.devices
    starts = np.flatnonzero(np.diff(layout.stage_of, prepend=-1))
    seconds = np.add.reduceat(problem.allowed_times, starts, axis=1)
    load = np.bincount(devices, seconds[devices, np.arange(len(devices))], problem.device_count)
    for stage in range(len(devices)):
        for device in devices[max(stage - 1, 0) : stage + 2]:
            # Compute time alone rules out most moves, and costs no pricing.
            if device == devices[stage] or load[device] + seconds[device, stage] > run.value * _TIE:
                continue
            merged = Layout.of_placement(
                np.where(layout.stage_of == stage, device, layout.placement)
            )
            value = value_of(problem, merged, "throughput")
            if value <= run.value * _TIE:
                return merged, value
    return None
