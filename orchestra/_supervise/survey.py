"""Which providers and devices are here. Each is tried in processes of its own, so none can harm another."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial

from orchestra._config.schema import RunConfig
from orchestra._providers.discovery import installed_names
from orchestra._records.findings import FindingsError
from orchestra._records.jobs import Opened, OpenRequest
from orchestra._records.result import Result
from orchestra._supervise.child import Child
from orchestra._supervise.choosing import Chooser, close_worker
from orchestra._supervise.context import Context, Interrupt, together
from orchestra._supervise.supervisor import supervise
from orchestra.plugin import ABSENT, Finding, Settings

_OPEN_TIMEOUT_S = 60.0


@dataclass(kw_only=True)
class DeviceStatus:
    name: str
    present: bool
    reason: str = ""
    hint: str = ""


@dataclass(kw_only=True)
class ProviderStatus:
    name: str
    status: str = "broken"
    """`present`, `absent` or `broken`."""
    summary: str = ""
    plugin: str = ""
    runtime_name: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    devices: list[DeviceStatus] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


async def survey(python: str | None, interrupt: Interrupt) -> tuple[Result, list[ProviderStatus]]:
    statuses = [ProviderStatus(name=name) for name in installed_names()]

    async def body(context: Context) -> None:
        await together(partial(_look, context, status, python) for status in statuses)

    return await supervise(Result(command="providers"), RunConfig(), body, interrupt=interrupt), statuses


async def _look(context: Context, status: ProviderStatus, python: str | None) -> None:
    preparer = Child(context, "preparer")
    try:
        described = await Chooser(context, preparer).describe(status.name)
        plugin, info = described.plugin, described.info
        status.summary, status.runtime_name = info.summary, info.runtime_name
        status.plugin = f"{plugin.distribution} {plugin.version}"
        worker = Child(context, "worker", python, [plugin])
        for device in info.devices or ("",):
            request = OpenRequest(plugin=plugin, settings=Settings(provider=status.name, device=device))
            (opened,) = await worker.call(list[Opened], "open", requests=[request], timeout_s=_OPEN_TIMEOUT_S)
            findings = await preparer.call(
                list[Finding], "presence", request=request, opened=opened, timeout_s=_OPEN_TIMEOUT_S
            )
            entry = DeviceStatus(name=device, present=True)
            if absence := next((finding for finding in findings if finding.code == ABSENT), None):
                entry = replace(entry, present=False, reason=absence.message, hint=absence.hint)
            status.devices.append(entry)
            status.versions |= {opened.host.runtime_package: opened.host.runtime_version, **opened.host.facts}
        await close_worker(worker)
        status.status = "present" if any(device.present for device in status.devices) else "absent"
    except FindingsError as error:
        if any(finding.key == "python" or finding.code == "two_runtimes" for finding in error.findings):
            raise
        status.findings += error.findings
    await preparer.kill()
