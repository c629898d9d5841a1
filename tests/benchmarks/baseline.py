"""What the baselines share: a case as plain lists, and the form of an answer.

It reads only the public fields of the inputs, so the baselines also check the library's solver.
"""

from dataclasses import dataclass
from itertools import pairwise

import partitioner as pt
from tests.benchmarks.cases import Case


@dataclass(frozen=True)
class Answer:
    """A device index for each layer (`None`: no plan), and whether the search ended in time."""

    placement: list[int] | None
    finished: bool
    seconds: float


@dataclass(frozen=True)
class Flow:
    """A tensor that may cross links, from one end to others.

    End i is layer i. With L layers, end L + d stays on device d: it is the source or the sink.
    """

    bytes: float
    origin: int
    readers: list[int]


class Instance:
    """A case with layers and devices replaced by their indices."""

    def __init__(self, case: Case) -> None:
        self.layers = case.model.layers
        self.devices = case.network.devices
        self.shared = case.network.shared
        self.reuse = case.options.get("reuse", True)
        self._layer_index = {layer.name: index for index, layer in enumerate(self.layers)}
        self._device_index = {device.name: index for index, device in enumerate(self.devices)}
        self.seconds = [
            [_compute_seconds(layer, device) for device in self.devices] for layer in self.layers
        ]
        self.bandwidth = self._bandwidths(case.network)
        self.pins = {
            self._layer_index[layer]: self._device_index[device]
            for layer, device in (case.options.get("pin") or {}).items()
        }
        self.max_splits = self._split_limit(case.options.get("max_splits", "auto"))
        self.flows = self._flows(case.model, case.options.get("source"), case.options.get("sink"))
        self.constants = [
            (tensor.bytes, self._consumers(tensor))
            for tensor in case.model.tensors
            if tensor.constant
        ]

    def _consumers(self, tensor: pt.Tensor) -> list[int]:
        return sorted(self._layer_index[name] for name in tensor.consumers)

    def _bandwidths(self, network: pt.Network) -> list[list[float]]:
        linked = {frozenset(link.between): link.bandwidth for link in network.links}
        names = list(self._device_index)
        return [[linked.get(frozenset((a, b)), network.bandwidth) for b in names] for a in names]

    def _split_limit(self, max_splits: int | str | None) -> int:
        if max_splits is None:
            return len(self.layers) - 1
        if max_splits == "auto":
            pinned = [self.pins[layer] for layer in sorted(self.pins)]
            return max(len(self.devices), sum(a != b for a, b in pairwise(pinned)))
        return int(max_splits)

    def _flows(self, model: pt.Model, source: str | None, sink: str | None) -> list[Flow]:
        flows = []
        for tensor in model.tensors:
            if tensor.producer is not None:
                origin = self._layer_index[tensor.producer]
            elif source is not None and not tensor.constant:
                origin = len(self.layers) + self._device_index[source]
            else:
                continue
            readers = self._consumers(tensor)
            if tensor.output and sink is not None:
                # First, because its device is known before any layer is placed.
                readers.insert(0, len(self.layers) + self._device_index[sink])
            flows.append(Flow(tensor.bytes, origin, readers))
        return flows


def period_of(case: Case, answer: Answer) -> float | None:
    """Price a baseline's answer with the library's cost model."""
    if answer.placement is None:
        return None
    placement = {
        layer.name: case.network.devices[device].name
        for layer, device in zip(case.model.layers, answer.placement, strict=True)
    }
    ends = {end: case.options.get(end) for end in ("source", "sink")}
    return pt.evaluate(case.model, case.network, placement, **ends).period


def _compute_seconds(layer: pt.Layer, device: pt.Device) -> float:
    if device.kind in layer.seconds:
        return layer.seconds[device.kind]
    return layer.flops / device.rate
