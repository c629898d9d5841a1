"""Real architectures as ONNX files, for the benchmarks that run models."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

LIGHT = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"


def with_weights(name: str, folder: Path) -> Path:
    """One of the onnx package's models, with stored random weights in place of generated ones."""
    model = onnx.load(LIGHT / f"light_{name}.onnx")
    graph, random = model.graph, np.random.default_rng(0)
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape = stored[node.input[0]]
        if len(shape) > 1:
            data = random.standard_normal(shape) / np.sqrt(shape[1:].prod())
        else:
            data = random.uniform(0.5, 1, shape)
        graph.initializer.append(numpy_helper.from_array(data.astype(np.float32), node.output[0]))
        graph.node.remove(node)
    for value in [value for value in graph.input if value.name in stored]:
        graph.input.remove(value)
    model.ir_version = 7
    onnx.save(model, folder / f"{name}.onnx")
    return folder / f"{name}.onnx"


def mobilenet_v2(folder: Path) -> Path:
    """The feature extractor at 224 × 224, with random weights and batch norms folded in."""
    random, nodes = np.random.default_rng(0), []
    weights = [numpy_helper.from_array(np.array(v, np.float32), f"at{v}") for v in (0, 6)]

    def node(operator, inputs, **attributes):
        nodes.append(helper.make_node(operator, inputs, [f"t{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def conv(tensor, inputs, outputs, size=1, stride=1, group=1, clipped=True):
        shape = (outputs, inputs // group, size, size)
        data = random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
        weights.append(numpy_helper.from_array(data.astype(np.float32), f"w{len(nodes)}"))
        layout = {"strides": [stride] * 2, "pads": [size // 2] * 4, "group": group}
        tensor = node("Conv", [tensor, weights[-1].name], **layout)
        return node("Clip", [tensor, "at0", "at6"]) if clipped else tensor

    tensor, channels = conv("image", 3, 32, size=3, stride=2), 32
    groups = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for outputs, repeats, first_stride in groups:
        for repeat in range(repeats):
            wide = channels if outputs == 16 else 6 * channels
            inner = tensor if wide == channels else conv(tensor, channels, wide)
            inner = conv(inner, wide, wide, 3, 1 if repeat else first_stride, group=wide)
            inner = conv(inner, wide, outputs, clipped=False)
            tensor, channels = node("Add", [tensor, inner]) if repeat else inner, outputs
    tensor = node("GlobalAveragePool", [conv(tensor, channels, 1280)])
    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, (1, 3, 224, 224))
    features = helper.make_tensor_value_info(tensor, onnx.TensorProto.FLOAT, (1, 1280, 1, 1))
    graph = helper.make_graph(nodes, "mobilenet_v2", [image], [features], weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, folder / "mobilenet_v2.onnx")
    return folder / "mobilenet_v2.onnx"


def minilm() -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
