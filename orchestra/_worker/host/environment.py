"""Opening providers, in the order that the runtime needs, and reporting the host."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import platform
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestra._base.findings import refusal
from orchestra._protocol.sessions import Opened, OpenRequest
from orchestra._providers.provider import load_provider
from orchestra.plugin import ABSENT, Device, Finding, Host, Memory, ProviderSetup

_REGISTRATIONS: dict[int, str] = {}
"""The library that lists each device, by the device's index."""
IMPORTS: dict[str, None] = {}
"""The modules that those libraries needed, in order."""


def open_providers(stack: contextlib.ExitStack, requests: tuple[OpenRequest, ...]) -> list[Opened]:
    package, findings = _runtime_package()
    setups = [load_provider(request.plugin).open_provider(stack, request.settings) for request in requests]
    names = [request.settings.name for request in requests]
    present = {name: setup for name, setup in zip(names, setups, strict=True) if not setup.absent}
    _agreed(present, "process_wide")
    os.environ.update(_agreed(present, "environment"))
    try:
        import onnxruntime as ort
    except ImportError as error:
        raise refusal(
            "no_runtime",
            f"{sys.executable} cannot import onnxruntime: {error}",
            key="python",
            hint="That interpreter needs its own ONNX Runtime, 1.23 or later, and numpy.",
        ) from None
    if not hasattr(ort, "get_ep_devices") or _release(ort.__version__) < (1, 23):
        raise refusal(
            "old_runtime",
            f"{sys.executable} has ONNX Runtime {ort.__version__}; Orchestra needs 1.23 or later",
            key="python",
        )
    from orchestra._runtime.sessions import can_count_nodes
    from orchestra._runtime.values import error_text

    failures = {}
    imports = {name: setup.imports for setup in present.values() for name in setup.libraries}
    for name, path in _agreed(present, "libraries").items():
        try:
            for module in imports[name]:
                importlib.import_module(module)
                IMPORTS[module] = None
            _register(ort, name, path)
        except Exception as error:
            failures[name] = f"{path} does not load: {error_text(error)}"
    for request, setup in zip(requests, setups, strict=True):
        if request.custom_ops and not _absence(setup, failures):
            _try_custom_ops(ort, request.custom_ops)
    indices = range(len(ort.get_ep_devices()))
    devices = tuple(_device(ort, index, _REGISTRATIONS.get(index, "")) for index in indices)
    host = Host(
        system=platform.system(),
        machine=platform.machine(),
        runtime_version=ort.__version__,
        runtime_package=package,
        providers=tuple(dict.fromkeys([*ort.get_available_providers(), *(d.provider for d in devices)])),
        devices=devices,
    )
    return [
        Opened(
            host=replace(host, facts=setup.facts),
            absence=_absence(setup, failures),
            counts_nodes=can_count_nodes(),
            findings=findings,
        )
        for setup in setups
    ]


@functools.cache
def _register(ort: Any, name: str, path: str) -> None:
    """A worker may open a provider again, but the runtime takes each library only once."""
    before = len(ort.get_ep_devices())
    ort.register_execution_provider_library(name, path)
    _REGISTRATIONS.update(dict.fromkeys(range(before, len(ort.get_ep_devices())), name))


@functools.cache
def _try_custom_ops(ort: Any, path: str) -> object:
    """Refuse a library that does not load, before a model is blamed. The cached options keep it loaded."""
    from orchestra._runtime.values import error_text

    options = ort.SessionOptions()
    try:
        options.register_custom_ops_library(path)
    except Exception as error:
        message = f"the custom_ops library {path} does not load: {error_text(error)}"
        hint = "It must be built for this system, export RegisterCustomOps, and find what it links to."
        raise refusal("library_missing", message, hint=hint) from None
    return options


def _release(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".")[:2])


def _absence(setup: ProviderSetup, failures: dict[str, str]) -> Finding | None:
    reason = setup.absent or next((failures[name] for name in setup.libraries if name in failures), "")
    return Finding(code=ABSENT, message=reason, key="provider", hint=setup.hint) if reason else None


def _agreed(setups: dict[str, ProviderSetup], table: str) -> dict[str, str]:
    """Merge what the sessions need. They share one process, so they must agree."""
    merged: dict[str, tuple[str, str]] = {}
    for session, setup in setups.items():
        for key, value in getattr(setup, table).items():
            other, other_value = merged.setdefault(key, (session, value))
            if other_value != value:
                raise refusal(
                    "environment_conflict",
                    f'sessions "{other}" and "{session}" share a process but need different values for '
                    f'{key}: "{other_value}" and "{value}"',
                    hint='Set run.isolation = "process", or run them from separate configs.',
                )
    return {key: value for key, (_, value) in merged.items()}


def _runtime_package() -> tuple[str, tuple[Finding, ...]]:
    """The distribution that owns `onnxruntime`. Two of them overwrite each other's files."""
    records = next(filter(None, map(_runtime_owners, sys.path)), {})
    if len(records) <= 1:
        return next(iter(records), "onnxruntime"), ()
    names = sorted(records)
    both = f"{' and '.join(names)} both own `onnxruntime` in {sys.prefix}"
    # Some vendors' installers put their build over the stock one, which leaves theirs whole.
    if len(whole := [name for name in names if _is_intact(records[name])]) == 1:
        message, hint = f"{both}; its files are those of {whole[0]}", "Removing either would break the other."
        return whole[0], (Finding(code="two_runtimes", severity="warning", message=message, hint=hint),)
    raise refusal(
        "two_runtimes",
        f"{both}, and overwrite each other's files",
        hint=f"Remove them all (pip uninstall {' '.join(names)}) and install one again.\n"
        'Keep a vendor\'s build in an environment of its own, and name it with python = "...".',
    )


def _is_intact(record: Path) -> bool:
    """Say whether every file of the package is as this distribution installed it."""
    import base64
    import csv
    import hashlib

    try:
        for name, digest, _ in csv.reader(record.read_text(encoding="utf-8").splitlines()):
            if name.startswith("onnxruntime/") and digest:
                algorithm, _, expected = digest.partition("=")
                found = hashlib.new(algorithm, (record.parents[1] / name).read_bytes()).digest()
                if base64.urlsafe_b64encode(found).decode().rstrip("=") != expected:
                    return False
    except (OSError, ValueError):
        return False
    return True


def _runtime_owners(folder: str) -> dict[str, Path]:
    """Read the installers' lists of files directly, since `importlib.metadata` is slow to import and use."""
    records = {}
    for record in Path(folder).glob("*.dist-info/RECORD"):
        with contextlib.suppress(OSError):
            if b"\nonnxruntime/__init__.py," in b"\n" + record.read_bytes():
                records[record.parent.name.partition("-")[0].replace("_", "-")] = record
    return records


def _device(ort: Any, index: int, registration: str) -> Device:
    device = ort.get_ep_devices()[index]
    memory: list[Memory] = []
    if hasattr(device, "memory_info"):
        if device.memory_info(ort.OrtDeviceMemoryType.HOST_ACCESSIBLE) is not None:
            memory.append("pinned")
        if device.memory_info(ort.OrtDeviceMemoryType.DEFAULT) is not None:
            memory.append("device")
    return Device(
        provider=device.ep_name,
        type=device.device.type.name,
        index=index,
        registration=registration,
        vendor=device.device.vendor,
        metadata={**device.device.metadata, **device.ep_metadata},
        memory=tuple(memory),
    )
