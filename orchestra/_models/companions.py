"""Every file that is read for a model, so that the model can be sent to another machine."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from orchestra._graph.model import Model
from orchestra._models import encoder, genai
from orchestra._models.export_files import TOKENIZER, ExportFiles


def files_of(model: Model, read: Callable[[str], Model], *, generates: bool) -> list[Path]:
    """The model's own file comes first."""
    path = Path(model.info.path)
    found = [*model.files, *(Path(node.binary) for node in model.info.contexts if node.binary)]
    found.append(path.with_name(genai.FILE_NAME))
    if path.name.startswith("decoder"):
        found.append(path.with_name(encoder.FILE_NAME))
    if generates:
        beside = ExportFiles(str(path), model)
        found += filter(None, map(beside.find, ("config.json", TOKENIZER)))
        stems = ["encoder_model"]
        if path.name.startswith("decoder_with_past"):  # A merged decoder takes its own first step.
            stems.append("decoder_model")
        for sibling in filter(None, map(beside.sibling, stems)):
            found += read(sibling).files
    return [file for file in dict.fromkeys(found) if file.is_file()]
