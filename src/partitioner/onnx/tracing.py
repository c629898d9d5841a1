"""Following a graph node by node, to find every tensor's size and every node's work.

ONNX's whole-graph inference stops at the first computed shape. Here each node is inferred with the
contents of its shape arguments, and run alone in onnxruntime if inference has no answer.
"""

import itertools
from collections import ChainMap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, numpy_helper

from partitioner.errors import InputError
from partitioner.onnx import flops, probing, protos
from partitioner.onnx.inputs import Inputs
from partitioner.onnx.probing import Observed
from partitioner.onnx.sessions import OnnxRuntimeError
from partitioner.onnx.source import Source
from partitioner.onnx.values import Form, Step, Value

# The inputs whose contents decide the shape of the output.
_SHAPE_ARGUMENTS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(["ConstantOfShape", "HannWindow", "HammingWindow", "BlackmanWindow"], (0,)),
    **dict.fromkeys(["Reshape", "Expand", "Tile", "TopK", "Split", "OneHot", "Upsample"], (1,)),
    **dict.fromkeys(["Squeeze", "Unsqueeze", "SplitToSequence", "CenterCropPad"], (1,)),
    **dict.fromkeys(["AffineGrid", "SequenceAt", "SequenceErase", *flops.REDUCTIONS], (1,)),
    **dict.fromkeys(["Col2Im", "DFT"], (1, 2)),
    **dict.fromkeys(["Pad", "STFT"], (1, 3)),
    "Compress": (1,),
    "MaxUnpool": (2,),
    "NonMaxSuppression": (0, 1),
    "NonZero": (0,),
    "Range": (0, 1, 2),
    "Resize": (1, 2, 3),
    "Slice": (1, 2, 3, 4),
    "Unique": (0,),
}
_SIZED_BY_DATA = {"Compress", "NonMaxSuppression", "NonZero", "Unique"}
_RANDOM = {"Bernoulli", "Multinomial", "RandomNormal", "RandomUniform"}
_RANDOM |= {"RandomNormalLike", "RandomUniformLike"}
_MOST_PLAUSIBLE_TRIPS = 10**6  # exporters write a while loop as one with a huge trip count


@dataclass(frozen=True, eq=False)
class Trace:
    inputs: list[Value]
    steps: list[Step]
    outputs: list[Value]

    @property
    def flops(self) -> float:
        return sum(step.flops for step in self.steps)


