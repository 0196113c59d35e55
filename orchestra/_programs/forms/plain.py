"""One model from tokens to logits. In optimum's split export, another takes the first step."""

from __future__ import annotations

from orchestra._programs.forms.layout import Export, Layout, Stage
from orchestra._programs.pairing import find_pairs

PREFILL = "prefill"


def plain(export: Export) -> Layout:
    model = export.model
    paired = {pair.input.name for pair in find_pairs(model)}
    lacks_first_step = any(t.name.startswith("past") and t.name not in paired for t in model.info.inputs)
    prefill = export.other(PREFILL, "decoder_model", needed=lacks_first_step)
    first = (Stage(part=PREFILL, model=prefill),) if prefill else ()
    return Layout(first=first, later=(Stage(model=model),))
