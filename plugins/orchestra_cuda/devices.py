"""Which GPU a session names, and whether the host has it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from orchestra.plugin import ABSENT, ChainEntry, Device, Finding, Host, Settings

KINDS = ("GPU",)

_NAME = re.compile(r"(?:GPU(?:[.:]([0-9]{1,4}))?)?")
_AMPERE = 80


def check_name(settings: Settings) -> list[Finding]:
    match = _NAME.fullmatch(settings.device)
    if not match:
        message = f'"{settings.device}" is not an NVIDIA device'
        return [Finding(code="unknown_device", key="device", message=message, hint="Use GPU, or GPU.1.")]
    if match[1] and int(match[1]) != index(settings):
        message = f"it is {index(settings)}, but device is {settings.device}"
        hint = "Keep one of the two."
        return [Finding(code="conflicting_options", key="options.device_id", message=message, hint=hint)]
    return []


def index(settings: Settings) -> int:
    return int(settings.options.get("device_id", settings.device[len("GPU.") :] or 0))


def listed(name: str, settings: Settings, host: Host) -> Device | None:
    """Find the session's device among those of a library registered under `name`."""
    found = [device for device in host.devices if device.registration == name]
    return found[index(settings)] if index(settings) < len(found) else None


def capability(settings: Settings, host: Host) -> int | None:
    """Give the compute capability, as 86 for 8.6, or None where it is not known."""
    match = re.search(r"\(sm([0-9]+)\)$", host.facts.get(f"GPU.{index(settings)}", ""))
    return int(match[1]) if match and not host.assumed else None


def is_at_least_ampere(settings: Settings, host: Host) -> bool:
    return (capability(settings, host) or _AMPERE) >= _AMPERE


def check_presence(name: str, settings: Settings, host: Host) -> Iterator[Finding]:
    if host.assumed:
        return
    wanted = f"GPU.{index(settings)}"
    registered = [device for device in host.devices if device.registration == name]
    if settings.library:
        if registered and registered[0].provider != name:
            yield Finding(
                code="wrong_library",
                key="library",
                message=f"{settings.library} holds {registered[0].provider}, not {name}",
                hint='Run it with provider = "generic".',
            )
        elif listed(name, settings, host) is None:
            message = f"{settings.library} lists {len(registered)} device(s) here, so there is no {wanted}"
            hint = "Check the NVIDIA driver with nvidia-smi, and the GPUs that this library supports."
            yield Finding(code=ABSENT, key="device", message=message, hint=hint)
    elif registered:
        yield Finding(
            code="environment_conflict",
            key="library",
            message=f"another session's library takes the place of the built-in {name} in this process",
            hint="Run the two from separate configs.",
        )
    elif wanted not in host.facts:
        found = [f"{key}: {text}" for key, text in host.facts.items() if key.startswith("GPU.")]
        yield Finding(
            code=ABSENT,
            key="device",
            message=f"there is no {wanted}: the NVIDIA driver lists {', '.join(found) or 'no GPU'}",
            hint="Name a GPU that it lists, or check CUDA_VISIBLE_DEVICES, which hides and renumbers them.",
        )


def chain_entry(name: str, options: Mapping[str, str], settings: Settings, host: Host) -> ChainEntry:
    device = listed(name, settings, host)
    return ChainEntry(
        name=name,
        options={"device_id": str(index(settings)), **options},
        devices=(device,) if device else (),
        # Only the `providers` argument registers TensorRT's plugins as operators, and says why a load failed.
        route="session_options" if settings.library else "providers",
    )
