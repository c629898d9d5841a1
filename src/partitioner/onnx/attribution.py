"""Sharing the times of onnxruntime's optimised kernels among the nodes that they replaced."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from onnx import GraphProto, NodeProto

from partitioner.onnx import protos
from partitioner.onnx.values import Step

_TAG = re.compile(r"<(\d+)>")


def tag(step: Step) -> str:
    """A node name that can still be found in the name of a kernel derived from it."""
    return f"<{step.serial}>"


def attribute_times(
    steps: Sequence[Step], optimized: GraphProto, kernel_seconds: Mapping[str, float]
) -> dict[Step, float]:
    """Seconds for each step. A kernel that cannot be traced at all is left out."""
    maker = {value.name: step for step in steps for value in step.makes}
    by_serial = {step.serial: step for step in steps}
    kernels = [optimized.node[index] for index in protos.needed_in_order(optimized)]
    surviving = {name for kernel in kernels for name in kernel.output if name in maker}

    anchors: list[Step | None] = []
    for kernel in kernels:
        tags = (by_serial.get(int(serial)) for serial in _TAG.findall(kernel.name))
        # The blocked-layout kernels rename their outputs, but are named after the old ones.
        layout_of = re.sub(r"(_bn|_mul)?_nchwc(_token_\d+)?$", "", kernel.name)
        outputs = (maker.get(name) for name in kernel.output if not _reorders(kernel))
        anchors.append(next(filter(None, [*outputs, maker.get(layout_of), *tags]), None))
    anchored = set(filter(None, anchors))

    shares: list[list[Step]] = [
        []
        if anchor is None
        else _replaced(anchor, anchored, surviving)
        if surviving.intersection(kernel.output)
        else [anchor]
        for kernel, anchor in zip(kernels, anchors, strict=True)
    ]
    _attach_helpers(kernels, shares)
    seconds: defaultdict[Step, float] = defaultdict(float)
    for kernel, covered in zip(kernels, shares, strict=True):
        sizes = [step.flops + 1 for step in covered]
        for step, size in zip(covered, sizes, strict=True):
            seconds[step] += kernel_seconds.get(kernel.name, 0.0) * size / sum(sizes)
    return seconds


def _reorders(kernel: NodeProto) -> bool:
    return kernel.op_type in ("ReorderInput", "ReorderOutput")


def _replaced(anchor: Step, anchored: set[Step], surviving: set[str]) -> list[Step]:
    """The anchor, and the nodes before it whose results the optimiser did away with."""
    found, pending = {anchor: None}, [anchor]
    while pending:
        for value in pending.pop().reads.values():
            step = value.step
            gone = not value.constant and value.name not in surviving
            if gone and step is not None and step not in anchored and step not in found:
                found[step] = None
                pending.append(step)
    return list(found)


def _attach_helpers(kernels: Sequence[NodeProto], shares: list[list[Step]]) -> None:
    """A kernel that the optimiser added, such as a change of layout, counts with a neighbour."""
    made_by = {name: index for index, kernel in enumerate(kernels) for name in kernel.output}
    before = [[made_by[name] for name in k.input if name and name in made_by] for k in kernels]
    for index, earlier in enumerate(before):
        if not shares[index] and earlier:
            shares[index] = shares[max(earlier)][:1]
    for index in reversed(range(len(kernels))):
        for other in before[index]:
            shares[other] = shares[other] or shares[index][:1]
