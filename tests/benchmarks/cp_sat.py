"""Baseline: the throughput problem for OR-Tools CP-SAT, with a Boolean a layer and device."""

from collections import defaultdict
from itertools import pairwise, permutations
from math import ceil, floor

from ortools.sat.python import cp_model

from tests.benchmarks.baseline import Answer, Flow, Instance

WORKERS = 2
# CP-SAT needs integers. With this many ticks in the shortest conceivable period, rounding stays
# well below the default gap.
TICKS_PER_PERIOD = 10_000_000


def search(instance: Instance, time_limit: float, gap: float) -> Answer:
    """Solve `instance`. The seconds leave out building the model in Python."""
    formulation = _Formulation(instance)
    solver = cp_model.CpSolver()
    solver.parameters.num_workers = WORKERS
    solver.parameters.max_time_in_seconds = time_limit
    solver.parameters.relative_gap_limit = gap
    status = solver.solve(formulation.model)
    if status == cp_model.MODEL_INVALID:
        raise RuntimeError(f"CP-SAT rejected the model: {formulation.model.validate()}")
    found = status in (cp_model.OPTIMAL, cp_model.FEASIBLE)
    finished = status in (cp_model.OPTIMAL, cp_model.INFEASIBLE)
    return Answer(formulation.placement(solver) if found else None, finished, solver.wall_time)


class _Formulation:
    """Helper Booleans are only forced up: each adds cost, so the solver keeps the rest at 0."""

    def __init__(self, instance: Instance) -> None:
        self.instance = instance
        self.model = cp_model.CpModel()
        self.devices = range(len(instance.devices))
        self.pairs = list(permutations(self.devices, 2))
        # For each device, link or channel: the (seconds, Boolean) terms of its busy time.
        self.loads: dict[object, list[tuple[float, cp_model.IntVar]]] = defaultdict(list)
        self.layer_on = [[self._boolean() for _ in self.devices] for _ in instance.layers]
        fixed_on = [[self.model.new_constant(a == b) for b in self.devices] for a in self.devices]
        self.end_on = self.layer_on + fixed_on

        self._place_layers()
        self._limit_splits()
        for device in self.devices:
            self._count_stages(device)
            self._limit_memory(device)
        for flow in instance.flows:
            self._charge_links(flow)
            self._charge_copies(flow)
        self._minimise_period()

    def placement(self, solver: cp_model.CpSolver) -> list[int]:
        return [[solver.value(on) for on in row].index(1) for row in self.layer_on]

    def _boolean(self) -> cp_model.IntVar:
        return self.model.new_bool_var("")

    def _any_of(self, conjunctions: list[tuple]) -> cp_model.IntVar:
        """Return a Boolean that is true whenever all the literals of some conjunction are."""
        result = self._boolean()
        for literals in conjunctions:
            self.model.add_bool_or([result, *(~literal for literal in literals)])
        return result

    def _place_layers(self) -> None:
        for row, seconds in zip(self.layer_on, self.instance.seconds, strict=True):
            self.model.add_exactly_one(row)
            for device in self.devices:
                self.loads[device].append((seconds[device], row[device]))
        for layer, device in self.instance.pins.items():
            self.model.add(self.layer_on[layer][device] == 1)

    def _limit_splits(self) -> None:
        splits = [
            self._any_of([(before[device], ~after[device]) for device in self.devices])
            for before, after in pairwise(self.layer_on)
        ]
        self.model.add(sum(splits) <= self.instance.max_splits)

    def _count_stages(self, device: int) -> None:
        overhead = self.instance.devices[device].stage_overhead
        if self.instance.reuse and not overhead:
            return
        on = [row[device] for row in self.layer_on]
        starts = [on[0], *(self._any_of([(~before, after)]) for before, after in pairwise(on))]
        self.loads[device] += [(overhead, start) for start in starts]
        if not self.instance.reuse:
            self.model.add_at_most_one(starts)

    def _limit_memory(self, device: int) -> None:
        memory = self.instance.devices[device].memory
        if memory is None:
            return
        working = self.model.new_int_var(0, floor(memory), "")
        held = []
        for layer, row in zip(self.instance.layers, self.layer_on, strict=True):
            held.append(ceil(layer.weight_bytes) * row[device])
            self.model.add(working >= ceil(layer.working_bytes) * row[device])
        for size, users in self.instance.constants:
            used = self._any_of([(self.layer_on[user][device],) for user in users])
            held.append(ceil(size) * used)
        self.model.add(sum(held) + working <= floor(memory))

    def _arrives(self, flow: Flow, device: int) -> cp_model.IntVar:
        made_here = self.end_on[flow.origin][device]
        return self._any_of([(~made_here, self.end_on[end][device]) for end in flow.readers])

    def _leaves(self, flow: Flow, device: int) -> cp_model.IntVar:
        made_here = self.end_on[flow.origin][device]
        return self._any_of([(made_here, ~self.end_on[end][device]) for end in flow.readers])

    def _charge_links(self, flow: Flow) -> None:
        bandwidths = {self.instance.bandwidth[a][b] for a, b in self.pairs}
        if self.instance.shared and len(bandwidths) == 1 and 0 not in bandwidths:
            # On a uniform channel the sender is irrelevant: a Boolean a device, not a pair.
            seconds = flow.bytes / bandwidths.pop()
            self.loads["channel"] += [(seconds, self._arrives(flow, b)) for b in self.devices]
            return
        for a, b in self.pairs:
            sender = self.end_on[flow.origin][a]
            sent = self._any_of([(sender, self.end_on[end][b]) for end in flow.readers])
            if bandwidth := self.instance.bandwidth[a][b]:
                link = "channel" if self.instance.shared else (a, b)
                self.loads[link].append((flow.bytes / bandwidth, sent))
            else:
                self.model.add(sent == 0)

    def _charge_copies(self, flow: Flow) -> None:
        for device in self.devices:
            if bandwidth := self.instance.devices[device].copy_bandwidth:
                copies = self._arrives(flow, device), self._leaves(flow, device)
                self.loads[device] += [(flow.bytes / bandwidth, copy) for copy in copies]

    def _minimise_period(self) -> None:
        least_work = sum(min(seconds) for seconds in self.instance.seconds)
        tick = (least_work / len(self.devices) or 1.0) / TICKS_PER_PERIOD
        loads = [
            [(round(seconds / tick), boolean) for seconds, boolean in terms]
            for terms in self.loads.values()
        ]
        longest = max(sum(ticks for ticks, _ in terms) for terms in loads)
        period = self.model.new_int_var(0, longest, "period")
        for terms in loads:
            self.model.add(sum(ticks * boolean for ticks, boolean in terms) <= period)
        self.model.minimize(period)
