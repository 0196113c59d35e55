"""The stages of `pipeline` in genai_config.json: for an NPU, embeddings, context, iterator and head."""

from __future__ import annotations

from pathlib import Path

from orchestra._base.findings import refusal
from orchestra._programs.forms.layout import Export, Layout, Stage


def pipeline(export: Export) -> Layout | None:
    genai = export.genai
    if not (genai and genai.stages):
        return None
    if Path(genai.decoder).name != export.model.files[0].name:
        message = "this is one stage of the pipeline in genai_config.json"
        raise refusal("cache_unsupported", message, key="model", hint="Name the folder that holds it.")
    own = next(each for each in genai.stages if each.on_tokens and each.file == genai.decoder)
    # Where some stages name a provider, the export means the others for the CPU.
    offloaded = any(each.names_provider for each in genai.stages)
    first, later = [], []
    for each in genai.stages:
        stage = Stage(
            part="" if each is own else each.name,
            model=export.model if each is own else export.named(each.file),
            is_head=each.is_head,
            on_cpu=offloaded and not each.names_provider and not each.has_cache,
            forwards=each.forwards,
        )
        if each.on_prompt:
            first.append(stage)
        if each.on_tokens:
            later.append(stage)
    return Layout(
        first=tuple(first), later=tuple(later), first_takes_prompt=True, chunk=genai.chunk, own_name=own.name
    )
