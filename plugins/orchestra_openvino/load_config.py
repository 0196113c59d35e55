"""Reading `load_config`: OpenVINO properties by device."""

from __future__ import annotations

import errno
import json
import os
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from orchestra_openvino.devices import KINDS, MODES

Config = dict[str, dict[str, Any]]


def read(value: object, base_dir: str) -> Config:
    """Take a table, inline JSON or a path. Raise ValueError, worded for the user, for anything else."""
    if isinstance(value, str):
        value = _decode(value, base_dir)
    config: Config = {}
    _add_sections(config, value, base_dir)
    return config


def _decode(text: str, base_dir: str) -> object:
    inline = text.lstrip().startswith(("{", "["))
    # Path.expanduser raises for an unknown user, where this leaves the name as it is.
    path = Path(base_dir, os.path.expanduser(text))  # noqa: PTH111
    try:
        if not inline and not stat.S_ISREG(path.stat().st_mode):  # Opening a pipe would wait for ever.
            raise OSError(errno.EINVAL, "it is not a regular file")
        # Given bytes, json copes with a byte-order mark and with UTF-16.
        return json.loads(text if inline else path.read_bytes())
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{'this' if inline else path} is not valid JSON: {error}") from None


def _add_sections(config: Config, sections: object, base_dir: str) -> None:
    if not isinstance(sections, Mapping):
        raise ValueError("properties must be in a table, by device")
    for name, section in sections.items():
        device = name.upper()
        if device not in KINDS + MODES:
            raise ValueError(f'"{name}" is not one of {", ".join(KINDS + MODES)}')
        if not isinstance(section, Mapping):
            raise ValueError(f'"{name}" must hold a table of properties')
        for key, value in section.items():
            # Each flavour wants a mode's devices laid out in its own way, so one layout is kept until then.
            if device in MODES and key == "DEVICE_PROPERTIES":
                _add_sections(config, value, base_dir)
                continue
            _check_value(f"{name}.{key}", value)
            if key == "CACHE_DIR" and value:
                if not isinstance(value, str):
                    raise ValueError(f"{name}.{key} must be a path")
                value = str(Path(base_dir, os.path.expanduser(value)).absolute())  # noqa: PTH111
            if config.setdefault(device, {}).setdefault(key, value) != value:
                raise ValueError(f"{device}.{key} is given twice, with different values")


def _check_value(where: str, value: object) -> None:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            _check_value(f"{where}.{key}", inner)
    elif not isinstance(value, str | int | float):
        raise ValueError(f"{where} must be text, a number, true or false")
