"""Any plugin provider's shared library, with no Python of its own."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestra.plugin import (
    ABSENT,
    Allocation,
    Approximation,
    ChainEntry,
    CompileRoute,
    Device,
    Explanation,
    Finding,
    Host,
    ModelInfo,
    Option,
    Plan,
    ProviderInfo,
    ProviderSetup,
    Settings,
    Tensor,
    Translation,
    hookimpl,
    library_stamp,
)
from orchestra_generic import windows_ml
from orchestra_generic.catalogue import FINDINGS
from orchestra_generic.naming import file_stem, own_name

_NAME = "registered as"
_DIRECTML = "DmlExecutionProvider"
_CORE_ML = "CoreMLExecutionProvider"

OPTIONS = (
    Option(
        name="name",
        type="string",
        default="the name that the library calls itself, or else its file's",
        help="The name to register the library under. Some providers take it as their own. "
        "With no library, the name of a provider that is built into the runtime.",
    ),
    Option(
        name="precision",
        type="string",
        default="fp32",
        choices=("fp32", "tf32", "fp16", "bf16", "quantised"),
        help="What the provider computes in. It sets the default tolerances, and is not passed on.",
    ),
    Option(
        name="simulated",
        type="bool",
        default="false, but for QNN on a CPU",
        help="The device is a simulator, so its timings are not a device's.",
    ),
    Option(
        name="read_back",
        type="bool",
        default="true",
        help="In device memory, end each request by copying its smallest output to the host. "
        "Turn it off only for a provider whose runs return after the work ends.",
    ),
)


@hookimpl
def orchestra_describe_provider() -> ProviderInfo:
    return ProviderInfo(
        runtime_name="",
        summary="Any plugin provider, from its shared library",
        options=OPTIONS,
        findings=FINDINGS,
        takes_library=True,
    )


@hookimpl
@contextmanager
def orchestra_open_provider(settings: Settings) -> Iterator[ProviderSetup]:
    if not settings.library:
        # What the catalogue lacks may still be built into the runtime.
        setup = windows_ml.find(settings.options["name"]) if "name" in settings.options else None
        yield setup if setup and not setup.absent else ProviderSetup()
    elif not os.path.isfile(path := Path(settings.library)):  # noqa: PTH113 - never raises
        yield ProviderSetup(absent=f"there is no library at {path}")
    else:
        name = settings.options.get("name") or own_name(str(path)) or file_stem(str(path))
        yield ProviderSetup(libraries={name: str(path)}, facts={"library": library_stamp(path), _NAME: name})


@hookimpl
def orchestra_validate(settings: Settings, host: Host) -> list[Finding]:
    settings = windows_ml.with_library(settings, host)
    if not settings.library and "name" in settings.options:
        return _check_built_in(settings, host)
    if not settings.library:
        hint = 'Set library = "..." to a plugin provider\'s .so, .dylib or .dll.'
        return [Finding(code=ABSENT, key="library", message="no library is named", hint=hint)]
    listed, device = _listed(settings, host), _chosen(settings, host)
    if not listed:
        return [Finding(code=ABSENT, key="library", message=f"{settings.library} lists no device here")]
    if device is None:
        message = f'no device of the library matches "{settings.device}"'
        hint = "\n".join(
            ["Give a name, a type or KEY=VALUE from:", *(_described(d, d.metadata) for d in listed)]
        )
        return [Finding(code=ABSENT, key="device", message=message, hint=hint)]
    if settings.memory != "host" and settings.memory not in device.memory:
        message = f"{device.provider} advertises no {settings.memory} memory"
        hint = f"It has: {', '.join(('host', *device.memory))}."
        return [Finding(code="memory_unavailable", key="memory", message=message, hint=hint)]
    message = f"the device is {_described(device, _identifying(device, listed))}"
    chosen = Finding(code="device_chosen", severity="info", key="device", message=message)
    return [chosen, *_unwaited(settings, device), *_unlimited(settings, device)]


@hookimpl
def orchestra_translate_options(settings: Settings, model: ModelInfo, host: Host) -> Translation:
    settings = windows_ml.with_library(settings, host)
    if not settings.library:
        return Translation(
            chain=(ChainEntry(name=_registered_name(settings, host), route="providers"),),
            precision=settings.options.get("precision", "fp32"),
            simulated=settings.options.get("simulated", False),
            compile=CompileRoute(method="session"),
            context_sources=tuple(node.source for node in model.contexts),
        )
    device = _chosen(settings, host)
    named_by = device or next(iter(_listed(settings, host)), None)
    name = named_by.provider if named_by else _registered_name(settings, host)
    # Nothing marks Qualcomm's simulator, but that it is listed as the CPU of an x86-64 machine.
    known = device and (name, device.type, host.machine) == ("QNNExecutionProvider", "CPU", "x86_64")
    return Translation(
        chain=(ChainEntry(name=name, devices=(device,) if device else ()),),
        precision=settings.options.get("precision", "fp32"),
        function_bits=8 if known else None,  # As the qnn plugin declares.
        approximations=_simulator_approximations() if known else (),
        simulated=settings.options.get("simulated", bool(known)),
        compile=CompileRoute(),
        # Only the library knows which sources it loads. It fails to load any other.
        context_sources=tuple(node.source for node in model.contexts),
    )


@hookimpl
def orchestra_explain_placement(plan: Plan) -> Explanation | None:
    if plan.translation.chain[0].name != _CORE_ML:
        return None
    return Explanation(
        unproved='Core ML runs some of its own nodes on the CPU; provider = "coreml" says how much'
    )


@hookimpl
def orchestra_plan_allocation(settings: Settings, tensors: tuple[Tensor, ...]) -> Allocation:
    # A library does not say whether its runs wait for the device, and some do not.
    return Allocation.uniform(tensors, settings.memory, read_back=settings.options.get("read_back", True))


def _check_built_in(settings: Settings, host: Host) -> list[Finding]:
    name = _registered_name(settings, host)
    if name not in host.providers and not host.assumed:
        message = f"{host.runtime_package} {host.runtime_version} is built without {name}"
        hint = f"It has: {', '.join(host.providers)}. Install a build that has it, or name its library."
        return [Finding(code=ABSENT, key="provider", message=message, hint=hint)]
    if name == _DIRECTML and settings.concurrency > 1:
        message, hint = (
            "two lanes in one DirectML session crash the process",
            'Use one, and provider = "directml".',
        )
        return [Finding(code="conflicting_options", key="concurrency", message=message, hint=hint)]
    if settings.memory != "host":
        message = f"{name} has no plugin that could allocate {settings.memory} memory"
        return [Finding(code="memory_unavailable", key="memory", message=message, hint="Use host memory.")]
    if settings.device:
        message = f"{name} has no plugin that could choose a device"
        return [Finding(code="unknown_device", key="device", message=message, hint="Use its own options.")]
    message = f"{name} has no plugin, so it goes to the runtime by name, with its options unchecked"
    return [Finding(code="no_plugin", severity="warning", key="provider", message=message)]


def _unwaited(settings: Settings, device: Device) -> list[Finding]:
    """Only a copy to the host proves that a request's work has ended."""
    if settings.memory != "host" and not settings.options.get("read_back", True):
        code = "wait_waived"
        key, hint = "options.read_back", 'Compare it with memory = "host", which always waits.'
    elif settings.memory == "pinned":
        code = "not_waited"
        key, hint = "memory", 'Use memory = "host" or, if its runs do wait, set options.read_back = false.'
    else:
        return []
    message = (
        f"nothing is copied to the host, so if {device.provider} returns before its work ends, "
        "the latency is only the time to launch it"
    )
    return [Finding(code=code, severity="warning", key=key, message=message, hint=hint)]


