"""Baseline: the layer-by-layer branch and bound of Feltin et al. (2023), in plain Python.

It goes depth-first, one layer a level, and stops splitting at `max_splits`. The paper bounds a
partial placement by padding it with its last device, which can prune the optimum on a graph with
skip connections. Here the bound is the busiest device or link so far, and a transfer counts only
once both of its ends are placed.
"""

from collections import defaultdict
from dataclasses import dataclass
from math import inf
from time import perf_counter

from tests.benchmarks.baseline import Answer, Flow, Instance

_BEFORE_ANY_LAYER = -1


def search(instance: Instance, time_limit: float, gap: float) -> Answer:
    start = perf_counter()
    tree = _Tree(instance)
    best_placement, cutoff = None, inf
    stack = [tree.root()]
    while stack and perf_counter() - start < time_limit:
        node = stack.pop()
        if node.bound >= cutoff:
            continue
        tree.enter(node)
        if node.layer == len(instance.layers) - 1:
            best_placement = tree.device_of[: len(instance.layers)]
            cutoff = node.bound * (1 - gap)
        else:
            stack += tree.children(node)
    return Answer(best_placement, not stack, perf_counter() - start)


@dataclass(slots=True)
class _Node:
    """A placement of the layers up to `layer`. Its bound is infinite if it breaks a limit."""

    layer: int
    device: int | None
    bound: float
    stages: tuple[int, ...]
    compute: list[float]
    transfer: dict[object, float]
    weights: list[float]
    working: list[float]


class _Tree:
    def __init__(self, instance: Instance) -> None:
        self.instance = instance
        self.devices = range(len(instance.devices))
        # Going depth-first, all open nodes share this record of their ancestors' devices.
        self.device_of = [0] * len(instance.layers) + list(self.devices)
        self.reads_settled_by = defaultdict(list)
        for flow in instance.flows:
            for index, reader in enumerate(flow.readers):
                layers = [end for end in (flow.origin, reader) if end < len(instance.layers)]
                last = max(layers, default=_BEFORE_ANY_LAYER)
                self.reads_settled_by[last].append((flow, reader, flow.readers[:index]))
        self.constants_used_by = defaultdict(list)
        for size, users in instance.constants:
            for index, user in enumerate(users):
                self.constants_used_by[user].append((size, users[:index]))

    def root(self) -> _Node:
        zeros = [0.0] * len(self.devices)
        node = _Node(_BEFORE_ANY_LAYER, None, 0.0, (), zeros[:], {}, zeros, zeros)
        self._charge_reads(node)
        return node

    def enter(self, node: _Node) -> None:
        if node.device is not None:
            self.device_of[node.layer] = node.device

    def children(self, node: _Node) -> list[_Node]:
        """Return the ways to place the next layer, the most promising last."""
        children = [self._child(node, device) for device in self._next_devices(node)]
        children.sort(key=lambda child: (child.bound, child.device != node.device), reverse=True)
        return children

    def _next_devices(self, node: _Node) -> list[int]:
        if len(node.stages) > self.instance.max_splits:
            devices = [node.device]
        elif self.instance.reuse:
            devices = self.devices
        else:
            devices = [device for device in self.devices if device not in node.stages[:-1]]
        pin = self.instance.pins.get(node.layer + 1)
        return [device for device in devices if pin in (None, device)]

    def _child(self, parent: _Node, device: int) -> _Node:
        node = _Node(
            parent.layer + 1,
            device,
            parent.bound,
            parent.stages,
            parent.compute[:],
            parent.transfer,
            parent.weights,
            parent.working,
        )
        self.enter(node)
        node.compute[device] += self.instance.seconds[node.layer][device]
        if device != parent.device:
            node.stages += (device,)
            node.compute[device] += self.instance.devices[device].stage_overhead
        self._charge_reads(node)
        self._charge_memory(node, device)
        return node

    def _charge_reads(self, node: _Node) -> None:
        for flow, reader, earlier_readers in self.reads_settled_by[node.layer]:
            sender, receiver = self.device_of[flow.origin], self.device_of[reader]
            if sender == receiver:
                continue
            reached = {self.device_of[end] for end in earlier_readers} - {sender}
            if receiver not in reached:
                self._charge_link(node, flow, sender, receiver)
                self._charge_copy(node, flow, receiver)
            if not reached:
                self._charge_copy(node, flow, sender)
        node.bound = max(node.bound, *node.compute)

    def _charge_link(self, node: _Node, flow: Flow, sender: int, receiver: int) -> None:
        bandwidth = self.instance.bandwidth[sender][receiver]
        link = "channel" if self.instance.shared else (sender, receiver)
        busy = node.transfer.get(link, 0.0) + (flow.bytes / bandwidth if bandwidth else inf)
        node.transfer = node.transfer | {link: busy}
        node.bound = max(node.bound, busy)

    def _charge_copy(self, node: _Node, flow: Flow, device: int) -> None:
        if bandwidth := self.instance.devices[device].copy_bandwidth:
            node.compute[device] += flow.bytes / bandwidth

    def _charge_memory(self, node: _Node, device: int) -> None:
        memory = self.instance.devices[device].memory
        if memory is None:
            return
        layer = self.instance.layers[node.layer]
        node.weights, node.working = node.weights[:], node.working[:]
        node.weights[device] += layer.weight_bytes
        for size, earlier_users in self.constants_used_by[node.layer]:
            if all(self.device_of[user] != device for user in earlier_users):
                node.weights[device] += size
        node.working[device] = max(node.working[device], layer.working_bytes)
        if node.weights[device] + node.working[device] > memory:
            node.bound = inf
