"""Models with one awkward trait each, and their multiply-adds and weights worked out by hand."""

from dataclasses import dataclass, field

import numpy as np
import onnx

from tests.onnx_io.building import build


@dataclass(frozen=True)
class Trait:
    proto: onnx.ModelProto
    multiply_adds: int
    weight_bytes: int
    options: dict = field(default_factory=dict)


def ints(*values):
    return np.array(values, np.int64)


def _clashing_names():
    proto = build(
        "(float[1,64] x) => (float[1,64] y) { a = MatMul(x, u) b = MatMul(a, u) "
        "c = MatMul(b, u) y = MatMul(c, u) }",
        u=(64, 64),
    )
    proto.graph.node[1].name, proto.graph.node[2].name = "MatMul_0", "../a"
    return proto


def _unsorted():
    proto = build(
        "(float[1,64] x) => (float[1,64] y) { y = MatMul(a, v) a = MatMul(x, u) dead = Exp(x) }",
        u=(64, 64),
        v=(64, 64),
    )
    proto.graph.input.append(onnx.helper.make_tensor_value_info("u", 1, (64, 64)))
    return proto


SQUARE = 64 * 64
QUANTISED = {"s": np.float32(0.05), "z": np.int8(0), "q": np.ones((64, 64), np.int8)}

