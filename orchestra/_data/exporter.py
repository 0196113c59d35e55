"""The files in which an exporter says how a model's inputs are made."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from orchestra._base.findings import refusal
from orchestra._config.preprocess import names_function
from orchestra._config.schema import SessionConfig
from orchestra._config.verification import original_model
from orchestra._data.tables import read_text
from orchestra._graph.model import Model
from orchestra._models.export_files import ExportFiles

PROCESSOR = "preprocessor_config.json"
CONFIG = "config.json"


class Exporter:
    """It looks in the folder that `preprocess` names. Or else beside the model, and then its original."""

    def __init__(self, model: Model, config: SessionConfig) -> None:
        self._own = ExportFiles(config.model, model, original_model(config.checks.against))
        self._folder = None
        if isinstance(config.preprocess, str) and not names_function(config.preprocess):
            self._folder = Path(config.preprocess)
            if not self._folder.is_dir():
                hint = 'Give a table, "file.py:function", or the folder that holds the exporter\'s files.'
                raise refusal("bad_preprocess", f"{self._folder} is no folder", key="preprocess", hint=hint)
        self.read: dict[str, Path] = {}
        """The files that were found, by name."""

    def find(self, name: str) -> Path | None:
        if self._folder:
            found = self._folder / name if (self._folder / name).is_file() else None
        else:
            found = self._own.find(name)
        if found:
            self.read[name] = found
        return found

    def settings(self, name: str) -> dict[str, Any]:
        """Give a JSON file's table, which is empty if there is no such file."""
        if (path := self.find(name)) is None:
            return {}
        try:
            table = json.loads(read_text(path, [], "model"))
        except (ValueError, RecursionError) as error:
            message = f"cannot read {path}: {error}"
            raise refusal("model_config", message, key="model", hint="Export it again.") from error
        return table if isinstance(table, dict) else {}
