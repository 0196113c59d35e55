"""Small language models with each kind of cache, and with faults planted in it."""

import json

import numpy as np
import onnx
from onnx import helper, numpy_helper

from orchestra._models import builtin

FAULTS = ("cache ignored", "cache a position out", "cache lost after 100 tokens")
_HEADER = '<ir_version: 10, opset_import: ["" : 17, "com.microsoft" : 1]> g '


def _constant(proto, name, value, dtype=np.int64):
    if name not in {tensor.name for tensor in proto.graph.initializer}:
        proto.graph.initializer.append(numpy_helper.from_array(np.array(value, dtype), name))
    return name


def _pasts(proto):
    return [
        value.name
        for value in proto.graph.input
        if value.name.startswith("past") and "encoder" not in value.name
    ]


def plant(proto, fault, prompt_tokens=0):
    """Spoil what any decoder with a growing cache reads of its past. Gives the first step that goes wrong."""
    added, node = [], helper.make_node
    one, two, minus, end = (_constant(proto, f"fault_{n}", [n]) for n in (1, 2, -1, 2**31))
    late = fault == "cache lost after 100 tokens"
    limit = _constant(proto, "fault_limit", [prompt_tokens + 99 if late else 0])
    for past in _pasts(proto):
        spoilt = f"{past}/spoilt"
        for each in proto.graph.node:
            each.input[:] = [spoilt if name == past else name for name in each.input]
        if fault == "cache a position out":  # Each value is read beside its neighbour's key.
            if past.endswith("key"):
                added.append(node("Identity", [past], [spoilt]))
                continue
            added += [
                node("Slice", [past, one, end, two], [f"{past}/rest"]),
                node("Slice", [past, minus, end, two], [f"{past}/last"]),
                node("Concat", [f"{past}/rest", f"{past}/last"], [spoilt], axis=2),
            ]
        else:
            added += [
                node("Shape", [past], [f"{past}/shape"]),
                node("Gather", [f"{past}/shape", two], [f"{past}/length"]),
                node("Less", [f"{past}/length", limit], [f"{past}/early"]),
                node(
                    "Where", [f"{past}/early", past, _constant(proto, "fault_none", 0, np.float32)], [spoilt]
                ),
            ]
    nodes = [*added, *proto.graph.node]
    del proto.graph.node[:]
    proto.graph.node.extend(nodes)
    return 101 if late else 2


def faulty(path, fault, prompt_tokens):
    proto = builtin.decoder()
    step = plant(proto, fault, prompt_tokens)
    onnx.save(proto, path)
    return step


def fixed(path, kind, length=40):
    """Write builtin:decoder with a fixed cache, which is `slid`, `scattered`, or only `added` to."""
    proto, nodes = builtin.decoder(), []
    for node in proto.graph.node:
        nodes.append(node)
        if not node.output[0].startswith("present"):
            continue
        (past, new), present, whole = node.input, node.output[0], f"{node.output[0]}/whole"
        if kind == "scattered":
            shape, places = f"{present}/shape", f"{present}/places"
            nodes[-1:] = [
                helper.make_node("Shape", [new], [shape]),
                helper.make_node("Expand", ["position_ids", shape], [places]),
                helper.make_node("ScatterElements", [past, places, new], [present], axis=2),
            ]
            continue
        for each in proto.graph.node:
            each.input[:] = [whole if name == present else name for name in each.input]
        node.output[0] = whole
        bounds = [_constant(proto, f"fixed_{n}", [n]) for n in (1, 2**31, 2)]
        cut = ("Slice", [whole, *bounds]) if kind == "slid" else ("Identity", [new])
        nodes.append(helper.make_node(*cut, [present]))
    graph = helper.make_graph(nodes, kind, proto.graph.input, proto.graph.output, proto.graph.initializer)
    proto.graph.CopyFrom(graph)
    sizes = {"batch": 1, "sequence": 1, "past": length, "past + sequence": length + (kind != "scattered")}
    presents = {"past + sequence": 1 if kind == "added" else length}
    for values, known in ((proto.graph.input, sizes), (proto.graph.output, sizes | presents)):
        for dim in (dim for value in values for dim in value.type.tensor_type.shape.dim if dim.dim_param):
            dim.dim_value = known[dim.dim_param]
    onnx.save(proto, path)
    return path


def _with_weights(text, **shapes):
    proto, random = onnx.parser.parse_model(_HEADER + text), np.random.default_rng(0)
    for name, shape in shapes.items():
        _constant(
            proto,
            name,
            random.standard_normal(shape) / (1 if name == "table" else shape[0] ** 0.5),
            np.float32,
        )
    return proto


