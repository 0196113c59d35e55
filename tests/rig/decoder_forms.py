"""One tiny decoder, with the same weights, in each form that exporters write."""

import json

import numpy as np
import onnx
from onnx import numpy_helper

VOCABULARY = 50
_HEADER = '<ir_version: 10, opset_import: ["" : 24, "com.microsoft" : 1]> g '
_WEIGHTS = {"table": (VOCABULARY, 32), "places": (4096, 32), "head": (32, VOCABULARY), "mix": (32, 32)}
_IDS, _LOGITS = "int64[batch, sequence] input_ids", f"float[batch, sequence, {VOCABULARY}] logits"
_MASK = "int64[batch, total] attention_mask"
_FROM_MASK = """axis = Constant<value = int64[1] {1}>()
    one = Constant<value = int64 {1}>()
    count = ReduceSum(attention_mask, axis)
    wide_last = Sub(count, one)
    last = Cast<to = 6>(wide_last)
    shape = Shape(attention_mask)
    wide_length = Gather(shape, one)
    length = Cast<to = 6>(wide_length)"""


def write(path, text):
    proto = onnx.parser.parse_model(_HEADER + text)
    read = {name for node in proto.graph.node for name in node.input}
    for seed, (name, shape) in enumerate(_WEIGHTS.items()):
        if name in read:
            weight = np.random.default_rng(seed).standard_normal(shape).astype(np.float32) / 2
            proto.graph.initializer.append(numpy_helper.from_array(weight, name))
    path.parent.mkdir(exist_ok=True)
    onnx.save(proto, path)
    return path


def _caches(side, length, batch="batch"):
    return ", ".join(f"float[{batch}, 2, {length}, 16] {side}_{kind}_0" for kind in ("key", "value"))


def _attend(attributes=""):
    return f"""y, present_key_0, present_value_0 = com.microsoft.GroupQueryAttention
        <num_heads = 2, kv_num_heads = 2{attributes}>(x, x, x, past_key_0, past_value_0, last, length)"""


def _genai(folder, decoder, **model):
    config = {"model": {"decoder": decoder, **model}, "search": {"past_present_share_buffer": True}}
    (folder / "genai_config.json").write_text(json.dumps(config), encoding="utf-8")
    return folder


def grouped(
    path, attributes="", inputs=f"{_IDS}, {_MASK}", start=f"x = Gather(table, input_ids) {_FROM_MASK}"
):
    return write(
        path,
        f"""({inputs}, {_caches("past", "past")}) => ({_LOGITS}, {_caches("present", "total")})
        {{ {start} {_attend(attributes)} logits = MatMul(y, head) }}""",
    )


def with_window(path, size, *, evicts=False):
    return grouped(path, f", local_window_size = {size}, sliding_window_cache = {int(evicts)}")


def with_lengths(path):
    """Only the graph says what the two lengths are."""
    return grouped(path, "", f"{_IDS}, int32[batch] last, int32 length", "x = Gather(table, input_ids)")


def with_positions(
    path, declared="int64[batch, sequence] position_ids", lookup="p = Gather(places, position_ids)"
):
    start = f"e = Gather(table, input_ids) {lookup} x = Add(e, p) {_FROM_MASK}"
    return grouped(path, "", f"{_IDS}, {_MASK}, {declared}", start)


def embedded(folder, *, genai):
    """As onnxruntime-genai lays out a vision-language model, or else as transformers.js does."""
    names = ("embedding", "text") if genai else ("embed_tokens_q4", "decoder_model_merged_q4")
    embeds, pictures = "float[batch, sequence, 32] inputs_embeds", ", float[n, 32] image_features" * genai
    write(
        folder / f"{names[0]}.onnx",
        f"({_IDS}{pictures}) => ({embeds}) {{ inputs_embeds = Gather(table, input_ids) }}",
    )
    path = grouped(
        folder / f"{names[1]}.onnx", "", f"{embeds}, {_MASK}", f"x = Identity(inputs_embeds) {_FROM_MASK}"
    )
    return (
        _genai(folder, {"filename": path.name}, embedding={"filename": "embedding.onnx"}) if genai else path
    )


def scattered(path, mode="linear", length=64):
    """ONNX's own fixed cache. Each token of a ring attends to all that the ring holds."""
    cache = f"float[1, {length}, 32]"
    return write(
        path,
        f"""(int64[1, sequence] input_ids, int64[1] at, int64[1] filled,
            {cache} key_cache, {cache} value_cache)
        => (float[1, sequence, {VOCABULARY}] logits, {cache} keys, {cache} values) {{
            x = Gather(table, input_ids)
            keys = TensorScatter<axis = 1, mode = "{mode}">(key_cache, x, at)
            values = TensorScatter<axis = 1, mode = "{mode}">(value_cache, x, at)
            y = Attention<q_num_heads = 2, kv_num_heads = 2, is_causal = 1>(
                x, keys, values, "", "", "", filled)
            logits = MatMul(y, head)
        }}""",
    )


