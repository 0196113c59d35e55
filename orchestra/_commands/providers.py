"""Which providers and devices are here. Each is tried in processes of its own, so none can harm another."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from orchestra._base.findings import FindingsError
from orchestra._config.schema import RunConfig
from orchestra._engine.chooser import Chooser, close_worker
from orchestra._engine.context import Context, Interrupt, together
from orchestra._engine.run import supervise
from orchestra._link.child import Child
from orchestra._protocol.sessions import Opened, OpenRequest
from orchestra._providers.discovery import installed_names
from orchestra._result.providers import DeviceStatus, ProviderStatus
from orchestra._result.run import Result
from orchestra.plugin import ABSENT, Finding, Settings

_OPEN_TIMEOUT_S = 60.0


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
