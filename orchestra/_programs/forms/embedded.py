"""A decoder that reads `inputs_embeds`, as the text half of a vision-language model does."""

from __future__ import annotations

from dataclasses import replace

from orchestra._programs.drafts import unfit
from orchestra._programs.forms.layout import Export, Layout, Stage
from orchestra._programs.forms.plain import plain

_EMBEDDING = "embedding"


def embedded(export: Export) -> Layout | None:
    genai = export.genai
    name = genai.inputs.get("inputs_embeds", "inputs_embeds") if genai else "inputs_embeds"
    needed = any(tensor.name == name for tensor in export.model.info.inputs)
    model = export.other(_EMBEDDING, "embed_tokens", needed=needed, named=genai.embedding if genai else None)
    if model is None and not needed:
        return None
    if model is None:
        message = f'the model takes "{name}", and no model beside it makes that from tokens'
        raise unfit("no_tokens", message, "Name the export's embedding model in generate.embedding.")
    outputs = [tensor.name for tensor in model.info.outputs]
    forwards = {outputs[0]: name} if len(outputs) == 1 and needed else {}
    stage, layout = Stage(part=_EMBEDDING, model=model, forwards=forwards), plain(export)
    return replace(layout, first=(stage, *layout.first) if layout.first else (), later=(stage, *layout.later))