TRAITS = {
    "open batch axis": Trait(
        build(
            "(float[N,64] x) => (float[N,64] y) { a = Gemm<transB=1>(x, u) y = MatMul(a, v) }",
            u=(32, 64),
            v=(32, 64),
        ),
        SQUARE,
        4 * SQUARE,
    ),
    "open sequence axis": Trait(
        build(
            """(int64[N,S] ids, float[N,S] mask) => (float[N,S,S] y) {
                e = Gather(table, ids) t = Transpose<perm=[0,2,1]>(e) a = MatMul(e, t)
                m = Unsqueeze(mask, one) y = Mul(a, m) }""",
            table=(10, 64),
            one=ints(1),
        ),
        2 * 24 * 24 * 64,
        4 * 640,
        {"input_shapes": {"ids": (2, 24)}},
    ),
    "computed reshape": Trait(
        build(
            """(float[N,4,64] x) => (float[N,?] y) {
                size = Shape(x) a = MatMul(x, u) b = MatMul(a, u) n = Gather(size, first)
                target = Concat<axis=0>(n, rest) y = Reshape(b, target) }""",
            u=(64, 64),
            first=ints(0),
            rest=ints(-1),
        ),
        8 * SQUARE,
        4 * SQUARE,
    ),
    "convolutions": Trait(
        build(
            """(float[2,16,20] x) => (float[2,8,?] y) {
                a = Conv<strides=[2], pads=[1,1], group=2>(x, u)
                y = ConvTranspose<strides=[2]>(a, v) }""",
            u=(32, 8, 3),
            v=(32, 8, 4),
        ),
        2 * 32 * 10 * 8 * 3 + 2 * 32 * 10 * 8 * 4,
        4 * (768 + 1024),
    ),
    "inputs left out": Trait(
        build(
            """(float[1,8,4,4] x) => (float[1,8,8,8] y) {
                a = Resize(x, , scales) b = Conv<pads=[1,1,1,1]>(a, u) y = Clip(b, , top) }""",
            scales=np.array([1, 1, 2, 2], np.float32),
            u=(8, 8, 3, 3),
            top=np.float32(1),
        ),
        512 * 72,
        4 * 581,
    ),
    "broadcast matmul and einsum": Trait(
        build(
            """(float[3,1,4,64] x) => (float[3,2,4,8] y) {
                a = MatMul(x, u) y = Einsum<equation="...ij,jk->...ik">(a, v) }""",
            u=(2, 64, 32),
            v=(32, 8),
        ),
        24 * 64 * 32 + 24 * 32 * 8,
        4 * (SQUARE + 256),
    ),
    "attention": Trait(
        build(
            "(float[1,2,16,64] x) => (float[1,2,16,64] y) { k = MatMul(x, u) "
            "y = Attention(x, k, k) }",
            opset=23,
            u=(64, 64),
        ),
        32 * SQUARE + 2 * 2 * 16 * 16 * 64,
        4 * SQUARE,
    ),
    "lstm with its first output left out": Trait(
        build(
            '(float[20,1,16] x) => (float[1,1,4] y) { "", h = LSTM<hidden_size=8>(x, w, r) '
            "y = MatMul(h, u) }",
            w=(1, 32, 16),
            r=(1, 32, 8),
            u=(8, 4),
        ),
        20 * 32 * 24 + 32,
        4 * 800,
    ),
    "if that reads outer tensors": Trait(
        build(
            """(float[1,64] x, bool c) => (float[1,64] y) {
                a = MatMul(x, u)
                y = If(c) <then_branch = t () => (float[1,64] p) { p = MatMul(a, u) },
                  else_branch = e () => (float[1,64] r) { q = MatMul(x, v) r = MatMul(q, v) }> }""",
            u=(64, 64),
            v=(64, 64),
        ),
        3 * SQUARE,
        8 * SQUARE,
    ),
    "loop that reads outer tensors": Trait(
        build(
            """(float[1,64] x) => (float[1,64] y) {
                a = Tanh(x)
                last = Loop(five, , x) <body = b (int64 i, bool c, float[1,64] h)
                    => (bool d, float[1,64] k) { d = Identity(c) m = MatMul(h, u) k = Mul(m, a) }>
                y = Tanh(last) }""",
            u=(64, 64),
            five=np.int64(5),
        ),
        5 * SQUARE,
        4 * SQUARE,
    ),
    "while loop": Trait(
        build(
            """(float[1,64] x) => (float[1,64] y) {
                last = Loop(, go, x) <body = b (int64 i, bool c, float[1,64] h)
                    => (bool d, float[1,64] k) { d = Less(i, two) k = MatMul(h, u) }>
                y = Tanh(last) }""",
            u=(64, 64),
            go=np.True_,
            two=np.int64(2),
        ),
        3 * SQUARE,
        4 * SQUARE,
    ),
    "scan": Trait(
        build(
            """(float[6,64] x) => (float[6,64] y) {
                a = Scan(x) <num_scan_inputs=1, body = b (float[64] row) => (float[64] k) {
                    k = MatMul(row, u) }>
                y = Tanh(a) }""",
            u=(64, 64),
        ),
        6 * SQUARE,
        4 * SQUARE,
    ),
    "local function": Trait(
        build(
            """(float[1,64] x) => (float[1,16] y) { a = local.Dense(x, u) y = local.Dense(a, v) }
            <domain: "local", opset_import: ["": 18]>
            Dense (p, w) => (r) { q = MatMul(p, w) r = Relu(q) }""",
            u=(64, 64),
            v=(64, 16),
        ),
        SQUARE + 1024,
        4 * (SQUARE + 1024),
    ),
    "microsoft operator": Trait(
        build(
            "(float[4,64] x) => (float[?,?] y) { a = MatMul(x, u) "
            "b = com.microsoft.BiasGelu(a, bias) y = MatMul(b, u) }",
            u=(64, 64),
            bias=(64,),
        ),
        8 * SQUARE,
        4 * (SQUARE + 64),
    ),
    "mixed types and odd outputs": Trait(
        build(
            """(float[1,64] x, int64[1] late, float[2] unused)
                => (float16[1,64] h, int64[1] n, float[1,64] a, float[1,64] x, float[64,64] u) {
                a = MatMul(x, u) b = MatMul(a, u) h = Cast<to=10>(b)
                best = ArgMax<axis=1, keepdims=0>(b) n = Add(best, late) }""",
            u=(64, 64),
        ),
        2 * SQUARE,
        4 * SQUARE,
    ),
    "sequence": Trait(
        build(
            """(float[4,64] x) => (float[4,64] y) { a = MatMul(x, u) rows = SplitToSequence(a)
                b = ConcatFromSequence<axis=0>(rows) y = MatMul(b, u) }""",
            u=(64, 64),
        ),
        8 * SQUARE,
        4 * SQUARE,
    ),
    "quantised with two readers": Trait(
        build(
            """(float[4,64] x) => (float[4,64] y) {
                xq = QuantizeLinear(x, s, z) xd = DequantizeLinear(xq, s, z)
                w = DequantizeLinear(q, s, z) a = MatMul(xd, w) r = Relu(a)
                aq = QuantizeLinear(r, s, z) ad = DequantizeLinear(aq, s, z)
                b = Add(ad, xd) c = Relu(b) bq = QuantizeLinear(c, s, z)
                y = DequantizeLinear(bq, s, z) }""",
            **QUANTISED,
        ),
        4 * SQUARE + 1024,
        SQUARE,
    ),
    "weights from nodes": Trait(
        build(
            """(float[1,64] x) => (float[1,64] y) {
                w = ConstantOfShape<value = float[1] {0.5}>(size) a = MatMul(x, w)
                wide = Cast<to=1>(half) t = Transpose(wide) b = MatMul(a, t)
                y = MatMul(b, wide) }""",
            size=ints(64, 64),
            half=np.eye(64, dtype=np.float16),
        ),
        3 * SQUARE,
        6 * SQUARE,
    ),
    "size that depends on data": Trait(
        build(
            """(float[8,64] x, float[8] keep) => (float[?] y) {
                where = NonZero(keep) rows = Squeeze(where, zero) picked = Gather(x, rows)
                a = MatMul(picked, u) n = Size(a) flat = Unsqueeze(n, zero)
                y = Reshape(a, flat) }""",
            u=(64, 64),
            zero=ints(0),
        ),
        3 * SQUARE,
        4 * SQUARE,
        {"sample_inputs": {"keep": [1.0, 0, 1, 0, 1, 0, 0, 0]}},
    ),
    "results that are only measured": Trait(
        build(
            """(int8[4,64] x) => (float[4,64] y) {
                d = DequantizeLinear(x, s) size = Shape(d)
                a = Cast<to=1>(x) unread = MatMul(a, v) same = Shape(unread)
                b = MatMul(a, u) c = Reshape(b, size) y = Reshape(c, same) }""",
            s=np.float32(0.05),
            u=(64, 64),
            v=(64, 64),
        ),
        4 * SQUARE,
        4 * SQUARE,
    ),
    "loop that fills a sequence": Trait(
        build(
            """(float[3,64] x) => (float[3,64] y) {
                none = SequenceEmpty()
                rows = Loop(three, , none) <body = b (int64 i, bool c, seq(float) old)
                    => (bool d, seq(float) new) { d = Identity(c) row = Gather(x, i)
                    m = MatMul(row, u) new = SequenceInsert(old, m) }>
                y = ConcatFromSequence<axis=0, new_axis=1>(rows) }""",
            u=(64, 64),
            three=np.int64(3),
        ),
        3 * SQUARE,
        4 * SQUARE,
    ),
    "loop with its first result unused": Trait(
        build(
            """(float[64] x) => (float[3,64] y) {
                last, all = Loop(three, , x) <body = b (int64 i, bool c, float[64] h)
                    => (bool d, float[64] k, float[64] each) {
                    d = Identity(c) k = MatMul(h, u) each = Identity(k) }>
                y = Tanh(all) }""",
            u=(64, 64),
            three=np.int64(3),
        ),
        3 * SQUARE,
        4 * SQUARE,
    ),
    "if that guards a squeeze": Trait(
        build(
            """(float[8,64] x, float[8] keep) => (float[?,?] y) {
                mask = Cast<to=9>(keep) picked = Compress<axis=0>(x, mask)
                n = Shape<end=1>(picked) single = Equal(n, one) a = MatMul(picked, u)
                y = If(single) <then_branch = t () => (float[?] p) { p = Squeeze(a, zero) },
                    else_branch = e () => (float[?,?] q) { q = Identity(a) }> }""",
            u=(64, 64),
            zero=ints(0),
            one=ints(1),
        ),
        3 * SQUARE,
        4 * SQUARE,
        {"sample_inputs": {"keep": [1.0, 0, 1, 0, 1, 0, 0, 0]}},
    ),
    "name used inside and outside a body": Trait(
        build(
            """(float[1,64] x, bool c) => (int64[?,?] p) {
                a = If(c) <then_branch = t () => (float[1,64] r) { p = Exp(x) r = MatMul(p, u) },
                    else_branch = e () => (float[1,64] q) { q = Exp(x) }>
                p = NonZero(a) }""",
            u=(64, 64),
        ),
        SQUARE,
        4 * SQUARE,
        {"sample_inputs": {"c": True}},
    ),
    "attention with narrow keys": Trait(
        build(
            """(float[1,32,16] x) => (float[1,32,64] y) {
                y = com.microsoft.Attention<num_heads=4, qkv_hidden_sizes=[8,8,64]>(x, w, b) }""",
            w=(16, 80),
            b=(80,),
        ),
        32 * 16 * 80 + 32 * 32 * (8 + 64),
        4 * 17 * 80,
    ),
    "clashing names": Trait(_clashing_names(), 4 * SQUARE, 4 * SQUARE),
    "unsorted and dead nodes": Trait(_unsorted(), 2 * SQUARE, 8 * SQUARE),
}
