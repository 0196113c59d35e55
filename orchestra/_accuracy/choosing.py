"""Telling a model's task from its outputs, its exporter's files and the kind of its samples."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from orchestra._accuracy.boxes import find_boxes
from orchestra._accuracy.classes import Classes
from orchestra._accuracy.embeddings import Embeddings
from orchestra._accuracy.function import Function
from orchestra._accuracy.perplexity import Perplexity
from orchestra._accuracy.speech import Transcripts, ctc_decoder
from orchestra._accuracy.task import Label, Task
from orchestra._config.schema import SessionConfig
from orchestra._data.exporter import CONFIG
from orchestra._data.samples import Samples
from orchestra._graph.index import words
from orchestra._graph.model import Model
from orchestra._verify.meanings import CLASS_WORDS
from orchestra.plugin import Tensor

_POOLED = {"embedding", "embeddings", "embeds"}
_HIDDEN = {"hidden", "features", "feature", "pooler", "pooled"}
_MASKS = ("attention_mask", "input_mask", "mask")


def choose_task(
    model: Model, samples: Samples, config: SessionConfig, asked: Collection[str] = ()
) -> Task[Any] | None:
    """Give a new task, or None if the model fits none. `asked` metrics settle what the model leaves open."""
    outputs = [t for t in model.info.outputs if t.kind == "tensor" and not config.checks.leaves_out(t.name)]
    if config.checks.metric:
        return Function(config.checks.metric, [tensor.name for tensor in outputs])
    if not outputs:
        return None
    if samples.kind != "text" and samples.kind != "sound":
        metadata = {each.key: each.value for each in model.proto.metadata_props} if model.proto else {}
        if boxes := find_boxes(outputs, metadata, len(samples.classes)):
            return boxes
    inputs = [tensor.name for tensor in model.info.inputs]
    mask = next((name for name in _MASKS if name in inputs and samples.kind != "sound"), None)
    if scores := next((tensor for tensor in outputs if words(tensor.name) & CLASS_WORDS), None):
        if _is_one_row(scores):
            return Classes(scores.name, samples.classes)
        return _of_steps(scores, inputs, mask, samples)
    if vectors := _vectors(outputs):
        return Embeddings(vectors.name, mask)
    if (row := next(filter(_is_one_row, outputs), None)) is None:
        return None
    if "cosine" in asked or "neighbours" in asked:
        return Embeddings(row.name)
    if samples.kind == "arrays" and not (samples.labelled or samples.classes or asked):
        return None  # It is as likely to be a regression, whose errors a best class would hide.
    return Classes(row.name, samples.classes)


def label_of(task: Task[Any], samples: Samples, index: int) -> Label:
    """Give a sample's label as the task takes it."""
    if not (samples.labelled and task.USES_LABELS):
        return None
    return samples.class_indices[index] if isinstance(task, Classes) else samples[index].label


def _is_one_row(tensor: Tensor) -> bool:
    shape = tensor.shape or ()
    return (
        len(shape) > 1 and shape[1] != 1 and all(size == 1 for size in shape[2:]) and tensor.dtype != "string"
    )


def _vectors(outputs: list[Tensor]) -> Tensor | None:
    """Prefer the model's own pooling to ours, and ours to BERT's pooler, which few applications use."""
    named = [t for t in outputs if words(t.name) & (_POOLED | _HIDDEN) and 2 <= len(t.shape or ()) <= 4]
    pooled = [t for t in named if words(t.name) & _POOLED and _is_one_row(t)]
    return next(iter(pooled or named), None)


def _of_steps(scores: Tensor, inputs: list[str], mask: str | None, samples: Samples) -> Task[Any] | None:
    """Give the task of a model that scores every token or frame."""
    if len(scores.shape or ()) != 3:
        return None
    exporter = samples.exporter
    if samples.kind == "sound" and (places := exporter.settings("vocab.json")):
        if not all(isinstance(place, int) for place in places.values()):
            return None
        by_place, settings = (
            {place: t for t, place in places.items()},
            exporter.settings("tokenizer_config.json"),
        )
        tokens = [by_place.get(place, "") for place in range(len(by_place))]
        blank = by_place.get(exporter.settings(CONFIG).get("pad_token_id"), "[PAD]")
        return Transcripts(
            scores.name, ctc_decoder(tokens, blank, str(settings.get("word_delimiter_token", "|")))
        )
    architectures = str(exporter.settings(CONFIG).get("architectures"))
    causal = "CausalLM" in architectures or "LMHeadModel" in architectures or any("past" in n for n in inputs)
    if causal and "input_ids" in inputs and not any("encoder" in name for name in inputs):
        return Perplexity(scores.name, "input_ids", mask)
    return None
