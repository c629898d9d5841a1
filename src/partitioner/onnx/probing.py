"""Asking onnxruntime what shape inference cannot tell."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnxruntime
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from partitioner.onnx import protos, sessions
from partitioner.onnx.assembly import assemble
from partitioner.onnx.source import Source, is_external
from partitioner.onnx.values import Array, Form, Step, Value

_MOST_KNOWN = 4096  # elements; a larger input gets zeros instead, so that no weight is read
_MOST_SECONDS = 60


@dataclass
class Observed:
    """The forms of some tensors in a real run, and each Loop's trips under its outputs' names."""

    forms: dict[str, Form] = field(default_factory=dict)
    trips: dict[str, int] = field(default_factory=dict)


def data_of(source: Source, value: Value) -> Array:
    """The contents of a knowable value."""
    if value.data is None:
        stored = value.stored
        if value.step is not None and value.step.node.op_type == "Constant":
            stored = protos.attribute(value.step.node, "value")
        if isinstance(stored, TensorProto) and not is_external(stored):
            value.data = numpy_helper.to_array(stored)
        else:
            model = assemble(source, [], [], [ValueInfoProto(name=value.name)], [value])
            value.data = _run(source, model, {}, f"computing {value.name!r}")[value.name]
    return value.data


def run_alone(source: Source, step: Step, names: Sequence[str]) -> Observed:
    """Run one node on zeros, but with the true contents of its small constant inputs."""
    fed = [v for v in step.reads.values() if not (v.knowable and v.form.count <= _MOST_KNOWN)]
    frame = {value.name: _zeros(value.form) for value in fed}
    model = assemble(source, [step], fed, [])
    return _observe(source, model, frame, names)


def run_whole(
    source: Source, steps: Sequence[Step], inputs: Sequence[Value], frame: Mapping[str, Array]
) -> Observed:
    """Run the model on the user's sample, and note the shapes that depend on its data."""
    model = assemble(source, [step for step in steps if not step.constant], inputs, [])
    dynamic = [value for step in steps for value in step.makes if value.dynamic]
    return _observe(source, model, frame, [value.name for value in dynamic])


def _observe(
    source: Source, model: ModelProto, frame: Mapping[str, Any], names: Sequence[str]
) -> Observed:
    counters = {
        _count_trips(node): list(node.output)
        for node in model.graph.node
        if node.op_type == "Loop" and any(name in names for name in node.output)
    }
    model.graph.output.extend(ValueInfoProto(name=name) for name in [*names, *counters])
    found = _run(source, model, frame, "onnxruntime")
    return Observed(
        {name: Form.of_data(found[name]) for name in names},
        {name: len(found[counter]) for counter, made in counters.items() for name in made},
    )


def _count_trips(loop: NodeProto) -> str:
    """Give a Loop one more output, with an entry for each trip."""
    body, name = next(protos.subgraphs(loop)), f"{max(loop.output)}::trips"
    body.node.append(helper.make_node("Identity", [body.input[0].name], [f"{name}::each"]))
    body.output.append(helper.make_tensor_value_info(f"{name}::each", TensorProto.INT64, None))
    loop.output.extend([""] * (len(body.output) - 2 - len(loop.output)) + [name])
    return name


def _zeros(form: Form) -> Array | list[Array]:
    if form.is_sequence:
        return [np.zeros(shape, form.dtype) for shape in form.items or ()]
    return np.zeros(form.shape or (), form.dtype)


def _run(source: Source, model: ModelProto, frame: Mapping[str, Any], what: str) -> dict[str, Any]:
    # A loop may never end on made-up data.
    options = onnxruntime.RunOptions()
    options.log_severity_level = 4
    guard = threading.Timer(_MOST_SECONDS, setattr, (options, "terminate", True))
    if any(node.op_type == "Loop" for node in model.graph.node):
        guard.start()
    try:
        with sessions.blaming(what):
            session = sessions.start(model, sessions.settings(1, optimize=False), None, source.path)
            names = [value.name for value in model.graph.output]
            return dict(zip(names, session.run(names, dict(frame), options), strict=True))
    finally:
        guard.cancel()
