"""A stream made outside the runtime, and waiting for the device."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from orchestra.plugin import Finding, Host, Plan, SessionFacts, SessionResources, Settings
from orchestra_cuda import devices
from orchestra_cuda.installation import BINDINGS
from orchestra_cuda.options import STREAM

MAKE_ONE = f"Set options.{STREAM} = true, and Orchestra makes a stream in the worker."

_NO_WAIT = "disable_synchronize_execution_providers"


def is_wanted(settings: Settings) -> bool:
    return str(settings.options.get(STREAM)).lower() == "true"


def check(settings: Settings, host: Host) -> Iterator[Finding]:
    key = f"options.{STREAM}"
    if str(settings.options.get(STREAM, False)).lower() not in ("true", "false"):
        message = "it takes true or false: a stream's address means nothing in another process"
        yield Finding(code="address_option", key=key, message=message, hint=MAKE_ONE)
    if is_wanted(settings):
        yield from _check_driver(key, "making a stream", settings, host)
        message = f"the worker makes a stream, and adds its address to the options as {STREAM}"
        yield Finding(code="user_stream", severity="info", key=key, message=message)
    if _returns_early(settings):
        key = f"run_config.{_NO_WAIT}"
        yield from _check_driver(key, "waiting for the device in the runtime's place", settings, host)
        message = "Orchestra still waits for the device in each request, or it would time only the launch"
        yield Finding(code="waits_for_device", severity="info", key=key, message=message)


@contextmanager
def open_resources(plan: Plan) -> Iterator[SessionResources]:
    settings, facts = plan.settings, plan.host.facts
    index = devices.index(settings)
    # `check` has refused a session that cannot do without these.
    if BINDINGS not in facts or f"GPU.{index}" not in facts:
        yield SessionResources()
        return
    from cuda.bindings import driver

    with ExitStack() as stack:
        _call(driver.cuInit, 0)
        (device,) = _call(driver.cuDeviceGet, index)
        # The primary context is the one that the runtime's own calls use.
        (context,) = _call(driver.cuDevicePrimaryCtxRetain, device)
        stack.callback(_call, driver.cuDevicePrimaryCtxRelease, device)

        def on_device(function: Any, *arguments: Any) -> list[Any]:
            # A context is current for one thread, and any thread may call.
            _call(driver.cuCtxSetCurrent, context)
            return _call(function, *arguments)

        def memory_used_bytes() -> int:
            free_bytes, total_bytes = on_device(driver.cuMemGetInfo)
            return int(total_bytes - free_bytes)

        if is_wanted(settings):
            (stream,) = on_device(driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value)
            stack.callback(on_device, driver.cuStreamDestroy, stream)
            yield SessionResources(
                options={entry.name: {STREAM: str(int(stream))} for entry in plan.translation.chain},
                wait=lambda: on_device(driver.cuStreamSynchronize, stream),
                memory_used_bytes=memory_used_bytes,
            )
        else:
            yield SessionResources(
                wait=(lambda: on_device(driver.cuCtxSynchronize)) if _returns_early(settings) else None,
                memory_used_bytes=memory_used_bytes,
            )


def check_read_back(facts: SessionFacts) -> Iterator[Finding]:
    for name, late in facts.late_options.items():
        held = facts.options.get(name, {}).get(STREAM)
        # Orchestra itself reports a provider that the runtime dropped.
        if name in facts.providers and held != late[STREAM]:
            yield Finding(
                code="stream_not_taken",
                key=f"options.{STREAM}",
                message=f"{name} was given the stream {late[STREAM]}, but reports {held or 'none'}",
                hint=f"This build cannot be shown to run on it. Remove {STREAM}, or use another build.",
            )


def _returns_early(settings: Settings) -> bool:
    return settings.run_config.get(_NO_WAIT, "0") != "0"


def _check_driver(key: str, purpose: str, settings: Settings, host: Host) -> Iterator[Finding]:
    if host.assumed:
        return
    if BINDINGS not in host.facts:
        yield Finding(
            code="missing_package",
            key=key,
            message=f"{purpose} needs {BINDINGS}, which the worker's interpreter does not have",
            hint=f'Run pip install {BINDINGS} for the interpreter that python = "..." names, if there is '
            'one, or else pip install "orchestra-ort[cuda]".',
        )
    # Without `library`, a missing GPU is already reported as an absent device.
    if settings.library and f"GPU.{devices.index(settings)}" not in host.facts:
        message = f"{purpose} needs an NVIDIA driver that lists GPU.{devices.index(settings)}"
        yield Finding(code="missing_driver", key=key, message=message, hint="Check it with nvidia-smi.")


def _call(function: Any, *arguments: Any) -> list[Any]:
    status, *results = function(*arguments)
    if status:
        raise RuntimeError(f"{function.__name__} failed with {status.name}")
    return list(results)
