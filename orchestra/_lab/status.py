"""`lab status`: each machine, what it has, and what it is doing."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from orchestra._lab import machine as remote
from orchestra._lab.connection import LostError, connect
from orchestra._result.providers import ProviderStatus


@dataclass(kw_only=True)
class MachineStatus:
    name: str
    state: str = "unfit"
    """`idle`, `busy` or `unfit`."""
    detail: str = ""
    """What it is busy with, or why it cannot serve."""
    devices: list[str] = field(default_factory=list)
    host: dict[str, Any] = field(default_factory=dict)
    providers: list[ProviderStatus] = field(default_factory=list)


async def survey(source: str) -> tuple[str, list[MachineStatus]]:
    """Give the scheduler's address too."""
    statuses = []
    async with connect(source) as lab:
        for each in await lab.machines(await lab.roster()):
            statuses.append(status := MachineStatus(name=each.name, detail=each.unfit))
            if not each.unfit:
                status.devices, status.host = each.offer.devices, each.offer.host
                status.providers = each.offer.providers
                try:
                    status.detail = await each.call(remote.doing)
                    status.state = "busy" if status.detail else "idle"
                except LostError as error:
                    status.detail = str(error)
        return lab.access.address, statuses
