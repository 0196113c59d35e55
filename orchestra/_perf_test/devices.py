"""Plugin provider libraries: listing their devices, and choosing one as the old tool's flags say."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from orchestra._base.findings import RefusedError, suggest
from orchestra._engine.run import Run
from orchestra._perf_test import providers
from orchestra._perf_test.flags import CommandLine, mistake, warning
from orchestra._perf_test.translation import SessionPart
from orchestra._protocol.sessions import CPU_PROVIDER, OpenRequest
from orchestra._protocol.worker import ListVendors, Open
from orchestra._providers.discovery import find_plugin, package_folder
from orchestra.plugin import Device, Settings

_CHOOSING_FLAGS = ("select_ep_devices", "filter_ep_devices", "plugin_eps")
_TYPE_NUMBERS = {"CPU": 0, "GPU": 1, "NPU": 2}
_LIST_THEM = "--list_ep_devices lists the devices, of the libraries that --plugin_ep_libs names."


def uses_devices(command: CommandLine) -> bool:
    return any(command[name] for name in ("plugin_ep_libs", *_CHOOSING_FLAGS))


def libraries(command: CommandLine) -> dict[str, str]:
    """Find each library. A relative path is tried beside the runtime's, as in the old tool, then here."""
    runtime = Path(package_folder("onnxruntime"), "onnxruntime", "capi")
    return {
        name: str(runtime / path if (runtime / path).is_file() else Path(path).absolute())
        for name, path in command["plugin_ep_libs"].items()
    }


async def find_devices(run: Run, command: CommandLine) -> list[Device]:
    """Each device's `vendor` is that of its provider, which is the one that the old tool prints."""
    plugin = find_plugin("generic")
    settings = [
        Settings(name=name, library=path, options={"name": name}) for name, path in libraries(command).items()
    ]
    worker = run.new_worker()
    requests = [OpenRequest(plugin=plugin, settings=each) for each in settings or [Settings()]]
    answers = await worker.call(Open(tuple(requests)))
    vendors = await worker.call(ListVendors())
    await worker.dismiss()
    if absences := [replace(each.absence, key="--plugin_ep_libs") for each in answers if each.absence]:
        raise RefusedError(*absences)
    return [replace(device, vendor=vendors[device.index]) for device in answers[0].host.devices]


def listing(command: CommandLine, devices: Sequence[Device]) -> Iterator[str]:
    for device in devices:
        yield f"===== device id {device.index} ======"
        yield from (f"name: {device.provider}", f"vendor: {device.vendor}", "metadata:")
        yield from (f"  {key}: {value}" for key, value in device.metadata.items())
        yield ""
    if not command["plugin_ep_libs"]:
        yield 'To see the devices of a plugin provider, add --plugin_ep_libs "name|path".'


def device_part(command: CommandLine, devices: Sequence[Device]) -> SessionPart:
    if command["e"] != "cpu":
        raise RefusedError(
            mistake("e", "cannot be used together with a plugin's device\nKeep one of the two.")
        )
    flag = next((name for name in _CHOOSING_FLAGS if command[name]), None)
    if flag is None:
        listed = ", ".join(dict.fromkeys(device.provider for device in devices))
        raise RefusedError(
            mistake("plugin_ep_libs", f"no device is chosen\nAdd --plugin_eps with one of: {listed}.")
        )
    device, *others = _matching(command, flag, devices)
    part = SessionPart()
    # The runtime puts the CPU provider last by itself.
    others = [other for other in others if other != device and other.provider != CPU_PROVIDER]
    if others and flag == "plugin_eps" and all(other.provider == device.provider for other in others):
        message = (
            f"{device.provider} has {len(others) + 1} devices, and only the first, a {device.type}, is used"
        )
        part = SessionPart(
            findings=(warning(flag, f"{message}; --select_ep_devices chooses", "first_device"),)
        )
    elif others:
        raise RefusedError(
            mistake(flag, "chooses several devices, and a session has one\nRun once for each.")
        )
    names = command["plugin_eps"] or [device.provider]
    if device.provider not in names:
        raise RefusedError(mistake(flag, f"chooses {device.provider}, which --plugin_eps does not name"))
    if unused := [name for name in names if name not in (device.provider, CPU_PROVIDER)]:
        part += SessionPart(findings=(warning("plugin_eps", f"no device of {', '.join(unused)} is chosen"),))
    kind = "" if flag == "plugin_eps" else f", Type: {_TYPE_NUMBERS[device.type]}"
    added = f"[Index: {device.index}, Name: {device.provider}{kind}]"
    part += SessionPart(announcements=(f"[Plugin EP] EP Device {added} has been added to session.",))
    if device.provider == CPU_PROVIDER:
        return part + providers.on_cpu(command)

    options = providers.read_options(_option_list(command["i"], names, device.provider))
    part += providers.unchecked(command, device.provider, options, on_the_cpu=device.type == "CPU")
    if not device.registration:
        return part + SessionPart({"options": {"name": device.provider}})
    library, selector = libraries(command)[device.registration], _selector(device, devices, flag)
    return part + SessionPart(
        {"library": library, "device": selector, "options": {"name": device.registration}}
    )


def _matching(command: CommandLine, flag: str, devices: Sequence[Device]) -> Iterator[Device]:
    names = command["plugin_eps"]
    for name in names:
        if all(device.provider != name for device in devices):
            listed = suggest(name, dict.fromkeys(device.provider for device in devices), "Listed")
            raise RefusedError(
                mistake("plugin_eps", f'no provider named "{name}" has a device\n{listed}\n{_LIST_THEM}')
            )
    for wanted in command[flag]:
        if flag == "plugin_eps":
            found = [device for device in devices if device.provider == wanted]
        elif flag == "select_ep_devices":
            found = [device for device in devices if device.index == wanted]
        else:
            named = [device for device in devices if device.provider in names or not names]
            found = [device for device in named if wanted in device.metadata.items()][:1]
        if not found:
            shown = "|".join(wanted) if isinstance(wanted, tuple) else wanted
            raise RefusedError(mistake(flag, f"no device matches {shown}\n{_LIST_THEM}"))
        yield from found


def _option_list(text: str, names: list[str], provider: str) -> str:
    lists = dict(enumerate(text.split(";")))
    own = lists.pop(names.index(provider), "")
    if stray := next((other for other in lists.values() if other.strip()), None):
        hint = "A semicolon starts the options of the next provider in --plugin_eps."
        raise RefusedError(mistake("i", f'"{stray.strip()}" would reach no provider\n{hint}'))
    return own


def _selector(device: Device, devices: Sequence[Device], flag: str) -> str:
    """Make a value for the generic plugin's `device`, which takes the first device that matches."""
    parts = [device.provider, device.type]
    kind = (device.registration, device.provider, device.type)
    for earlier in devices[: device.index]:
        if (earlier.registration, earlier.provider, earlier.type) == kind:
            differing = (
                f"{key}={value}"
                for key, value in device.metadata.items()
                if earlier.metadata.get(key) != value and "," not in key + value
            )
            if (part := next(differing, None)) is None:
                message = f"nothing in its metadata tells device {device.index} from device {earlier.index}"
                raise RefusedError(mistake(flag, message))
            parts.append(part)
    return ",".join(dict.fromkeys(parts))
