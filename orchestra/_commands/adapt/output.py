"""The folder that `adapt` writes."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

import tomli_w

from orchestra._base.findings import refusal
from orchestra._config.loading import Config
from orchestra._engine.run import Run
from orchestra._engine.settings import storable
from orchestra._store.destinations import check_new_folder

MODEL, CONFIG, SCRIPT = "model.onnx", "orchestra.toml", "best.py"


def check_folder(folder: Path) -> None:
    if os.path.lexists(folder):
        message = f"{folder} already exists, and adapt never overwrites anything"
        raise refusal("out_exists", message, hint="Give --out a new folder.")
    check_new_folder(folder)


def write_folder(run: Run, folder: Path, model: Path, companions: Mapping[str, str], config: Config) -> None:
    """Write the model, the exporter's files, and the config that verifies it."""
    check_folder(folder)  # The search may have taken hours.
    folder.mkdir(parents=True)
    for name, source in {MODEL: str(model), **companions}.items():
        shutil.copyfile(source, folder / name)
    [(name, session)] = storable(config, run.described).sessions.items()
    table = session.model_dump(exclude_defaults=True) | {"model": MODEL}
    tables = {"run": config.run.model_dump(exclude_defaults=True), "sessions": {name: table}}
    text = tomli_w.dumps({key: each for key, each in tables.items() if each})
    (folder / CONFIG).write_text(text, encoding="utf-8")
