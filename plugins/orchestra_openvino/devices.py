"""Device names, and whether the host has the devices that they name."""

from __future__ import annotations

import re
from dataclasses import dataclass

from orchestra.plugin import ABSENT, Device, Finding, Host, Settings
from orchestra_openvino.installation import GET_BUILT_IN, is_built_in
from orchestra_openvino.options import RUNTIME_NAME

KINDS = ("CPU", "GPU", "NPU")
MODES = ("AUTO", "HETERO", "MULTI")

_MEMBER = re.compile(r"CPU|NPU|GPU(\.[0-9]+)?")
# OpenVINO's AUTO leaves the NPU out unless it is named.
_DEFAULT_CANDIDATES = ("GPU", "CPU")
_DRIVERS = {
    ("GPU", "Linux"): "Intel's compute runtime (intel-opencl-icd) and access to /dev/dri",
    ("NPU", "Linux"): "Intel's NPU driver, Level Zero and access to /dev/accel",
}


@dataclass(frozen=True, kw_only=True)
class Target:
    """A target is what a session's `device` comes to on one host."""

    built_in: bool
    mode: str
    """It is AUTO, HETERO or MULTI, or empty for a single device."""
    members: tuple[str, ...]
    listed: tuple[Device, ...]
    """These are the members as the runtime lists them. Only the plugin flavour lists any."""

    @property
    def text(self) -> str:
        return f"{self.mode}:{','.join(self.members)}" if self.mode else self.members[0]

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(_kind(member) for member in self.members))

    @property
    def sections(self) -> tuple[str, ...]:
        """Name the parts of `load_config` that are read. The built-in skips a mode with one member."""
        mode_is_read = self.mode and not (self.built_in and len(self.members) == 1)
        return (*self.kinds, self.mode) if mode_is_read else self.kinds

    @property
    def provider(self) -> str:
        return f"{RUNTIME_NAME}.AUTO" if self.mode and not self.built_in else RUNTIME_NAME

    def capabilities(self, kind: str) -> list[str] | None:
        """Give what OpenVINO says that the device can compute in, where the runtime passes it on."""
        for device in self.listed:
            if _kind(_name(device)) == kind and "OPTIMIZATION_CAPABILITIES" in device.metadata:
                return device.metadata["OPTIMIZATION_CAPABILITIES"].split()
        return None


def check_name(text: str) -> list[Finding]:
    _, members = _split(text)
    distinct = {_numbered(member) for member in members}
    if len(distinct) == len(members) and all(_MEMBER.fullmatch(member) for member in members):
        return []
    return [
        Finding(
            code="unknown_device",
            key="device",
            message=f'"{text}" is not an OpenVINO device',
            hint="Use CPU, GPU, GPU.1, NPU, AUTO, or a list that names each device once, as in AUTO:NPU,CPU.",
        )
    ]


def resolve(settings: Settings, host: Host) -> Target:
    mode, members = _split(settings.device)
    if not members:
        found = [name for kind in _DEFAULT_CANDIDATES for name in _present(host) if _kind(name) == kind]
        members = tuple(found) or ("CPU",)
    provider = f"{RUNTIME_NAME}.AUTO" if mode else RUNTIME_NAME
    platform = settings.options.get("npu_platform")
    by_name = {
        _numbered(_name(device)): device
        for device in host.devices
        if device.provider == provider and _virtual_platform(device) == platform
    }
    listed = tuple(by_name[name] for name in map(_numbered, members) if name in by_name)
    return Target(built_in=is_built_in(host), mode=mode, members=members, listed=listed)


def check_platform(settings: Settings, target: Target, host: Host) -> list[Finding]:
    if "npu_platform" not in settings.options:
        return []
    if not settings.cross_compile or target.text != "NPU":
        message = "it names an NPU that is not here, which can only be compiled for"
        hint = 'Use device = "NPU" with orchestra compile --unchecked, or remove it.'
    elif target.listed or target.built_in:
        return []
    else:
        message = f"OpenVINO cannot compile for the platform {settings.options['npu_platform']}"
        hint = f"It has: {', '.join(sorted(filter(None, map(_virtual_platform, host.devices)))) or 'none'}."
    return [Finding(code="bad_option", key="options.npu_platform", message=message, hint=hint)]


def check_presence(target: Target, host: Host) -> list[Finding]:
    if target.mode in ("HETERO", "MULTI") and not target.built_in:
        return [
            Finding(
                code=ABSENT,
                key="device",
                message=f"OpenVINO's plugin flavour has no {target.mode} device",
                hint=f"Use AUTO or one device, or {GET_BUILT_IN}.",
            )
        ]
    present = {_numbered(name) for name in _present(host)}
    missing = [member for member in target.members if _numbered(member) not in present]
    if missing and not host.assumed:
        return [_absence(missing[0], host)]
    return []


def has_real_npu(host: Host) -> bool:
    own = (device for device in host.devices if device.provider == RUNTIME_NAME)
    return any(device.type == "NPU" and _virtual_platform(device) is None for device in own)


def _absence(member: str, host: Host) -> Finding:
    kind, present = _kind(member), _present(host)
    vendor = next((device.vendor for device in host.devices if device.type == "CPU"), "")
    if not present and not is_built_in(host) and "intel" not in vendor.lower():
        reason = (
            f"its plugin flavour lists only Intel hardware, and this CPU is by {vendor or 'another maker'}"
        )
        hint = f'Use provider = "cpu". For OpenVINO on this CPU, {GET_BUILT_IN}.'
    else:
        reason = f"it lists {', '.join(present) or 'no device'}"
        if kind == "CPU":
            hint = "Install OpenVINO's package again, and look in the log for a library that did not load."
        elif kind in map(_kind, present):
            hint = "Name one of those."
        elif (kind, host.system) == ("NPU", "Linux") and not is_built_in(host) and host.is_older_than(1, 28):
            hint = f"On Linux, ONNX Runtime finds NPUs only from 1.28 on, and this is {host.runtime_version}."
        else:
            driver = _DRIVERS.get((kind, host.system), f"Intel's {kind} driver")
            hint = f"It needs an Intel {kind}, with {driver}. Or name a stand-in with if_missing."
    return Finding(code=ABSENT, key="device", message=f"OpenVINO found no {member}: {reason}", hint=hint)


def _split(text: str) -> tuple[str, tuple[str, ...]]:
    name = "".join(text.upper().split()) or KINDS[0]
    mode, colon, members = name.partition(":")
    if mode not in MODES:
        return "", (name,)
    return mode, tuple(members.split(",")) if colon else ()


def _present(host: Host) -> list[str]:
    if is_built_in(host):
        return [name for name in host.facts.get("devices", "").split(",") if name]
    return [_name(device) for device in host.devices if device.provider == RUNTIME_NAME]


def _virtual_platform(device: Device) -> str | None:
    return device.metadata.get("npu_platform") if device.metadata.get("is_virtual") == "1" else None


def _name(device: Device) -> str:
    return device.metadata.get("ov_device", device.type)


def _kind(name: str) -> str:
    return name.partition(".")[0]


def _numbered(name: str) -> str:
    """OpenVINO numbers devices only when it has several of a kind; GPU and GPU.0 are the same one."""
    return name if "." in name else f"{name}.0"
