"""Any plugin provider's shared library, with no Python of its own."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestra.plugin import (
    ABSENT,
    ChainEntry,
    CompileRoute,
    Device,
    Finding,
    Host,
    Option,
    ProviderInfo,
    ProviderSetup,
    Settings,
    Translation,
    hookimpl,
)

OPTIONS = (
    Option(
        name="name",
        type="string",
        default="the library's file name",
        help="The name to register the library under. Some providers take it as their own.",
    ),
    Option(
        name="precision",
        type="string",
        default="fp32",
        choices=("fp32", "tf32", "fp16", "bf16", "quantised"),
        help="What the provider computes in. It sets the default tolerances, and is not passed on.",
    ),
)


@hookimpl
def orchestra_describe_provider() -> ProviderInfo:
    return ProviderInfo(
        runtime_name="",
        summary="Any plugin provider, from its shared library",
        options=OPTIONS,
        takes_library=True,
    )


@hookimpl
@contextmanager
def orchestra_open_provider(settings: Settings) -> Iterator[ProviderSetup]:
    if not settings.library:
        yield ProviderSetup()
    elif not (path := Path(settings.library)).is_file():
        yield ProviderSetup(absent=f"there is no library at {path}")
    else:
        built = path.stat()
        facts = {"library": f"{path.name} ({built.st_size} bytes, modified {built.st_mtime_ns})"}
        yield ProviderSetup(libraries={_registered_name(settings): str(path)}, facts=facts)


@hookimpl
def orchestra_validate(settings: Settings, host: Host) -> list[Finding]:
    if not settings.library:
        hint = 'Set library = "..." to a plugin provider\'s .so, .dylib or .dll.'
        return [Finding(code=ABSENT, key="library", message="no library is named", hint=hint)]
    listed, device = _listed(settings, host), _chosen(settings, host)
    if not listed:
        return [Finding(code=ABSENT, key="library", message=f"{settings.library} lists no device here")]
    if device is None:
        message = f'no device of the library matches "{settings.device}"'
        hint = "\n".join(["Give a name, a type or KEY=VALUE from:", *map(_described, listed)])
        return [Finding(code=ABSENT, key="device", message=message, hint=hint)]
    if settings.memory != "host" and settings.memory not in device.memory:
        message = f"{device.provider} advertises no {settings.memory} memory"
        hint = f"It has: {', '.join(('host', *device.memory))}."
        return [Finding(code="memory_unavailable", key="memory", message=message, hint=hint)]
    message = f"the device is {_described(device)}"
    return [Finding(code="device_chosen", severity="info", key="device", message=message)]


@hookimpl
def orchestra_translate_options(settings: Settings, host: Host) -> Translation:
    device = _chosen(settings, host)
    name = device.provider if device else _registered_name(settings)
    return Translation(
        chain=(ChainEntry(name=name, devices=(device,) if device else ()),),
        precision=settings.options.get("precision", "fp32"),
        compile=CompileRoute(),
    )


def _registered_name(settings: Settings) -> str:
    stem = Path(settings.library or "generic").name.partition(".")[0]
    return str(settings.options.get("name") or re.sub(r"\W", "_", stem))


def _listed(settings: Settings, host: Host) -> list[Device]:
    return [device for device in host.devices if device.registration == _registered_name(settings)]


def _chosen(settings: Settings, host: Host) -> Device | None:
    """The first device that matches every comma-separated part of `device`."""
    wanted = {re.sub(r"\s*=\s*", "=", part.strip().lower()) for part in settings.device.split(",")} - {""}
    for device in _listed(settings, host):
        metadata = [text for key, value in device.metadata.items() for text in (value, f"{key}={value}")]
        if wanted <= {text.strip().lower() for text in (device.provider, device.type, *metadata)}:
            return device
    return None


def _described(device: Device) -> str:
    metadata = [
        f"{key}={value.strip()}" for key, value in sorted(device.metadata.items()) if key != "library_path"
    ]
    return f"{device.provider} {device.type} ({', '.join([device.vendor, *metadata])})"
