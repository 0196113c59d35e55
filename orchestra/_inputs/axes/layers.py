"""Operators in which axes meet each other, or weights. Each rule gives the shape of the first output."""

from __future__ import annotations

from orchestra._inputs.axes import terms
from orchestra._inputs.axes.layouts import Rule, broadcast
from orchestra._inputs.axes.terms import SizeTerm
from orchestra._inputs.axes.trace import Form, TracedNode, UnknownError

KEEP_SHAPE = frozenset(
    """Abs Atan BatchNormalization BiasGelu Cast CastLike Ceil Celu Clip Cos CumSum DequantizeLinear Dropout
    DynamicQuantizeLinear Elu Erf Exp FastGelu Floor Gelu GroupNorm GroupNormalization HardSigmoid HardSwish
    Identity InstanceNormalization IsInf IsNaN LRN LayerNormalization LeakyRelu Log LogSoftmax LpNormalization
    Mish Neg Normalizer Not PRelu QuantizeLinear QuickGelu RMSNormalization Reciprocal Relu RotaryEmbedding
    Round Scaler ScatterElements ScatterND Selu Sigmoid Sign SimplifiedLayerNormalization Sin
    SkipLayerNormalization SkipSimplifiedLayerNormalization Softmax Softplus Softsign Sqrt Tan Tanh
    Trilu""".split()  # noqa: SIM905 - a word on each line would fill the file
)
_ELEMENTWISE = (
    *("Add", "Sub", "Mul", "Div", "Pow", "Mod", "Max", "Min", "Sum", "Mean", "Where"),
    *("And", "Or", "Xor", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"),
)


def elementwise(call: TracedNode) -> Form:
    return broadcast(call, *[call.shape(slot) for slot in range(len(call.inputs))])


def matmul(call: TracedNode) -> Form:
    left, right = call.shape(), call.shape(3 if call.node.op_type == "QLinearMatMul" else 1)
    if len(right) == 1:
        call.equal(left[-1], right[0])
        return left[:-1]
    call.equal(left[-1], right[-2])
    return (*broadcast(call, left[:-2], right[:-2]), *left[-2:-1], right[-1])


def packed_matmul(call: TracedNode) -> Form:
    call.equal(call.shape()[-1], call.attribute("K"))
    return (*call.shape()[:-1], call.attribute("N"))


def packed_gather(call: TracedNode) -> Form:
    return (*call.shape(1), None)


def gemm(call: TracedNode) -> Form:
    rows, inner = call.shape()[:: -1 if call.attribute("transA") else 1]
    weight_inner, columns = call.shape(1)[:: -1 if call.attribute("transB") else 1]
    call.equal(inner, weight_inner)
    return rows, columns


def convolution(call: TracedNode) -> Form:
    shape, weight = call.shape(), call.shape(3 if call.node.op_type == "QLinearConv" else 1)
    channels = call.equal(shape[1], terms.multiply(weight[1], call.attribute("group", 1)))
    if len(shape) == 3 and channels == 1 and call.attribute("strides", [1])[0] > 1:
        call.role(shape[2], "samples")
    return (shape[0], weight[0], *_slide(call, shape[2:], weight[2:]))


def pool(call: TracedNode) -> Form:
    shape = call.shape()
    return (*shape[:2], *_slide(call, shape[2:], call.attribute("kernel_shape")))


def global_pool(call: TracedNode) -> Form:
    return tuple(size if axis < 2 else 1 for axis, size in enumerate(call.shape()))


def _geometry(call: TracedNode, kernel: Form) -> list[tuple[int, int, int]]:
    """Give the span, the stride and the whole padding on each axis."""
    count = len(kernel)
    strides, dilations = (call.attribute(name) or [1] * count for name in ("strides", "dilations"))
    pads = call.attribute("pads") or [0] * 2 * count
    same = call.attribute("auto_pad", b"").startswith(b"SAME")
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]  # type: ignore[operator]
    return [
        (span, strides[axis], span - 1 if same else pads[axis] + pads[axis + count])
        for axis, span in enumerate(spans)
    ]


def _slide(call: TracedNode, sizes: Form, kernel: Form) -> list[SizeTerm]:
    result = []
    for size, (span, stride, padding) in zip(sizes, _geometry(call, kernel), strict=True):
        if call.attribute("ceil_mode"):
            padding += stride - 1
        # A padded layer is meant for a whole number of strides, and an unpadded one for whole windows.
        overhang = min(max(stride + padding - span, 0), stride - 1) if padding else 0
        result.append(call.positive(terms.windows(terms.add(size, padding), span, stride, overhang)))
    return result


def transposed_convolution(call: TracedNode) -> Form:
    shape, weight = call.shape(), call.shape(1)
    call.equal(shape[1], weight[0])
    extras = call.attribute("output_padding") or [0] * len(shape[2:])
    sizes = [
        terms.add(terms.multiply(size, stride), span - stride - padding + extra)
        for size, extra, (span, stride, padding) in zip(
            shape[2:], extras, _geometry(call, weight[2:]), strict=True
        )
    ]
    if call.attribute("output_shape") or call.attribute("auto_pad", b"").startswith(b"SAME"):
        sizes = [None] * len(sizes)
    return (shape[0], terms.multiply(weight[1], call.attribute("group", 1)), *sizes)


