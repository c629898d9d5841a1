"""Bounds: can the devices that are not closed still take all the layers that are left?"""

from dataclasses import dataclass

import numpy as np

from partitioner.graph import Floats, Ints
from partitioner.solvers.branch_and_bound.measures import Units, remaining
from partitioner.solvers.branch_and_bound.nodes import CLOSED, FRESH, OPEN, Nodes, root
from partitioner.solvers.branch_and_bound.target import Target

_UNIT_MEASURES = 2


class Measure:
    """Some amount that each layer has: work, units of big layers, or weights."""

    def __init__(self, target: Target, left: Floats, units: Units | None, memory: bool) -> None:
        self.left, self._units, self._memory = left, units, memory
        self._target = target
        self.total = float(left[0]) or 1.0
        self.step = 1.0 if units else 0.0
        self.rounding = self.total * 1e-12
        # The most that one stage on each device can take, starting at or after each position.
        taken = left - left[target.longest_stage]
        self.one_stage = np.maximum.accumulate(taken[:, ::-1], axis=1)[:, ::-1]

    def room(self, nodes: Nodes) -> Floats:
        """The most that each device can still take, in any number of stages."""
        target, problem = self._target, self._target.problem
        if self._memory:
            room = np.minimum(problem.memory[:, None] - nodes.weights - nodes.working, self.total)
        else:
            seconds = (target.limit - problem.overhead)[:, None] - nodes.load
            room = target.space.work.prices[:, None] * seconds
            if self._units:
                room = self._units.fitting(room)
        return np.where(nodes.status == CLOSED, 0.0, np.maximum(room, 0.0))


@dataclass(frozen=True, eq=False)
class Capacity:
    """How much of a measure each node's devices can take, by the number of stages to spend.

    An open device is promised one stage. Each spare stage buys a fresh device's first stage, or
    the rest of some device's room. Buying the largest of these gains, in any order, is optimistic.
    """

    room: Floats  # device × node
    promised: Floats  # device × node
    first: Floats  # device × node
    rest: Floats
    best_gains: Floats  # node × k: the sum of the k largest gains

    @classmethod
    def of(cls, measure: Measure, nodes: Nodes, reuse: bool) -> "Capacity":
        room = measure.room(nodes)
        one_stage = np.minimum(room, measure.one_stage.take(nodes.position, axis=1))
        first = one_stage * (nodes.status == FRESH)
        rest = (room - one_stage) * (one_stage > 0) * reuse
        gains = np.sort((np.vstack([first, rest]) if reuse else first).T)[:, ::-1]
        best_gains = np.zeros((len(nodes), gains.shape[1] + 1))
        np.cumsum(gains, axis=1, out=best_gains[:, 1:])
        return cls(room, one_stage - first, first, rest, best_gains)

    def total(self, spare_stages: Ints) -> Floats:
        promised: Floats = self.promised.sum(axis=0)
        return promised + self._best(np.arange(len(spare_stages)), spare_stages)

    def without(self, device: Ints, node: Ints, spare_stages: Ints) -> Floats:
        """The same for all devices but one."""
        first, rest = self.first[device, node], self.rest[device, node]
        # The others' k best gains, with one or both of this device's, are k + 1 or k + 2 gains.
        bought: Floats = np.minimum(
            self._best(node, spare_stages + 1) - np.maximum(first, rest),
            self._best(node, spare_stages + 2) - first - rest,
        )
        bought = np.minimum(bought, self._best(node, spare_stages))
        promised: Floats = self.promised.sum(axis=0)[node] - self.promised[device, node]
        return promised + bought

    def _best(self, node: Ints, count: Ints) -> Floats:
        column: Ints = np.minimum(count, self.best_gains.shape[1] - 1)
        return self.best_gains[node, column]


class Bounds:
    """The measures worth checking for one target."""

    def __init__(self, target: Target) -> None:
        space = target.space
        self._target = target
        self.measures = [Measure(target, remaining(space.work.amounts), None, memory=False)]
        start = root(target)
        if space.working is not None:
            left = space.weights_before[-1] - space.weights_before
            self.measures.append(Measure(target, left, None, memory=True))
        if space.units:
            # Counting helps only where it leaves less to spare than plain work does.
            spare = [self._spare_share(units) for units in space.units]
            plain = float(self._slack(self.measures[0], start, space.stages)[0])
            for index in np.argsort(spare, kind="stable")[:_UNIT_MEASURES]:
                if spare[index] < plain / self.measures[0].total:
                    units = space.units[index]
                    self.measures.append(Measure(target, units.left, units, memory=False))

    def survivors(self, nodes: Nodes, stages_left: int) -> Nodes:
        """The nodes that pass every bound, with their slack filled in."""
        for index, measure in enumerate(self.measures):
            slack = self._slack(measure, nodes, stages_left)
            share = (slack + measure.step) / measure.total
            # The tightest measure ranks a node; plain work breaks its many ties.
            nodes.slack = np.minimum(nodes.slack, share + 1e-3 * nodes.slack) if index else share
            nodes = nodes.keep(slack >= -measure.rounding)
        return nodes

    def _slack(self, measure: Measure, nodes: Nodes, stages_left: int) -> Floats:
        spare_stages = stages_left - (nodes.status == OPEN).sum(axis=0)
        capacity = Capacity.of(measure, nodes, self._target.reuse)
        return capacity.total(spare_stages) - measure.left[nodes.position]

    def _spare_share(self, units: Units) -> float:
        space = self._target.space
        room = np.sort(units.fitting(space.work.prices * self._target.limit))[-space.stages :]
        return float(room.sum() / units.left[0] - 1)
