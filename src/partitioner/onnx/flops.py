"""The work of each operator, at two FLOPs a multiply-add."""

import math
from collections.abc import Callable
from string import ascii_letters

from partitioner.onnx.protos import attribute
from partitioner.onnx.values import Shape, Step

REDUCTIONS = [
    f"Reduce{kind}"
    for kind in (
        "L1",
        "L2",
        "LogSum",
        "LogSumExp",
        "Max",
        "Mean",
        "Min",
        "Prod",
        "Sum",
        "SumSquare",
    )
]

# FLOPs for each element of the output.
_PER_OUTPUT = {
    0: """Cast CastLike CenterCropPad Col2Im Compress Concat ConcatFromSequence ConstantOfShape
        DepthToSpace Dropout Expand EyeLike Flatten Gather GatherBlockQuantized GatherElements
        GatherND Identity MaxUnpool OneHot Pad QLinearConcat Range Reshape ReverseSequence Scatter
        ScatterElements ScatterND SequenceAt SequenceConstruct SequenceEmpty SequenceErase
        SequenceInsert SequenceLength Shape Size Slice SpaceToDepth Split SplitToSequence Squeeze
        TensorScatter Tile Transpose Trilu Unsqueeze""",
    1: """Abs Acos Acosh Add And Asin Asinh Atan Atanh BatchNormalization Bernoulli BiasGelu
        BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Ceil Celu Clip Cos Cosh CumSum
        DequantizeLinear Div DynamicQuantizeLinear Elu Equal Erf Exp FastGelu Floor Gelu Greater
        GreaterOrEqual HardSigmoid HardSwish Hardmax IsInf IsNaN LeakyRelu Less LessOrEqual Log
        Max Mean Min Mish Mod Mul Neg Not Or PRelu Pow QLinearAdd QLinearLeakyRelu QLinearMul
        QLinearSigmoid QLinearWhere QuantizeLinear QuickGelu RandomNormal RandomNormalLike
        RandomUniform RandomUniformLike Reciprocal Relu Resize Round Selu Shrink Sigmoid Sign Sin
        Sinh Softplus Softsign Sqrt Sub Sum Swish Tan Tanh ThresholdedRelu Upsample Where Xor""",
    3: "LogSoftmax LpNormalization QLinearSoftmax RotaryEmbedding Softmax",
    5: """EmbedLayerNormalization GroupNormalization InstanceNormalization LayerNormalization LRN
        MeanVarianceNormalization RMSNormalization SimplifiedLayerNormalization
        SkipLayerNormalization SkipSimplifiedLayerNormalization""",
    8: "GridSample RoiAlign",
}
_PER_INPUT = """ArgMax ArgMin GlobalAveragePool GlobalLpPool GlobalMaxPool NonZero
    QLinearGlobalAveragePool TopK Unique"""


def of_step(step: Step, without_rule: set[str]) -> float:
    """The step's FLOPs. An operator with no rule is noted, and gets one for each element."""
    rule = _RULES.get(step.node.op_type)
    if rule is not None and step.node.domain in ("", "ai.onnx", "com.microsoft"):
        return float(rule(step))
    without_rule.add(".".join(filter(None, [step.node.domain, step.node.op_type])))
    return float(max(value.form.count for value in (*step.reads.values(), *step.makes)))


def _shape(step: Step, index: int) -> Shape:
    value = step.input(index)
    return () if value is None else value.shape


def _size(step: Step, index: int) -> int:
    return math.prod(_shape(step, index))


def _out(step: Step) -> int:
    return step.makes[0].form.count


def _conv(step: Step) -> int:
    weight = 3 if step.node.op_type == "QLinearConv" else 1
    return 2 * _out(step) * math.prod(_shape(step, weight)[1:])


def _matmul(step: Step) -> int:
    left = _shape(step, 0)
    transposed = attribute(step.node, "transA", 0) and len(left) > 1
    return 2 * _out(step) * left[-2 if transposed else -1]


def _einsum(step: Step) -> int:
    """Operands are contracted from left to right, as onnxruntime does."""
    equation = "".join(attribute(step.node, "equation").decode().split())
    terms, _, result = equation.partition("->")
    spare = "".join(chr(0x100 + axis) for axis in range(64))  # stand for the axes of "..."
    length: dict[str, int] = {}
    operands = []
    for index, term in enumerate(terms.split(",")):
        shape = _shape(step, index)
        named = sum(letter in ascii_letters for letter in term)
        letters = term.replace("...", spare[: len(shape) - named][::-1])
        for letter, size in zip(letters, shape, strict=True):
            length[letter] = max(size, length.get(letter, 0))
        operands.append(set(letters))
    kept = set(spare) | set(
        result if "->" in equation else (x for x in terms if terms.count(x) == 1)
    )
    if len(operands) == 1:
        return _size(step, 0)
    total, current = 0, operands[0]
    for index, operand in enumerate(operands[1:], 2):
        total += 2 * math.prod(length[letter] for letter in current | operand)
        current = (current | operand) & kept.union(*operands[index:])
    return total


def _attention(step: Step) -> int:
    """Queries times keys, then weights times values; Microsoft's form also projects its input."""
    query, key = _shape(step, 0), _shape(step, 1)
    operator = step.node.op_type
    past_index = {"GroupQueryAttention": 3, "MultiHeadAttention": 6, "QAttention": 8}.get(
        operator, 4
    )
    past = _shape(step, past_index)
    earlier = past[-2] if past else 0
    if step.node.domain == "com.microsoft" and operator in ("Attention", "QAttention"):
        projection = 2 * math.prod(query[:-1]) * math.prod(key)
        # Queries and keys are equally wide, and share what the values leave of the projection.
        queries = (math.prod(query[:-1]) * key[-1] - _out(step)) // 2
        return projection + 2 * (queries + _out(step)) * (query[1] + earlier)
    if len(key) not in (3, 4):  # keys and values come packed together, or with the queries
        return 4 * _out(step) * ((key or query)[1] + earlier)
    return 2 * (math.prod(query) + _out(step)) * (key[-2] + earlier)


def _recurrent(step: Step) -> int:
    return 2 * math.prod(_shape(step, 0)[:2]) * (_size(step, 1) + _size(step, 2))


def _pool(step: Step) -> int:
    return _out(step) * int(math.prod(attribute(step.node, "kernel_shape", ())))


def _times(factor: int) -> Callable[[Step], int]:
    return lambda step: factor * _out(step)


_FAMILIES: list[tuple[str, Callable[[Step], int]]] = [
    *((names, _times(factor)) for factor, names in _PER_OUTPUT.items()),
    (" ".join([_PER_INPUT, *REDUCTIONS]), lambda step: _size(step, 0)),
    ("AveragePool LpPool MaxPool QLinearAveragePool", _pool),
    ("Conv ConvInteger DeformConv FusedConv NhwcConv QLinearConv", _conv),
    ("ConvTranspose", lambda step: 2 * _size(step, 0) * math.prod(_shape(step, 1)[1:])),
    ("Gemm FusedGemm QGemm MatMul FusedMatMul MatMulInteger QLinearMatMul", _matmul),
    ("DynamicQuantizeMatMul MatMulBnb4 MatMulInteger16 MatMulIntegerToFloat MatMulNBits", _matmul),
    ("Einsum", _einsum),
    ("Attention GroupQueryAttention MultiHeadAttention QAttention", _attention),
    ("DynamicQuantizeLSTM GRU LSTM RNN", _recurrent),
]
_RULES = {name: rule for names, rule in _FAMILIES for name in names.split()}
