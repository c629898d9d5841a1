"""An ONNX model as a cost graph."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from partitioner.errors import InputError, listing
from partitioner.layer import Layer, Tensor
from partitioner.model import Model
from partitioner.onnx import probing, protos
from partitioner.onnx.grouping import Group, find_groups
from partitioner.onnx.inputs import Inputs, InputShapes, SampleInputs, made_up_frame
from partitioner.onnx.sessions import OnnxRuntimeError
from partitioner.onnx.source import OnnxModel, Source, place_of
from partitioner.onnx.tracing import Tracer
from partitioner.onnx.values import Array, Step, Trace, Value, stored_bytes

# A shared constant this small, such as an axis or a scale, counts only at its first reader.
_TRIVIAL_BYTES = 64


@dataclass(frozen=True, eq=False)
class Imported:
    model: Model
    source: Source
    trace: Trace
    groups: list[Group]
    frame: dict[str, Array] | None  # the user's sample, completed


def import_model(model: OnnxModel, shapes: InputShapes, samples: SampleInputs) -> Imported:
    source = Source.open(model)
    with place_of(model), source.blaming_damage():
        inputs = Inputs(source.proto.graph, shapes, samples)
        origin = inputs.origin(source.fingerprint)
        frame = None if inputs.samples is None else made_up_frame(origin) | inputs.samples
        try:
            tracer, trace = _sized_trace(source, inputs, frame)
        except OnnxRuntimeError as error:
            raise InputError(
                f"it does not run: check the inputs, and that onnxruntime is new enough. {error}"
            ) from None
        groups = find_groups(trace)
        if not groups:
            raise InputError("no output is computed from an input, so there is nothing to place")
        layers, tensors = _cost_graph(trace, groups)
    if tracer.without_rule:
        warnings.warn(
            f"no FLOP rule for {listing(sorted(tracer.without_rule), 20)}: counted as one FLOP an "
            "element. pt.onnx.profile measures the real time",
            stacklevel=3,
        )
    if partly := [step.label for step in trace.steps if not step.fully_counted]:
        warnings.warn(
            f"some work inside {listing(partly)} depends on the data, and is left out of the "
            "FLOPs. pt.onnx.profile measures the real time",
            stacklevel=3,
        )
    return Imported(
        Model(layers, tensors, source.name, origin=origin), source, trace, groups, frame
    )


def _sized_trace(
    source: Source, inputs: Inputs, frame: dict[str, Array] | None
) -> tuple[Tracer, Trace]:
    tracer = Tracer(source, inputs)
    trace = tracer.trace_model()
    if frame is not None and any(value.dynamic for step in trace.steps for value in step.makes):
        tracer = Tracer(source, inputs, probing.run_whole(source, trace.steps, trace.inputs, frame))
        trace = tracer.trace_model()
    if step := next((step for step in trace.steps if not step.is_sized), None):
        cause = f"cannot find the size of {step.makes[0].name!r}, from {protos.describe(step.node)}"
        if frame is None and step.makes[0].dynamic:
            raise InputError(f"{cause}: it depends on the data, so pass typical sample_inputs")
        raise InputError(f"{cause}: it is no tensor, so export the model without that part")
    return tracer, trace


def _cost_graph(trace: Trace, groups: Sequence[Group]) -> tuple[list[Layer], list[Tensor]]:
    readers: defaultdict[Value, list[int]] = defaultdict(list)
    for index, group in enumerate(groups):
        live = [value for value in group.reads if not value.constant]
        for value in (*live, *_weights(group.reads)):
            readers[value].append(index)
    maker = dict.fromkeys(trace.inputs, -1)
    maker |= {value: index for index, group in enumerate(groups) for value in group.makes}
    names, outputs = [group.head.label for group in groups], set(trace.outputs)

    tensors = []
    alive = np.zeros(len(groups) + 1)  # the change in live bytes at each layer
    for value, made in maker.items():
        if made < 0 or value in readers or value in outputs:
            if value.form.element == TensorProto.STRING:
                raise InputError(f"cannot find the size of {value.name!r}, which holds text")
            size, read = value.form.bytes, readers.get(value, [])
            producer = None if made < 0 else names[made]
            consumers = [names[index] for index in read]
            tensors.append(Tensor(value.name, size, producer, consumers, output=value in outputs))
            alive[max(made, 0)] += size
            alive[len(groups) if value in outputs else max(read, default=-1) + 1] -= size

    weights = [sum(map(_bytes_in_bodies, group.steps)) for group in groups]
    for value, read in readers.items():
        if value.constant:
            size = value.form.bytes if value.stored is None else stored_bytes(value.stored)
            if len(read) > 1 and size > _TRIVIAL_BYTES:
                consumers = [names[index] for index in read]
                tensors.append(Tensor(value.name, size, None, consumers, constant=True))
            else:
                weights[read[0]] += size
    layers = [
        Layer(
            group.head.label,
            sum(step.flops for step in group.steps),
            op=group.head.node.op_type,
            weight_bytes=weight,
            working_bytes=working,
            nodes=[step.label for step in group.steps],
        )
        for group, weight, working in zip(groups, weights, np.cumsum(alive), strict=False)
    ]
    return layers, tensors


def _weights(values: Sequence[Value]) -> Iterator[Value]:
    """The stored tensors behind the constants among `values`, through any casts and transposes."""
    pending, seen = [value for value in values if value.constant], set()
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        if value.step is None or value.step.node.op_type in ("Constant", "ConstantOfShape"):
            yield value
        elif not value.step.is_folded:
            pending += value.step.reads.values()


def _bytes_in_bodies(step: Step) -> int:
    bodies = protos.subgraphs(step.node)
    return sum(stored_bytes(tensor) for body in bodies for tensor in protos.tensors_in(body))