def stft(call: TracedNode) -> Form:
    batch, samples = call.shape()[:2]
    call.role(samples, "samples")
    span = call.value(3).item() if call.has(3) else call.shape(2)[0]
    return batch, call.positive(terms.windows(samples, span, call.value(1).item())), None, 2  # type: ignore[arg-type]


def recurrent(call: TracedNode) -> Form:
    batch_first = bool(call.attribute("layout"))
    steps, batch, features = call.maybe(0) or (None, None, None)
    if batch_first:
        steps, batch = batch, steps
    directions = 2 if call.attribute("direction") == b"bidirectional" else 1
    hidden = call.attribute("hidden_size")
    if call.node.op_type != "DynamicQuantizeLSTM":
        call.equal(features, (call.maybe(1) or (None,))[-1])
    call.role(steps, "time")
    call.role(batch, "batch")
    if lengths := call.maybe(4):
        call.equal(lengths[0], batch)
    call.trace.demands.states.update(filter(None, call.inputs[5:7]))
    for state in filter(None, (call.maybe(5), call.maybe(6))):
        layers, rows = (state[1], state[0]) if batch_first else state[:2]
        call.role(rows, "batch")
        call.equal(rows, batch)
        call.equal(layers, directions)
        call.equal(state[2], hidden)
    last = (batch, directions, hidden) if batch_first else (directions, batch, hidden)
    call.trace.shapes.update(dict.fromkeys(call.node.output[1:], last))
    return (batch, steps, directions, hidden) if batch_first else (steps, directions, batch, hidden)


def grouped_attention(call: TracedNode) -> Form:
    batch, tokens, width = call.maybe(0) or (None, None, None)
    heads, shared_heads = call.attribute("num_heads"), call.attribute("kv_num_heads")
    head_size = terms.divide(width, heads if call.has(1) else heads + 2 * shared_heads)
    for past in filter(None, (call.maybe(3), call.maybe(4))):
        call.equal(past[0], batch)
        call.equal(past[1], shared_heads)
        call.equal(past[3], head_size)
        # A past of a fixed size is a buffer, of which any part may be in use.
        if not isinstance(past[2], int) and (total := call.trace.value(call.inputs[6])) is not None:
            call.equal(total.item(), terms.add(past[2], tokens))
    return batch, tokens, terms.multiply(head_size, heads)


def multi_head_attention(call: TracedNode) -> Form:
    batch, tokens, width = call.shape()
    heads = call.attribute("num_heads")
    for past in filter(None, (call.maybe(6), call.maybe(7))):
        call.equal(past[0], batch)
        call.equal(past[1], heads)
        call.equal(past[3], terms.divide(width, heads))
    return batch, tokens, (call.maybe(2) or (None,))[-1]


def attention(call: TracedNode) -> Form:
    query = call.shape()
    if call.node.domain == "com.microsoft":
        if past := call.maybe(4):
            call.equal(past[1], query[0])
            call.equal(past[2], call.attribute("num_heads"))
            call.equal(past[4], terms.divide(call.shape(1)[-1], 3 * call.attribute("num_heads")))
        return (*query[:2], None)
    keys = call.shape(1)
    total, heads = keys[-2], keys[1] if len(keys) == 4 else call.attribute("kv_num_heads")
    call.equal(keys[0], query[0])
    for slot in (4, 5):
        if past := call.maybe(slot):
            new = call.shape(slot - 3)
            call.equal(past[0], query[0])
            call.equal(past[1], heads)
            call.equal(past[3], new[3] if len(new) == 4 else terms.divide(new[2], heads))
            total = terms.add(keys[-2], past[2])
    if mask := call.maybe(3):
        broadcast(call, mask, (query[0], 1, query[-2], total))
    return (*query[:-1], None)


def einsum(call: TracedNode) -> Form:
    operands, result = call.attribute("equation").decode().replace(" ", "").split("->")
    if "." in operands:
        raise UnknownError
    sizes: dict[str, SizeTerm] = {}
    for slot, letters in enumerate(operands.split(",")):
        for letter, size in zip(letters, call.shape(slot), strict=True):
            (sizes[letter],) = broadcast(call, (sizes.get(letter, 1),), (size,))
    return tuple(sizes[letter] for letter in result)


RULES: dict[str, Rule] = {
    **dict.fromkeys(_ELEMENTWISE, elementwise),
    **dict.fromkeys(("MatMul", "MatMulInteger", "QLinearMatMul", "DynamicQuantizeMatMul"), matmul),
    **dict.fromkeys(("MatMulNBits", "MatMulBnb4"), packed_matmul),
    **dict.fromkeys(("Conv", "ConvInteger", "QLinearConv", "FusedConv"), convolution),
    **dict.fromkeys(("MaxPool", "AveragePool", "LpPool"), pool),
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool"), global_pool),
    **dict.fromkeys(("LSTM", "GRU", "RNN", "DynamicQuantizeLSTM"), recurrent),
    "GatherBlockQuantized": packed_gather,
    "Gemm": gemm,
    "Einsum": einsum,
    "Attention": attention,
    "ConvTranspose": transposed_convolution,
    "STFT": stft,
    "GroupQueryAttention": grouped_attention,
    "MultiHeadAttention": multi_head_attention,
}