def _unlimited(settings: Settings, device: Device) -> list[Finding]:
    if settings.threads is None:
        return []
    message = f"this limits the runtime's own threads, but not any that {device.provider} starts"
    hint = "Give the provider's own option for that in raw_options."
    return [Finding(code="threads_not_passed", severity="warning", key="threads", message=message, hint=hint)]


def _registered_name(settings: Settings, host: Host) -> str:
    name = settings.options.get("name") or host.facts.get(_NAME)
    return str(name or file_stem(settings.library or "generic"))


def _listed(settings: Settings, host: Host) -> list[Device]:
    return [device for device in host.devices if device.registration == _registered_name(settings, host)]


def _chosen(settings: Settings, host: Host) -> Device | None:
    """Find the first device that matches every comma-separated part of `device`."""
    wanted = {re.sub(r"\s*=\s*", "=", part.strip().lower()) for part in settings.device.split(",")} - {""}
    for device in _listed(settings, host):
        metadata = [text for key, value in device.metadata.items() for text in (value, f"{key}={value}")]
        if wanted <= {text.strip().lower() for text in (device.provider, device.type, *metadata)}:
            return device
    return None


def _identifying(device: Device, listed: list[Device]) -> list[str]:
    """Give the metadata keys that name the device, or tell it from the library's others."""
    return [
        key
        for key, value in device.metadata.items()
        if re.search("name|description|version", key, re.IGNORECASE)
        or any(other.metadata.get(key) != value for other in listed)
    ]


def _described(device: Device, keys: Iterable[str]) -> str:
    metadata = [f"{key}={device.metadata[key].strip()}" for key in sorted(keys) if key != "library_path"]
    return f"{device.provider} {device.type} ({', '.join(filter(None, [device.vendor, *metadata]))})"


def _simulator_approximations() -> tuple[Approximation, ...]:
    from orchestra_qnn.accuracy import APPROXIMATIONS

    return APPROXIMATIONS
