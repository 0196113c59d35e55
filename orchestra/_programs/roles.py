"""Telling which of a decoder's inputs follow from its tokens, and how."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from orchestra._graph.index import MOVES_VALUES, SAME_VALUES, Use, is_integer, words
from orchestra._graph.model import Model
from orchestra._inputs.fill import Fill
from orchestra._inputs.reading import read
from orchestra._models.genai import GenaiConfig
from orchestra._programs.drafts import unfit
from orchestra._protocol.programs import Role, Source
from orchestra._protocol.tensors import ELEMENT_TYPES
from orchestra.plugin import Tensor

Rule = tuple[Role, int]
"""A role, and the number that is added to it."""

_LAST_POSITION: Rule = ("length_after", -1)
_BY_NAME: dict[str, Rule] = {
    "input_ids": ("tokens", 0),
    "decoder_input_ids": ("tokens", 0),
    "attention_mask": ("mask", 0),
    "decoder_attention_mask": ("mask", 0),
    "position_ids": ("positions", 0),
    "cache_position": ("positions", 0),
    "use_cache_branch": ("has_past", 0),
    "write_indices": ("length_before", 0),
    "nonpad_kv_seqlen": ("length_after", 0),
    "seqlens_k": _LAST_POSITION,
    "num_logits_to_keep": ("number", 1),
    "logits_to_keep": ("number", 1),
}
_BY_GENAI_KEY: dict[str, Rule] = {
    "past_sequence_length": _LAST_POSITION,
    "current_sequence_length": ("length_after", 0),
    "total_sequence_length": ("buffer_length", 0),
}
_BY_OPERAND: dict[tuple[str, str, int], Rule] = {
    ("com.microsoft", "GroupQueryAttention", 5): _LAST_POSITION,
    ("com.microsoft", "GroupQueryAttention", 6): ("length_after", 0),
    ("com.microsoft", "Attention", 6): ("length_before", 0),
    ("com.microsoft", "MultiHeadAttention", 8): ("length_before", 0),
    ("com.microsoft", "DecoderMaskedMultiHeadAttention", 7): ("length_before", 0),
    ("", "TensorScatter", 2): ("length_before", 0),
    ("", "Attention", 6): ("length_after", 0),
}
_BY_CONFIG: dict[str, Rule] = {
    "positions": ("positions", 0),
    "length_before": ("length_before", 0),
    "length_after": ("length_after", 0),
    "last_position": _LAST_POSITION,
}
_RANKS = {"tokens": (2,), "mask": (2,), "positions": (1, 2, 3), "has_past": (1,)}
_LENGTH_RANKS = (0, 1, 2)

_ARITHMETIC = frozenset(
    {"Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Clip", "Neg", "ReduceMax", "ReduceSum"}
)
_COUNTERS = {"Range", "RotaryEmbedding", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Sin", "Cos"}
_INDEXERS = {"Slice", "ScatterND", "ScatterElements", "Pad", "Trilu", "GroupQueryAttention"}
_POSITION_WORDS = {
    "pos",
    "position",
    "positions",
    "len",
    "length",
    "lengths",
    "seqlen",
    "offset",
    "step",
    "past",
}


def usual_fill(model: Model, name: str) -> Fill:
    """Give what a plain session would be fed, which shows how the graph uses the input."""
    return read(model, [each for each in model.info.inputs if each.name == name], {}).fills[name]


def find_roles(
    inputs: Sequence[tuple[Tensor, Model]], genai: GenaiConfig | None, given: Mapping[str, str]
) -> dict[str, Rule]:
    """`inputs` are those that no output feeds, each with a model that takes it."""
    rules = {t.name: _BY_CONFIG[given[t.name]] for t, _ in inputs if given.get(t.name) in _BY_CONFIG}
    for tensor, model in inputs:
        if tensor.name not in given and (rule := _stated(tensor, model, genai)):
            rules[tensor.name] = rule
    for tensor, model in inputs:
        if tensor.name in rules or tensor.name in given or "encoder" in tensor.name:
            continue
        role = _by_values(tensor, model) if len(tensor.shape or ()) == 2 else None
        if role and all(role != taken for taken, _ in rules.values()):
            rules[tensor.name] = role, 0
    return rules


def _stated(tensor: Tensor, model: Model, genai: GenaiConfig | None) -> Rule | None:
    """An operator's own definition comes before a name, since exporters differ in what a length counts."""
    key = next((key for key, name in genai.inputs.items() if name == tensor.name), "") if genai else ""
    if key == "total_sequence_length":
        return _BY_GENAI_KEY[key]
    if (named := _BY_NAME.get(key or tensor.name)) and named[0] in _RANKS:
        return named
    if model.index and is_integer(tensor.dtype):
        for use in model.index.uses(tensor.name, SAME_VALUES | {"Add"}):
            if rule := _by_operand(use):
                return rule[0], rule[1] - use.offset
    return named or _BY_GENAI_KEY.get(key)


def _by_operand(use: Use) -> Rule | None:
    return _BY_OPERAND.get((use.node.domain.removeprefix("ai.onnx"), use.node.op_type, use.slot))


def _by_values(tensor: Tensor, model: Model) -> Role | None:
    fill = usual_fill(model, tensor.name)
    if fill.masks:
        return "mask"
    if fill.counts_up:
        return "positions"
    return "tokens" if fill.indexes and is_integer(tensor.dtype) else None


def derived_source(tensor: Tensor, rule: Rule, batch: int) -> Source:
    role, number = rule
    shape = tuple(size if isinstance(size, int) else 0 for size in tensor.shape or ())
    if role not in _RANKS:
        shape = tuple(size or (1 if axis else batch) for axis, size in enumerate(shape))
    if len(shape) not in _RANKS.get(role, _LENGTH_RANKS) or not ELEMENT_TYPES[tensor.dtype].numpy:
        message = f'"{tensor.name}" is {tensor.dtype}{list(tensor.shape or ())}, which generate cannot derive'
        hint = "It makes tokens, masks and positions of the shape [batch, length], and lengths."
        raise unfit("input_unsupported", message, hint)
    return Source(role=role, dtype=tensor.dtype, shape=shape, number=number)


def sign_of_position(tensor: Tensor, model: Model) -> str | None:
    """Say why an input seems to be a position or a length, which no constant could stand in for."""
    if is_integer(tensor.dtype) and model.index:
        queue, seen = [tensor.name], {tensor.name}
        while queue:
            for use in model.index.consumers.get(queue.pop(), ()):
                operator = use.node.op_type
                if operator in _COUNTERS or (operator in _INDEXERS and use.slot) or _by_operand(use):
                    return f"the graph computes an input of {operator} from it"
                moved = operator in MOVES_VALUES and (not use.slot or operator == "Concat")
                # A sum with activations is an activation, and says no more about this input.
                counted = operator in _ARITHMETIC and not _is_activation(model, use.other)
                if moved or counted:
                    queue += [name for name in use.node.output if name not in seen]
                    seen.update(use.node.output)
    if is_integer(tensor.dtype) and words(tensor.name) & _POSITION_WORDS:
        return "its name says so"
    return None


def _is_activation(model: Model, name: str) -> bool:
    assert model.index is not None
    floats = {tensor.name for tensor in model.info.inputs if not is_integer(tensor.dtype)}
    origin = model.index.origin(name)
    return origin in floats or model.index.made_by(name) in ("MatMul", "Gemm")
