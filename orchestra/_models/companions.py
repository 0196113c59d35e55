"""Every file that is read for a model, so that the model can be sent to another machine."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from orchestra._base.findings import RefusedError
from orchestra._graph.files import check_inside
from orchestra._graph.model import Model
from orchestra._models import chat, encoder, genai, hub
from orchestra._models.export_files import SETTINGS, TOKENIZER, ExportFiles
from orchestra._models.folders import refuse_one_stage

SAMPLE_FILES = (
    *("preprocessor_config.json", "config.json", "generation_config.json", "sentence_bert_config.json"),
    *(TOKENIZER, "tokenizer_config.json", "vocab.json", "normalizer.json"),
)
"""They say how samples become tensors, and how answers become classes or words."""


def files_of(
    source: str, read: Callable[[str], Model], generate: Mapping[str, Any] | None, for_samples: bool = False
) -> list[Path]:
    """Give the files, laid out as a run looks for them, with the model's own first.

    `generate` is the session's table of that name, if this model is its decoder.
    """
    model = read(source)
    path = Path(model.info.path)
    found = _with_weights(model)
    if _has_genai_config(path):
        found[genai.FILE_NAME] = path.with_name(genai.FILE_NAME)
    if generate is None and encoder.encoded_length(model):
        found[encoder.FILE_NAME] = path.with_name(encoder.FILE_NAME)  # Only its graph is read.
    export = ExportFiles(source, model)
    if for_samples and not source.startswith("builtin:"):
        found |= {name: file for name in SAMPLE_FILES if (file := export.find(name))}
    if generate is not None:
        names, config = list(SETTINGS), genai.read_genai_config(path)
        if generate.get("prompt") or _follows_encoder(model) or (config and config.encoder):
            names.append(TOKENIZER)  # What is generated is shown in words.
        if generate.get("chat") or for_samples:
            names += chat.FILES
        found |= {name: file for name in names if (file := export.find(name))}
        others = [export.sibling(stem) for stem in _other_models(model, generate)]
        others += [export.source_of(name) for name in (config.files if config else ()) if name != path.name]
        for other in filter(None, others):
            found |= _with_weights(read(other))
    else:
        refuse_one_stage(source)
    found = {name: file for name, file in found.items() if file.is_file()}
    if source.startswith("hf:"):  # They lie in two caches, and some at the repository's top.
        folder = hub.gather(source, path, found)
        return [folder / name for name in found]
    export_folder = path.parent.parent if path.parent.name == "onnx" else path.parent
    for file in found.values():
        check_inside(path, file, export_folder)
    return list(found.values())


def _with_weights(model: Model) -> dict[str, Path]:
    """Give a model's own files, by their paths from its folder."""
    files = [*model.files, *(Path(node.binary) for node in model.info.contexts if node.binary)]
    return {file.relative_to(files[0].parent).as_posix(): file for file in files}


def _has_genai_config(model: Path) -> bool:
    try:
        return genai.read_genai_config(model) is not None
    except RefusedError:
        return True  # The run says what is wrong with it, if it needs it.


def _follows_encoder(decoder: Model) -> bool:
    """A split decoder takes only the cache that was made from the encoder's output."""
    return any("encoder" in tensor.name or "hidden_state" in tensor.name for tensor in decoder.info.inputs)


def _other_models(decoder: Model, generate: Mapping[str, Any]) -> Iterator[str]:
    """Give the stems of the models that a generation looks for beside its decoder."""
    # A merged decoder takes its own first step.
    is_split = Path(decoder.info.path).name.startswith("decoder_with_past")
    if is_split and not generate.get("prefill"):
        yield "decoder_model"
    if _follows_encoder(decoder) and not generate.get("encoder"):
        yield "encoder_model"
    if any(tensor.name == "inputs_embeds" for tensor in decoder.info.inputs) and not generate.get(
        "embedding"
    ):
        yield "embed_tokens"