class Tracer:
    """Sizes that depend on data stay unknown, unless `observed` has them."""

    def __init__(self, source: Source, inputs: Inputs, observed: Observed | None = None) -> None:
        self._source, self._inputs, self._observed = source, inputs, observed or Observed()
        self._opsets = {
            "" if entry.domain == "ai.onnx" else entry.domain: entry.version
            for entry in source.proto.opset_import
        }
        self._serials = itertools.count()
        self.without_rule: set[str] = set()
        self.unsized: list[Step] = []

    def trace_model(self) -> Trace:
        given = [Value(name, form) for name, form in self._inputs.forms.items()]
        trace = self._trace(self._source.proto.graph, given, {})
        _label(trace.steps, self._source.proto.graph)
        return trace

    def _trace(self, graph: GraphProto, given: list[Value], outer: Mapping[str, Value]) -> Trace:
        own = {value.name: value for value in given}
        for tensor in graph.initializer:
            form = Form(tensor.data_type, tuple(tensor.dims))
            own[tensor.name] = Value(tensor.name, form, True, True, stored=tensor)
        for sparse in graph.sparse_initializer:
            form = Form(sparse.values.data_type, tuple(sparse.dims))
            own[sparse.values.name] = Value(sparse.values.name, form, True, True, stored=sparse)
        scope = ChainMap(own, dict(outer))
        nodes = [graph.node[index] for index in protos.needed_in_order(graph)]
        reads = [protos.reads(node) for node in nodes]
        wanted = [*itertools.chain(*reads), *(value.name for value in graph.output)]
        made = {name for node in nodes for name in node.output}
        for name in wanted:
            if name not in scope and name not in made:
                raise InputError(f"nothing makes the tensor {name!r}; export the model again")
        used, steps = set(wanted), []
        for node, names in zip(nodes, reads, strict=True):
            step = Step(node, {name: scope[name] for name in names}, next(self._serials))
            self._resolve(step, [name for name in node.output if name in used])
            own.update((value.name, value) for value in step.makes)
            steps.append(step)
        return Trace(given, steps, [scope[value.name] for value in graph.output])

    def _resolve(self, step: Step, names: list[str]) -> None:
        """Fill in what the step makes, and its work. `names` are the outputs in use."""
        node, reads = step.node, step.reads.values()
        operator = node.op_type if protos.is_standard(node) else ""
        arguments = [v for i in _SHAPE_ARGUMENTS.get(operator, ()) if (v := step.input(i))]
        knowable = operator not in _RANDOM and all(value.knowable for value in reads)
        constant = knowable and all(value.constant for value in reads)
        dynamic = any(v.dynamic for v in reads) or not all(v.constant for v in arguments)
        step.makes = [
            Value(name, Form(0), constant, knowable, dynamic, step=step) for name in names
        ]

        if operator in ("Shape", "Size") and next(iter(reads)).form.is_known:
            _fold_shape(step)
            return
        if operator in ("If", "Loop", "Scan"):
            {"If": self._if, "Loop": self._loop, "Scan": self._scan}[operator](step)
        else:
            self._infer(step, arguments)
        for value in step.makes:
            if (seen := self._observed.forms.get(value.name)) is not None:
                value.form = seen if seen.element else Form(value.form.element, None, True, ())
        if not all(value.form.is_known for value in (*reads, *step.makes)):
            self.unsized.append(step)
        elif operator not in ("If", "Loop", "Scan") and not constant:
            step.flops = flops.of_step(step, self.without_rule)

    def _infer(self, step: Step, arguments: list[Value]) -> None:
        node = step.node
        can_tell = all(value.knowable for value in arguments)
        with suppress(
            onnx.defs.SchemaError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError
        ):
            domain = "" if protos.is_standard(node) else node.domain
            schema = onnx.defs.get_schema(node.op_type, self._opsets.get(domain, 1), domain)
            data = {
                value.name: numpy_helper.from_array(probing.data_of(self._source, value))
                for value in arguments
                if value.knowable and node.op_type not in _SIZED_BY_DATA
            }
            types = {name: value.form.as_type() for name, value in step.reads.items()}
            types[""] = onnx.TypeProto()
            found = onnx.shape_inference.infer_node_outputs(schema, node, types, data)
            for value in step.makes:
                value.form = Form.of_type(found.get(value.name, onnx.TypeProto()))
        if node.op_type == "Reshape" and step.reads[node.input[0]].form.is_known:
            # Inference takes a constant target on trust; running the node finds a mismatch.
            output = step.makes[0]
            if output.form.count != step.reads[node.input[0]].form.count:
                output.form = output.form.without_shape()
        if all(value.form.is_known for value in step.makes):
            return
        if step.makes[0].knowable and node.op_type in _SIZED_BY_DATA:
            for value in step.makes:
                value.form = Form.of_data(probing.data_of(self._source, value))
        elif can_tell and all(value.form.is_known for value in step.reads.values()):
            self._run_alone(step)
        else:
            for value in step.makes:
                element = value.form.element or self._declared(value.name).element
                first = next(iter(step.reads.values())).form.element
                value.form = Form(element or first, None, value.form.is_sequence)

    def _run_alone(self, step: Step) -> Observed:
        try:
            seen = probing.run_alone(self._source, step, [value.name for value in step.makes])
        except OnnxRuntimeError as error:
            # An operator that onnxruntime lacks may still have its shapes declared in the file.
            seen = Observed({value.name: self._declared(value.name) for value in step.makes})
            if protos.is_standard(step.node) or not all(f.is_known for f in seen.forms.values()):
                shapes = ", ".join(str(value.shape) for value in step.reads.values())
                raise InputError(
                    f"cannot find the size of {step.makes[0].name!r}: "
                    f"{protos.describe(step.node)} fails on inputs of shape {shapes}. Check "
                    f"input_shapes or, for a custom operator, declare its shape in the file. "
                    f"{error}"
                ) from None
        for value in step.makes:
            form = seen.forms[value.name]
            empty = form.is_sequence and not form.element
            value.form = Form(value.form.element, None, True, ()) if empty else form
        return seen

    def _declared(self, name: str) -> Form:
        graph = self._source.proto.graph
        kind = onnx.TypeProto()
        for value in (*graph.value_info, *graph.output):
            if value.name == name:
                kind.CopyFrom(value.type)
        for axis in kind.tensor_type.shape.dim:
            if axis.dim_param in self._inputs.axes:
                axis.dim_value = self._inputs.axes[axis.dim_param][0]
        return Form.of_type(kind)

    def _if(self, step: Step) -> None:
        """The dearer branch counts, unless the condition is the same for every frame."""
        condition, names = step.reads[step.node.input[0]], ["then_branch", "else_branch"]
        if condition.constant:
            del names[bool(probing.data_of(self._source, condition).item())]
        branches = [self._trace(protos.attribute(step.node, n), [], step.reads) for n in names]
        step.flops = max(branch.flops for branch in branches)
        for value in step.makes:
            results = [b.outputs[list(step.node.output).index(value.name)] for b in branches]
            value.form = max((result.form for result in results), key=lambda form: form.count)
            value.dynamic |= any(r.dynamic or r.form != value.form for r in results)

    def _loop(self, step: Step) -> None:
        """The work of the first trip, times the trips."""
        body, most, keep_going = protos.attribute(step.node, "body"), step.input(0), step.input(1)
        carried = [step.reads[name] for name in step.node.input[2:]]
        given = [
            Value(body.input[0].name, Form(TensorProto.INT64, ()), knowable=True, data=np.array(0)),
            Value(
                body.input[1].name, Form(TensorProto.BOOL, ()), knowable=True, data=np.array(True)
            ),
        ]
        for declared, start in zip(body.input[2:], carried, strict=True):
            small = start.knowable and start.form.is_known and start.form.count <= 64
            data = probing.data_of(self._source, start) if small else None
            given.append(Value(declared.name, start.form, False, small, start.dynamic, data))
        first_trip = self._trace(body, given, step.reads)

        decided = [value for value in (most, keep_going) if value is not None]
        fixed = all(v.constant for v in decided) and (
            not keep_going or first_trip.outputs[0].knowable
        )
        trips = self._observed.trips.get(probing.first_output(step.node))
        for value in step.makes:
            result = first_trip.outputs[1 + list(step.node.output).index(value.name)]
            value.form = result.form.without_shape()
            value.dynamic |= not fixed
        if trips is None and all(value.form.is_known for value in step.reads.values()):
            if fixed:
                trips = self._run_alone(step).trips.get(probing.first_output(step.node))
            elif most and most.constant:
                trips = self._bounded_trips(step, most, first_trip, carried)
        if trips is None:
            self.unsized.append(step)
        step.flops = first_trip.flops * (trips or 0)

    def _bounded_trips(
        self, step: Step, most: Value, first_trip: Trace, carried: Sequence[Value]
    ) -> int | None:
        """A loop that may stop early counts its limit, if its results keep their shapes."""
        limit = int(probing.data_of(self._source, most).item())
        forms = [value.form for value in carried]
        if limit > _MOST_PLAUSIBLE_TRIPS or forms != [v.form for v in first_trip.outputs[1:]]:
            return None
        for value in step.makes:
            value.form = forms[list(step.node.output).index(value.name)]
        return limit

    def _scan(self, step: Step) -> None:
        body, scanned = (protos.attribute(step.node, n) for n in ("body", "num_scan_inputs"))
        starts = [step.reads[name] for name in step.node.input if name]
        if not all(value.form.is_known for value in step.reads.values()):
            for value in step.makes:
                declared = body.output[list(step.node.output).index(value.name)]
                value.form = Form.of_type(declared.type).without_shape()
            return
        forms, trips = [value.form for value in starts[:-scanned]], 0
        axes = protos.attribute(step.node, "scan_input_axes", [0] * scanned)
        for value, axis in zip(starts[-scanned:], axes, strict=True):
            shape = list(value.shape)
            trips = shape.pop(axis)
            forms.append(Form(value.form.element, tuple(shape)))
        given = [Value(each.name, form) for each, form in zip(body.input, forms, strict=True)]
        step.flops = trips * self._trace(body, given, step.reads).flops
        self._run_alone(step)


def _fold_shape(step: Step) -> None:
    """With fixed input shapes, a Shape is a constant unless its tensor's depends on the data."""
    node, measured, result = step.node, next(iter(step.reads.values())), step.makes[0]
    axes = slice(protos.attribute(node, "start", 0), protos.attribute(node, "end"))
    answer = measured.form.count if node.op_type == "Size" else measured.shape[axes]
    result.data = np.array(answer, np.int64)
    result.form = Form.of_data(result.data)
    result.knowable, result.constant = True, not measured.dynamic


def _label(steps: list[Step], graph: GraphProto) -> None:
    """Each step's own name if it has one to itself, else one that no node has."""
    nodes: Sequence[NodeProto] = graph.node
    reserved, taken = {node.name for node in nodes}, set()
    for position, step in enumerate(steps):
        label = step.node.name
        if not label.strip() or label in taken:
            label = f"{label.strip() or step.node.op_type}_{position}"
            while label in reserved or label in taken:
                label += "_"
        taken.add(label)
        step.label = label
