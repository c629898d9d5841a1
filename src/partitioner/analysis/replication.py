"""Running the whole model on several devices, with the frames dealt out among them."""

from dataclasses import dataclass

import numpy as np

from partitioner.graph import Floats
from partitioner.predict.costs import broken_limit, price
from partitioner.predict.schedule import schedule
from partitioner.problem import Problem

_TINY = 1e-11


@dataclass(frozen=True)
class Replication:
    throughput: float
    latency: float  # on the slowest device in use
    devices: int


def replicate(problem: Problem) -> Replication | None:
    """The best dealing of frames, or None if no device can do the job alone."""
    demands, latencies = [], []
    for device in range(problem.device_count):
        layout = problem.alone_on(device)
        costs = price(problem, layout)
        if problem.honours_pins(layout.placement) and not broken_limit(problem, costs):
            links = costs.transfer_times
            if problem.network.shared:
                links = links.sum()
            demands.append(np.append(costs.compute_times, links))
            latencies.append(schedule(problem, layout).latency)
    if not demands:
        return None
    seconds = np.array(demands).T  # of each device and link, for a frame dealt to each device
    periods = seconds.max(axis=0)
    if not periods.all():
        return Replication(np.inf, latencies[int(periods.argmin())], 1)
    rates = _packed(seconds[seconds.any(axis=1)] / periods, periods.min() / periods) / periods
    used = np.flatnonzero(rates > _TINY * rates.sum())
    return Replication(float(rates.sum()), max(latencies[index] for index in used), len(used))


def _packed(demands: Floats, gains: Floats) -> Floats:
    """The x ≥ 0 with the highest gains·x under demands·x ≤ 1, by simplex with Bland's rule."""
    rows, columns = demands.shape
    table = np.block([[demands, np.eye(rows), np.ones((rows, 1))], [-gains, np.zeros(rows + 1)]])
    basis = np.arange(rows) + columns
    while len(improving := np.flatnonzero(table[-1, :-1] < -_TINY)):
        column = improving[0]
        limiting = np.flatnonzero(table[:-1, column] > _TINY)
        room = table[limiting, -1] / table[limiting, column]
        row = limiting[np.lexsort((basis[limiting], room))[0]]
        pivot = table[row] / table[row, column]
        table -= np.outer(table[:, column], pivot)
        table[row], basis[row] = pivot, column
    solution = np.zeros(rows + columns)
    solution[basis] = table[:-1, -1]
    return solution[:columns]