def grouped(folder, context_length=256):
    """Write a folder as onnxruntime-genai's builder does, with GroupQueryAttention and names of its own."""
    proto = _with_weights(
        """(int64[batch, sequence] ids, int64[batch, total] mask,
            float[batch, 2, past, head] k_a, float[batch, 2, past, head] v_a)
        => (float[batch, sequence, 300] scores,
            float[batch, 2, total, head] first, float[batch, 2, total, head] second)
        <int64[1] axis = {1}, int64 one = {1}, float sharp = {3}> {
            x = Gather(table, ids)
            plain = MatMul(x, wq)
            q = Mul(plain, sharp)
            k = MatMul(x, wk)
            v = MatMul(x, wv)
            count = ReduceSum<keepdims = 0>(mask, axis)
            last = Sub(count, one)
            lengths = Cast<to = 6>(last)
            shape = Shape(mask)
            width = Gather(shape, one)
            total = Cast<to = 6>(width)
            mixed, first, second = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>(
                q, k, v, k_a, v_a, lengths, total)
            sum = Add(x, mixed)
            scores = MatMul(sum, head)
        }""",
        table=(300, 64), wq=(64, 64), wk=(64, 32), wv=(64, 32), head=(64, 300),
    )  # fmt: skip
    folder.mkdir(exist_ok=True)
    onnx.save(proto, folder / "net.onnx")
    decoder = {
        "filename": "net.onnx",
        "head_size": 16,
        "inputs": {"input_ids": "ids", "attention_mask": "mask"},
    }
    config = {
        "model": {"context_length": context_length, "decoder": decoder | {"outputs": {"logits": "scores"}}},
        "search": {"past_present_share_buffer": True},
    }
    (folder / "genai_config.json").write_text(json.dumps(config), encoding="utf-8")
    return folder


def _step(own, heard, prefix=""):
    """The logits of a model that mixes its newest token with its own past and with what it heard."""
    text = f"""@said = ReduceMean<axes = [1, 2], keepdims = 0>({own})
        @sound = ReduceMean<axes = [1, 2], keepdims = 0>({heard})
        @both = Add(@said, @sound)
        @context = Unsqueeze(@both, axis)
        @sum = Add(x, @context)
        @logits = MatMul(@sum, head)"""
    return text.replace("@", prefix)


def speech(folder, *, text=False):
    """Write an encoder and its decoders, split and merged, named as optimum names Whisper's and T5's."""
    hidden, cache = "float[batch, frames, 16] encoder_hidden_states", "float[batch, 1, {}, 16] {}"
    pasts = [cache.format("past", "past_own_decoder"), cache.format("frames", "past_own_encoder")]
    own, heard = cache.format("total", "present_own_decoder"), cache.format("frames", "present_own_encoder")
    ids, logits = "int64[batch, sequence] input_ids", "float[batch, sequence, 300] logits"
    start = "<int64[1] axis = {1}> { x = Gather(table, input_ids)\n new = Unsqueeze(x, axis)\n"

    def first(p):
        return f"""{p}present_own_decoder = Identity(new)
            {p}present_own_encoder = Unsqueeze(encoder_hidden_states, axis)
            {_step(f"{p}present_own_decoder", f"{p}present_own_encoder", p)}"""

    def later(p):
        return f"""{p}present_own_decoder = Concat<axis = 2>(past_own_decoder, new)
            {_step(f"{p}present_own_decoder", "past_own_encoder", p)}"""

    def branch(p, body):
        presents = ", ".join(f"float[?,?,?,?] {p}present_own_{side}" for side in ("decoder", "encoder"))
        return f"{p} () => (float[?,?,?] {p}logits, {presents}) {{ {body} }}"

    empty = "b_present_own_encoder = Constant<value = float[0, 1, 1, 16] {}>()"
    graphs = {
        "encoder_model": f"({ids}) => (float[batch, sequence, 16] last) {{ last = Gather(table, input_ids) }}"
        if text
        else "(float[batch, 6, 16] features) => (float[batch, 6, 16] last) { last = Tanh(features) }",
        "decoder_model": f"({ids}, {hidden}) => ({logits}, {own}, {heard}) {start} {first('')} }}",
        "decoder_with_past_model": f"({ids}, {', '.join(pasts)}) => ({logits}, {own}) {start} {later('')} }}",
        "decoder_model_merged": f"""({ids}, {hidden}, {", ".join(pasts)}, bool[1] use_cache_branch)
            => ({logits}, {own}, {heard}) {start}
            logits, present_own_decoder, present_own_encoder = If(use_cache_branch) <
                then_branch = {branch("b_", f"{later('b_')} {empty}")},
                else_branch = {branch("a_", first("a_"))}> }}""",
    }
    folder.mkdir(exist_ok=True)
    for name, graph in graphs.items():
        weights = {"table": (300, 16)} if name == "encoder_model" else {"table": (300, 16), "head": (16, 300)}
        onnx.save(_with_weights(graph, **weights), folder / f"{name}.onnx")
    settings = {"decoder_start_token_id": 7, "forced_decoder_ids": [[1, 8]], "max_target_positions": 40}
    (folder / "config.json").write_text(json.dumps(settings), encoding="utf-8")
    return folder


def recurrent(path):
    """Write an LSTM whose names say nothing of which output feeds which input."""
    proto = _with_weights(
        """(float[1, 1, 8] x, float[1, 1, 16] a, float[1, 1, 16] b)
        => (float[1, 1, 4] y, float[1, 1, 16] p, float[1, 1, 16] q) {
            all, q, p = LSTM<hidden_size = 16>(x, w, r, , , a, b)
            y = MatMul(q, head)
        }""",
        w=(1, 64, 8), r=(1, 64, 16), head=(16, 4),
    )  # fmt: skip
    onnx.save(proto, path)
    return path
