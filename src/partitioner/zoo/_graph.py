"""Collects layers as they are declared, and wires them into a `Model`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

from partitioner.layer import Layer, Tensor
from partitioner.model import Model

FLOAT32_BYTES = 4


@dataclass(frozen=True)
class Activation:
    """A tensor of shape channels × height × width. A sequence has a row for each token."""

    name: str
    channels: int
    height: int = 1
    width: int = 1

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.channels, self.height, self.width

    @property
    def elements(self) -> int:
        return prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.elements * FLOAT32_BYTES


class Graph:
    """A model under construction, whose one input is a square RGB image."""

    def __init__(self, name: str, image_size: int) -> None:
        self.image = Activation("image", 3, image_size, image_size)
        self._name = name
        self._layers: list[Layer] = []
        self._producer: dict[Activation, int] = {}
        self._consumers: dict[Activation, list[int]] = {self.image: []}

    def layer(
        self,
        name: str,
        op: str,
        inputs: Sequence[Activation],
        shape: tuple[int, int, int],
        *,
        flops: int = 0,
        parameters: int = 0,
    ) -> Activation:
        """Append a layer, and return the tensor that it produces."""
        position = len(self._layers)
        self._layers.append(Layer(name, flops, op=op, weight_bytes=parameters * FLOAT32_BYTES))
        for activation in inputs:
            self._consumers[activation].append(position)
        result = Activation(f"{name}.out", *shape)
        self._producer[result] = position
        self._consumers[result] = []
        return result

    def finish(self, output: Activation) -> Model:
        """Return the model that computes `output`."""
        layers = [
            replace(layer, working_bytes=alive)
            for layer, alive in zip(self._layers, self._bytes_alive(), strict=True)
        ]
        tensors = [
            Tensor(
                activation.name,
                activation.bytes,
                None if activation == self.image else layers[self._producer[activation]].name,
                tuple(layers[position].name for position in consumers),
                output=activation == output,
            )
            for activation, consumers in self._consumers.items()
        ]
        return Model(layers, tensors, self._name)

    def _bytes_alive(self) -> list[int]:
        alive = [0] * len(self._layers)
        for activation, consumers in self._consumers.items():
            first = self._producer.get(activation, 0)
            for position in range(first, max(consumers, default=first) + 1):
                alive[position] += activation.bytes
        return alive
