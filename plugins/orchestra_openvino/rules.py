"""What a flavour or a device cannot do, and would not say."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from orchestra.plugin import Finding, Host, ModelInfo, Settings, cache_in_use
from orchestra_openvino.devices import Target
from orchestra_openvino.installation import GET_BUILT_IN, GET_PLUGIN
from orchestra_openvino.load_config import Config
from orchestra_openvino.options import BUILT_IN_ONLY, PLUGIN_ONLY, PROPERTIES, REFUSED, RUNTIME_NAME

# The runtime hands session entries with this prefix to the provider as options.
_SESSION_PREFIX = f"ep.{RUNTIME_NAME.lower()}."
# Shapes and tolerances follow from these, so they may not go round the checks.
_NEVER_RAW = ("reshape_input", "load_config", "precision")


def check_flavour(settings: Settings, target: Target) -> Iterator[Finding]:
    for name in settings.options:
        if finding := _unusable(name, f"options.{name}", target):
            yield finding


def check_raw_options(settings: Settings, target: Target) -> Iterator[Finding]:
    names = {f"raw_options.{name}": name for name in settings.raw_options}
    for entry in settings.session_config:
        if entry.startswith(_SESSION_PREFIX):
            names[f"session_config.{entry}"] = entry.removeprefix(_SESSION_PREFIX)
    for key, name in names.items():
        move = f"Set options.{name} instead, which means the same on both flavours."
        if finding := _unusable(name, key, target):
            yield finding
        elif name in PROPERTIES and not target.built_in:
            message = f"OpenVINO's plugin flavour ignores {name} given this way"
            yield Finding(code="ignored_option", key=key, message=message, hint=move)
        elif name in _NEVER_RAW:
            message = f"{name} decides the shapes or tolerances, so it cannot go unchecked"
            yield Finding(code="unchecked_option", key=key, message=message, hint=move)
        elif name in settings.options or (name == "num_of_threads" and settings.threads is not None):
            message = f"{name} is already set for this session"
            yield Finding(code="conflicting_options", key=key, message=message, hint="Keep one of the two.")
        elif not target.built_in and name not in ("enable_causallm", *PLUGIN_ONLY):
            yield Finding(
                code="unchecked_option",
                severity="warning",
                key=key,
                message=f"OpenVINO's plugin flavour accepts any name, so {name} may have no effect",
                hint="An OpenVINO property goes in options.load_config.",
            )


def stateful_key(settings: Settings) -> str:
    """With `enable_causallm`, the `present` outputs are never written, and all lanes share one cache."""
    name = "enable_causallm"
    given = {
        f"options.{name}": settings.options.get(name),
        f"raw_options.{name}": settings.raw_options.get(name),
        f"session_config.{_SESSION_PREFIX}{name}": settings.session_config.get(_SESSION_PREFIX + name),
    }
    return next((key for key, value in given.items() if str(value).lower() in ("true", "1")), "")


def check_cache(settings: Settings, config: Config) -> Iterator[Finding]:
    """Refuse a cache that cannot be written, since OpenVINO would run without it and say nothing."""
    key = "options.cache_dir" if "cache_dir" in settings.options else "options.load_config"
    for folder in dict.fromkeys(Path(s["CACHE_DIR"]) for s in config.values() if s.get("CACHE_DIR")):
        nearest = next((path for path in (folder, *folder.parents) if os.path.lexists(path)), folder)
        if not os.path.isdir(nearest):  # noqa: PTH112 - never raises
            message, hint = f"{nearest} is not a folder", "Name a folder; it need not exist yet."
        elif nearest != folder and not os.access(nearest, os.W_OK):
            message, hint = f"cannot make a folder in {nearest}", "Name a folder that you may write to."
        else:
            yield from cache_in_use(key, folder)
            continue
        yield Finding(code="bad_option", key=key, message=message, hint=hint)


def check_memory(settings: Settings, target: Target, host: Host) -> Iterator[Finding]:
    memory = settings.memory
    if memory == "host":
        return
    if target.built_in and target.kinds == ("CPU",):
        message = f"on the built-in flavour's CPU device, {memory} memory is ordinary host memory"
        yield Finding(code="host_memory", severity="info", key="memory", message=message)
    elif target.built_in:
        yield Finding(
            code="unsupported_memory",
            key="memory",
            message=f"the built-in flavour cannot allocate {memory} memory on {target.text} from Python",
            hint=f'Use memory = "host". For pinned memory, {GET_PLUGIN}.',
        )
    elif memory == "pinned" and not target.mode and host.is_older_than(1, 24):
        message = f"ONNX Runtime {host.runtime_version} cannot allocate pinned memory from Python"
        hint = 'Use 1.24 or later, or memory = "host".'
        yield Finding(code="unsupported_memory", key="memory", message=message, hint=hint)
    elif memory not in (offered := _memory_offered(target)):
        yield Finding(
            code="unsupported_memory",
            key="memory",
            message=f"OpenVINO has no {memory} memory on {target.text}",
            hint="Use " + " or ".join(f'memory = "{kind}"' for kind in (*offered, "host")) + ".",
        )


def check_compilation(settings: Settings, model: ModelInfo, target: Target) -> Iterator[Finding]:
    compiling = settings.purpose == "compile"
    if compiling and target.mode:
        yield Finding(
            code="cannot_compile",
            key="device",
            message=f"{target.mode} cannot compile a model, since a compiled model is for one device",
            hint=f'Name that device, as in device = "{target.members[0]}".',
        )
    elif target.built_in and target.kinds == ("CPU",) and (compiling or model.contexts):
        yield Finding(
            code="cannot_compile" if compiling else "cannot_load_context",
            key="device",
            message="the built-in flavour cannot load a compiled (EPContext) model on the CPU, even its own",
            hint=f"Run the original model with options.cache_dir, or {GET_PLUGIN}.",
        )


def _memory_offered(target: Target) -> tuple[str, ...]:
    if target.listed:
        return target.listed[0].memory
    return () if target.mode else ("pinned",)


def _unusable(name: str, key: str, target: Target) -> Finding | None:
    if name in REFUSED:
        message, hint = f"{name} cannot be set as an option", REFUSED[name]
    elif name in BUILT_IN_ONLY and not target.built_in:
        message, hint = f"OpenVINO's plugin flavour has no {name}", f"Remove it, or {GET_BUILT_IN}."
    elif name in PLUGIN_ONLY and target.built_in:
        message, hint = f"OpenVINO's built-in flavour has no {name}", f"Remove it, or {GET_PLUGIN}."
    elif name == "disable_dynamic_shapes":
        message = f"{name} has no effect: the provider decides it from the device"
        return Finding(code="ignored_option", severity="warning", key=key, message=message, hint="Remove it.")
    else:
        return None
    return Finding(code="unsupported_option", key=key, message=message, hint=hint)
