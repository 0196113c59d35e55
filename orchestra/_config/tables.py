"""Operations on a config's raw tables, before they are validated."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from orchestra._config.problems import Problem, ProblemsError
from orchestra._protocol.conformance import BUILTIN_SUITES

MAX_DEPTH = 32
ENTRY_TABLES = ("raw_options", "session_config", "run_config")
PROVIDER_KEYS = ("device", "options", "raw_options", "memory", "library")
"""These keys mean something to one provider only."""
MODEL_SCHEMES = ("builtin:", "hf:")
_OTHER_MODELS = {"encoder", "prefill", "embedding"}
WRITTEN_FILES = ("optimized_model_filepath", "profile_file_prefix")
"""These `session_options` are paths."""


def names_model(text: str) -> bool:
    """Tell a model from a config."""
    return (
        text.lower().startswith(MODEL_SCHEMES) or text.lower().endswith((".onnx", ".ort")) or is_export(text)
    )


def is_export(path: str) -> bool:
    """Tell an exporter's folder from any other, such as a test case's or a run's."""
    try:
        names = {child.name for child in Path(path).iterdir()}
    except (OSError, ValueError):
        return False
    by_optimum = "config.json" in names and any(name.endswith(".onnx") for name in names)
    by_optimum |= "decoder_model_merged.onnx" in names  # A quantiser copies no config.json.
    is_test = any(name.startswith("test_data_set") for name in names)
    return (by_optimum or "genai_config.json" in names) and not is_test


def is_suite(model: str) -> bool:
    """Say whether a session's `model` stands for many: built-in tests, or a folder of tests or models."""
    return model in BUILTIN_SUITES or (os.path.isdir(model) and not is_export(model))  # noqa: PTH112 - never raises


def plain(value: Any, depth: int = 0) -> Any:
    """Copy Python values as TOML would give them: dicts, lists and text."""
    if depth > MAX_DEPTH:
        raise RecursionError
    if hasattr(value, "tolist"):  # numpy's numbers and arrays
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item, depth + 1) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def is_table(value: Any) -> bool:
    """Say whether this is a table. `{ env = "NAME" }` is one value, though TOML writes it as a table."""
    return isinstance(value, dict) and set(value) != {"env"}


def merge(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both_tables else value
    return merged


def flatten(table: Any) -> Any:
    """Undo the nesting that TOML makes of unquoted dotted keys."""
    if not isinstance(table, dict):
        return table
    flat: dict[str, Any] = {}
    for key, value in table.items():
        nested = is_table(value) and value
        entries = {f"{key}.{name}": item for name, item in flatten(value).items()} if nested else {key: value}
        if twice := sorted(entries.keys() & flat.keys()):
            raise ProblemsError(Problem((name,), "is set twice, with and without quotes") for name in twice)
        flat.update(entries)
    return flat


def provider_name(text: str) -> str:
    name = unicodedata.normalize("NFKC", text).strip().lower()
    return name.removesuffix("executionprovider") or name


def changes_provider(base: Mapping[str, Any], over: Mapping[str, Any]) -> bool:
    old = provider_name(str(base.get("provider", "cpu")))
    return "provider" in over and provider_name(str(over["provider"])) != old


def resolved(session: dict[str, Any], base_dir: Path, names: Collection[str] = ()) -> dict[str, Any]:
    """Give a session's table with absolute paths and flat entries. Validation reports what is malformed.

    `names` are those of the sessions, which `verify.against` takes before a file's.
    """
    table = dict(session)
    for key, value in session.items():
        if key == "model" and isinstance(value, str) and value.lower().startswith(MODEL_SCHEMES):
            scheme, _, rest = value.partition(":")
            table[key] = f"{scheme.lower()}:{rest}"
        elif key == "data" and isinstance(value, list):
            table[key] = [absolute(item, base_dir) for item in value]
        elif key == "preprocess" and isinstance(value, dict):
            table[key] = _with_absolute(value, ("tokenizer",), base_dir)
        elif key in ("model", "data", "preprocess", "classes", "library", "custom_ops", "metric"):
            table[key] = absolute(value, base_dir)
        elif key == "python" and isinstance(value, str) and value.strip():
            table[key] = _interpreter(value, base_dir)
        elif key == "inputs" and isinstance(value, dict):
            table[key] = {name: _with_absolute(item, ("file",), base_dir) for name, item in value.items()}
        elif key == "session_options":
            table[key] = _with_absolute(value, WRITTEN_FILES, base_dir)
        elif key == "generate" and isinstance(value, dict):
            models = {
                k: resolved({"model": value[k]}, base_dir)["model"] for k in value.keys() & _OTHER_MODELS
            }
            table[key] = value | models
        elif key == "against" and isinstance(value, str) and value not in names:
            if "/" in value or "\\" in value or names_model(value) or is_export(str(base_dir / value)):
                table[key] = resolved({"model": value}, base_dir)["model"]
        elif key in ("verify", "if_missing") and isinstance(value, dict):
            table[key] = resolved(value, base_dir, names)
        elif key == "if_missing" and isinstance(value, list):
            table[key] = [
                resolved(item, base_dir, names) if isinstance(item, dict) else item for item in value
            ]
        elif key in ENTRY_TABLES:
            try:
                table[key] = flatten(value)
            except ProblemsError:
                continue
    return table


def absolute(value: Any, base_dir: Path) -> Any:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        return value
    path = base_dir / os.path.expanduser(value)  # noqa: PTH111 - Path.expanduser raises on "~name.onnx".
    from_windows = base_dir / value.replace("\\", "/")
    if "\\" in value and not os.path.lexists(path) and os.path.lexists(from_windows):
        path = from_windows
    # Only the file system knows where ".." leads after a symlink. The last part may be a link to keep.
    return os.path.normpath(Path(os.path.realpath(path.parent), path.name) if ".." in path.parts else path)


def _with_absolute(table: Any, keys: tuple[str, ...], base_dir: Path) -> Any:
    if not isinstance(table, dict):
        return table
    return {key: absolute(value, base_dir) if key in keys else value for key, value in table.items()}


def _interpreter(value: str, base_dir: Path) -> str:
    path: str = absolute(value, base_dir)
    for inside in ("bin/python", "Scripts/python.exe", "python.exe"):
        if os.path.lexists(Path(path, inside)):
            return str(Path(path, inside))
    is_command = not value.startswith(("~", ".")) and "/" not in value and "\\" not in value
    return value if is_command else path
