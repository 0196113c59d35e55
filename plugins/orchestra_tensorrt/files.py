"""The files that TensorRT reads and writes: caches, calibration tables, libraries and EPContext models."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from orchestra.plugin import Finding, ModelInfo, Settings, cache_in_use

CACHE = "trt_engine_cache_path"
TABLE = "trt_int8_calibration_table_name"
DUMP = "trt_dump_ep_context_model"
EMBED = "trt_ep_context_embed_mode"

_CONTEXT = "trt_ep_context_file_path"
_TIMINGS = "trt_timing_cache_path"
_PLUGINS = "trt_extra_plugin_lib_paths"
_DECRYPTION = "trt_engine_decryption_lib_path"
_WEIGHTS = "trt_onnx_model_folder_path"
_ENTRIES = {DUMP: "ep.context_enable", _CONTEXT: "ep.context_file_path", EMBED: "ep.context_embed_mode"}


def context_options(settings: Settings) -> dict[str, Any]:
    """Turn `ep.context_*` entries into options, since from Python they never reach this provider."""
    given = {name: settings.session_config.get(entry) for name, entry in _ENTRIES.items()}
    if given[DUMP] != "1":
        return {}
    options: dict[str, Any] = {DUMP: True}
    if path := given[_CONTEXT]:
        options[_CONTEXT] = str(Path(settings.base_dir, path).absolute())
    if given[EMBED] is not None:
        options[EMBED] = int(given[EMBED] == "1")
    return options


def resolve(settings: Settings, model: ModelInfo) -> dict[str, Any]:
    """Give the options, with each path as the runtime wants it."""
    options = {**settings.options, **context_options(settings)}
    if _PLUGINS in options:
        options[_PLUGINS] = ";".join(map(str, _plugins(settings)))
    cache = options.get(CACHE)
    if cache and options.get(DUMP):
        if options.get("trt_timing_cache_enable"):
            options.setdefault(_TIMINGS, cache)
        inside = None if settings.purpose == "compile" else _inside_context_folder(options)
        options[CACHE] = inside or ""
    # The runtime joins the table's name to the cache path, which leaves an absolute name as it is.
    if options.get(TABLE) and (options.get(DUMP) or not cache):
        options[TABLE] = str(_table(settings))
    if model.contexts:
        for name in (DUMP, EMBED):
            options.pop(name, None)
    return options


def make_folders(options: Mapping[str, str]) -> None:
    """Make the folders that the options name, since the runtime creates one level only."""
    folders = [Path(options[name]) for name in (CACHE, _TIMINGS) if name in options]
    if DUMP in options and _CONTEXT in options:
        context = _context_folder(options)
        folders = [context, *(context / folder for folder in folders)]
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)


def check(settings: Settings, model: ModelInfo) -> Iterator[Finding]:
    options = settings.options
    needed = [(_PLUGINS, path) for path in _plugins(settings)]
    if options.get(TABLE) and options.get("trt_int8_enable"):
        needed.append((TABLE, _table(settings)))
    if _DECRYPTION in options:
        needed.append((_DECRYPTION, Path(options[_DECRYPTION])))
    elif options.get("trt_engine_decryption_enable"):
        yield _error("trt_engine_decryption_enable", "it needs a library to decrypt", f"Set {_DECRYPTION}.")
    for name, path in needed:
        if not os.path.isfile(path):  # noqa: PTH113 - never raises
            yield _error(name, f"there is no file at {path}", "Correct the path.", code="missing_file")
    if _WEIGHTS in options and not os.path.isdir(options[_WEIGHTS]):  # noqa: PTH112 - never raises
        message = f"there is no folder at {options[_WEIGHTS]}"
        yield _error(_WEIGHTS, message, "Name the folder of the original model.", code="missing_file")
    for name in (CACHE, _TIMINGS):
        folder = Path(options.get(name, "."))
        if blocker := next(filter(os.path.isfile, (folder, *folder.parents)), None):
            yield _error(name, f"{blocker} is a file, not a folder", "Name another folder.")
    if settings.purpose == "run":
        yield from _check_caches(settings)
    yield from _check_context(settings, model)


def _check_caches(settings: Settings) -> Iterator[Finding]:
    options = settings.options
    timings = _TIMINGS if _TIMINGS in options else CACHE
    switches = (("trt_engine_cache_enable", CACHE), ("trt_timing_cache_enable", timings))
    for name in dict.fromkeys(name for switch, name in switches if options.get(switch)):
        if name in options:
            yield from cache_in_use(f"options.{name}", options[name])
        elif any(Path().glob("TensorrtExecutionProvider_*")):
            message = "the cache is the working folder, which holds earlier work that may be reused"
            yield Finding(code="cache_in_use", severity="info", key=f"options.{name}", message=message)


def _check_context(settings: Settings, model: ModelInfo) -> Iterator[Finding]:
    own, mapped = settings.options, context_options(settings)
    for name, value in mapped.items():
        if own.get(name, value) != value:
            setter = "compiling" if settings.purpose == "compile" else f"session_config.{_ENTRIES[name]}"
            yield _error(name, f"{setter} gives this another value", "Remove it.", code="conflicting_options")
    options = {**own, **mapped}
    if not options.get(DUMP):
        if _CONTEXT in own and not model.contexts:
            hint = "Use orchestra compile, or remove it."
            yield _error(_CONTEXT, f"{_CONTEXT} has no effect without {DUMP}", hint, code="ignored_option")
    elif model.contexts:
        yield _error(DUMP, "the model is already compiled", "Remove it, or name the original model.")
    elif _CONTEXT not in options:
        yield _error(
            DUMP, "nothing says where to write the model", f"Set {_CONTEXT}, or use orchestra compile."
        )
    elif CACHE in options and settings.purpose == "compile":
        yield Finding(
            code="ignored_option",
            severity="warning",
            key=f"options.{CACHE}",
            message="compiling keeps the engine with the compiled model, not in this folder",
        )
    elif CACHE in options and _inside_context_folder(options) is None:
        message = "the runtime refuses an EPContext model whose engine is outside that model's folder"
        yield _error(CACHE, message, f"Name a folder inside {_context_folder(options)}, or remove it.")


def _context_folder(options: Mapping[str, Any]) -> Path:
    path = Path(options[_CONTEXT])
    return path.parent if path.suffix else path


def _inside_context_folder(options: Mapping[str, Any]) -> str | None:
    """Give the cache path relative to the context's folder, as the runtime reads it when it dumps."""
    cache, folder = Path(options[CACHE]).resolve(), _context_folder(options).resolve()
    return str(cache.relative_to(folder)) if cache.is_relative_to(folder) else None


def _table(settings: Settings) -> Path:
    return Path(settings.options.get(CACHE, settings.base_dir), settings.options[TABLE]).absolute()


def _plugins(settings: Settings) -> list[Path]:
    names = ";".join(settings.options.get(_PLUGINS, ())).split(";")
    return [Path(settings.base_dir, name).absolute() for name in names if name]


def _error(option: str, message: str, hint: str, code: str = "bad_option") -> Finding:
    return Finding(code=code, key=f"options.{option}", message=message, hint=hint)
