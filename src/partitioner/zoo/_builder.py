"""The shape, FLOPs and parameters of each kind of layer."""

from typing import Literal

from partitioner.zoo._graph import Activation, Graph

Padding = Literal["same", "valid"]

# FLOPs per element. These are estimates, and under 1% of any model's total.
_ACTIVATION_FLOPS = {None: 0, "relu": 1, "relu6": 1, "leaky_relu": 1, "gelu": 8}
_LAYER_NORM_FLOPS = 5
_SOFTMAX_FLOPS = 5


class Builder(Graph):
    """Each method appends one layer and returns its output."""

    def conv(
        self,
        name: str,
        x: Activation,
        channels: int,
        kernel: int | tuple[int, int] = 1,
        *,
        stride: int = 1,
        padding: Padding = "same",
        groups: int = 1,
        activation: str | None = "relu",
    ) -> Activation:
        """A convolution. Any batch normalisation is folded into its weights and bias."""
        rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
        height = _window_count(x.height, rows, stride, padding)
        width = _window_count(x.width, columns, stride, padding)
        fan_in = rows * columns * x.channels // groups
        return self._weighted(name, "Conv", x, (channels, height, width), fan_in, activation)

    def linear(
        self, name: str, x: Activation, channels: int, *, activation: str | None = None
    ) -> Activation:
        """A fully connected layer over each token's channels."""
        shape = (channels, x.height, x.width)
        return self._weighted(name, "Gemm", x, shape, x.channels, activation)

    def dense(
        self, name: str, x: Activation, channels: int, *, activation: str | None = None
    ) -> Activation:
        """A fully connected layer over the whole flattened input."""
        return self._weighted(name, "Gemm", x, (channels, 1, 1), x.elements, activation)

    def pool(
        self,
        name: str,
        x: Activation,
        kernel: int,
        *,
        stride: int,
        padding: Padding = "same",
        op: Literal["MaxPool", "AveragePool"] = "MaxPool",
    ) -> Activation:
        height = _window_count(x.height, kernel, stride, padding)
        width = _window_count(x.width, kernel, stride, padding)
        flops = x.channels * height * width * kernel**2
        return self.layer(name, op, [x], (x.channels, height, width), flops=flops)

    def global_pool(self, name: str, x: Activation) -> Activation:
        return self.layer(name, "GlobalAveragePool", [x], (x.channels, 1, 1), flops=x.elements)

    def add(
        self, name: str, x: Activation, skip: Activation, *, activation: str | None = None
    ) -> Activation:
        flops = x.elements * (1 + _ACTIVATION_FLOPS[activation])
        return self.layer(name, "Add", [x, skip], x.shape, flops=flops)

    def concat(self, name: str, *parts: Activation) -> Activation:
        channels = sum(part.channels for part in parts)
        return self.layer(name, "Concat", parts, (channels, parts[0].height, parts[0].width))

    def space_to_depth(self, name: str, x: Activation, block: int) -> Activation:
        shape = (x.channels * block**2, x.height // block, x.width // block)
        return self.layer(name, "SpaceToDepth", [x], shape)

    def layer_norm(self, name: str, x: Activation) -> Activation:
        flops = x.elements * _LAYER_NORM_FLOPS
        return self.layer(
            name, "LayerNormalization", [x], x.shape, flops=flops, parameters=2 * x.channels
        )

    def softmax(self, name: str, x: Activation) -> Activation:
        return self.layer(name, "Softmax", [x], x.shape, flops=x.elements * _SOFTMAX_FLOPS)

    def _weighted(
        self,
        name: str,
        op: str,
        x: Activation,
        shape: tuple[int, int, int],
        fan_in: int,
        activation: str | None,
    ) -> Activation:
        channels, height, width = shape
        flops = channels * height * width * (2 * fan_in + _ACTIVATION_FLOPS[activation])
        return self.layer(name, op, [x], shape, flops=flops, parameters=channels * (fan_in + 1))


def _window_count(length: int, kernel: int, stride: int, padding: Padding) -> int:
    last_start = length - 1 if padding == "same" else length - kernel
    return last_start // stride + 1
