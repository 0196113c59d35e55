"""Telling a plain session that its model feeds its outputs back in."""

from __future__ import annotations

from orchestra._graph.model import Model
from orchestra._programs.pairing import find_pairs, pairs_by_name, sounds_like_state
from orchestra.plugin import Finding

_CARRIERS = {"LSTM", "GRU", "RNN", "GroupQueryAttention"}


def offers(model: Model) -> list[Finding]:
    info = model.info
    if len(info.inputs) < 2 or len(info.outputs) < 2:
        return []
    if _CARRIERS.isdisjoint(info.operators) and not pairs_by_name(info.inputs, info.outputs):
        return []  # Most models end here, and their graphs are not walked.
    pairs = [pair for pair in find_pairs(model) if pair.route != "name" or sounds_like_state(pair.input.name)]
    if not pairs:
        return []
    takes_tokens = any("int" in t.dtype and len(t.shape or ()) == 2 for t in info.inputs)
    attends = any(pair.route in ("buffered", "windowed") for pair in pairs)
    if takes_tokens and (attends or any("logits" in tensor.name for tensor in info.outputs)):
        key, what, whole = "generate", "a cache", "generations"
    else:
        key, what, whole = "stream", "a state", "streams"
    message = f"the model has {what}, and a request is one step; {key} = true times and checks whole {whole}"
    return [Finding(code=f"could_{key}", severity="info", key=key, message=message)]