def _pipeline(folder, stage_of, chunk, provider, inputs):
    write(
        folder / "embeddings.onnx",
        "(int64[1, n] input_ids) => (float[1, n, 32] embedded) { embedded = Gather(table, input_ids) }",
    )
    write(
        folder / "lm_head.onnx",
        f"(float[1, n, 32] y) => (float[1, n, {VOCABULARY}] logits) {{ logits = MatMul(y, head) }}",
    )
    stages = {"embeddings": {"output_names_forwarder": {"embedded": "x"}}}
    for name, width, idle in (("context", chunk, "run_on_token_gen"), ("iterator", 1, "run_on_prompt")):
        write(folder / f"{name}.onnx", stage_of(width))
        options = {"provider_options": [{provider: {}}] if provider else []}
        stages[name] = {"inputs": ["x", "past_key_0"], idle: False, "session_options": options}
    stages["lm_head"] = {"is_lm_head": True}
    listed = {name: {"filename": f"{name}.onnx", **stage} for name, stage in stages.items()}
    return _genai(folder, {"inputs": inputs, "sliding_window": {"window_size": chunk}, "pipeline": [listed]})


def pipeline(folder, length="past", chunk=8, provider=None, *, projected=False):
    """As Olive writes one: the cache is a buffer, and its lengths are inputs.

    `projected` adds nodes that a provider without GroupQueryAttention can take.
    """
    body = _attend()
    if projected:
        body = f"{body.replace('y, ', 'heard, ', 1)} mixed = MatMul(heard, mix) y = Mul(mixed, x)"

    def stage(width):
        return f"""(float[1, {width}, 32] x, {_caches("past", length, 1)}, int32[1, 1] last, int32 length)
            => (float[1, {width}, 32] y, {_caches("present", length, 1)}) {{ {body} }}"""

    lengths = {"past_sequence_length": "last", "total_sequence_length": "length"}
    return _pipeline(folder, stage, chunk, provider, lengths)


def sliding_pipeline(folder, context=32, chunk=8):
    """As Qualcomm's AI Hub writes one: uint8 caches that the caller slides, with the keys transposed."""

    def stage(width):
        def caches(side, length):
            key = f"uint8[1, 1, 32, {length}] past_key_0_{side}"
            return f"{key}, uint8[1, 1, {length}, 32] past_value_0_{side}"

        return f"""(float[1, {width}, 32] x, int32[1, {context}] attention_mask,
            int64[1, {width}] position_ids, {caches("in", context - width)})
        => (float[1, {width}, 32] y, {caches("out", width)})
        <float scale = {{0.02}}, uint8 zero = {{128}}, int64[1] axis = {{1}}, float far = {{-1e4}}> {{
            q = Unsqueeze(x, axis)
            past_value_0_out = QuantizeLinear(q, scale, zero)
            past_key_0_out = Transpose<perm = [0, 1, 3, 2]>(past_value_0_out)
            all_keys = Concat<axis = 3>(past_key_0_in, past_key_0_out)
            all_values = Concat<axis = 2>(past_value_0_in, past_value_0_out)
            k = DequantizeLinear(all_keys, scale, zero)
            v = DequantizeLinear(all_values, scale, zero)
            scores = MatMul(q, k)
            shown = Cast<to = 9>(attention_mask)
            masked = Where(shown, scores, far)
            weights = Softmax(masked)
            mixed = MatMul(weights, v)
            y = Squeeze(mixed, axis)
        }}"""

    return _pipeline(folder, stage, chunk, None, {})


def genai_whisper(folder):
    """The encoder gives the cross cache itself."""
    cross = "float[batch, 1, 6, 32] {}_key_cross_0"
    write(
        folder / "encoder.onnx",
        f"""(float[batch, 1, 6, 32] audio_features) => ({cross.format("present")})
        {{ present_key_cross_0 = Tanh(audio_features) }}""",
    )
    start = f"""e = Gather(table, input_ids) axes = Constant<value = int64[1] {{2}}>()
        heard = ReduceMean<keepdims = 0>(past_key_cross_0, axes) x = Add(e, heard) {_FROM_MASK}"""
    grouped(folder / "decoder.onnx", "", f"{_IDS}, {_MASK}, {cross.format('past')}", start)
    added = [{"content": "<|startoftranscript|>", "id": 7}, {"content": "<|transcribe|>", "id": 9}]
    (folder / "tokenizer.json").write_text(json.dumps({"added_tokens": added}), encoding="utf-8")
    return _genai(folder, {"filename": "decoder.onnx"}, encoder={"filename": "encoder.onnx"}, type="whisper")
