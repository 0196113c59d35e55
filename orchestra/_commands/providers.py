"""Which providers and devices are here. Each is tried in processes of its own, so none can harm another."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from orchestra._base.findings import FindingsError
from orchestra._config.schema import RunConfig
from orchestra._engine.chooser import absence, describe
from orchestra._engine.run import Run
from orchestra._engine.signals import Interrupt
from orchestra._engine.tasks import together
from orchestra._link.child import NO_PROCESS
from orchestra._protocol.sessions import OpenRequest
from orchestra._providers.discovery import installed_names
from orchestra._result.providers import DeviceStatus, ProviderStatus
from orchestra._result.run import Result
from orchestra.plugin import Finding, Settings

_OPEN_TIMEOUT_S = 60.0


async def survey(python: str | None, interrupt: Interrupt) -> tuple[Result, list[ProviderStatus]]:
    statuses = [ProviderStatus(name=name) for name in installed_names()]

    async def body(run: Run) -> None:
        await together(partial(look, run, status, python) for status in statuses)

    return await Run(Result(command="providers"), RunConfig(), interrupt=interrupt).conduct(body), statuses


async def look(run: Run, status: ProviderStatus, python: str | None, library: str | None = None) -> None:
    preparer = run.new_preparer()
    try:
        described = await describe(run, status.name, preparer)
        plugin, info = described.plugin, described.info
        status.summary, status.runtime_name = info.summary, info.runtime_name
        status.plugin = f"{plugin.distribution} {plugin.version}"
        worker = run.new_worker(python, [plugin])
        for device in info.devices or ("",):
            settings = Settings(provider=status.name, device=device, library=library)
            request = OpenRequest(plugin=plugin, settings=settings)
            opened, absent = await absence(preparer, worker, request, _OPEN_TIMEOUT_S)
            status.devices.append(_status(device, absent))
            status.versions |= {opened.host.runtime_package: opened.host.runtime_version, **opened.host.facts}
        for chip in described.chips[:1]:
            settings = replace(settings, device=chip.device, options=chip.options, cross_compile=True)
            request = OpenRequest(plugin=plugin, settings=settings)
            _, absent = await absence(preparer, worker, request, _OPEN_TIMEOUT_S)
            status.compiler = _status("compiler", absent)
        await worker.dismiss()
        status.status = "present" if any(device.present for device in status.devices) else "absent"
    except FindingsError as error:
        if any(each.key == "python" or each.code in ("two_runtimes", NO_PROCESS) for each in error.findings):
            raise
        status.findings += error.findings
    await preparer.kill()


def _status(name: str, absent: Finding | None) -> DeviceStatus:
    if absent:
        return DeviceStatus(name=name, present=False, reason=absent.message, hint=absent.hint)
    return DeviceStatus(name=name, present=True)
