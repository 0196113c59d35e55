"""Running a plugin's own code: what it says of itself, its gauges, and the checks of its contract."""

from __future__ import annotations

from typing import TYPE_CHECKING

from orchestra._preparer.services.base import Service, Sessions
from orchestra._protocol import gauges
from orchestra._protocol import preparer as asked
from orchestra._protocol.channel import Channel
from orchestra._protocol.command import answers
from orchestra._protocol.contract import Examined
from orchestra._protocol.sessions import (
    Described,
)
from orchestra._providers.presence import host_findings
from orchestra._providers.provider import load_provider, named
from orchestra.plugin import Finding, ModelInfo

if TYPE_CHECKING:
    from orchestra._preparer.gauges import GaugeSet


class Plugins(Service):
    def __init__(self, channel: Channel, sessions: Sessions) -> None:
        super().__init__(channel, sessions)
        self._panels: dict[str, GaugeSet] = {}

    @answers(asked.Describe)
    def describe(self, command: asked.Describe) -> Described:
        self._channel.phase(f"importing {named(command.plugin)}")
        return Described(plugin=command.plugin, info=load_provider(command.plugin).info)

    @answers(asked.CheckPresence)
    def presence(self, command: asked.CheckPresence) -> list[Finding]:
        return host_findings(
            load_provider(command.request.plugin), command.request.settings, ModelInfo(), command.opened
        )

    @answers(gauges.OpenGauges)
    def open_gauges(self, command: gauges.OpenGauges) -> gauges.Readings:
        from orchestra._preparer.gauges import GaugeSet

        self._panels[command.case] = GaugeSet(command.sessions)
        return self._panels[command.case].read()

    @answers(gauges.ReadGauges)
    def read_gauges(self, command: gauges.ReadGauges) -> gauges.Readings:
        return self._panels[command.case].read()

    @answers(gauges.CloseGauges)
    def close_gauges(self, command: gauges.CloseGauges) -> None:
        self._panels.pop(command.case).close()

    @answers(asked.Examine)
    def examine(self, command: asked.Examine) -> Examined:
        from orchestra._contract.pure import examine

        return examine(command.trial, self._channel)

    @answers(asked.OpenAndLeave)
    def open_and_leave(self, command: asked.OpenAndLeave) -> Examined:
        from orchestra._contract.release import open_and_leave

        return open_and_leave(command.trial, self._channel)

    @answers(asked.WriteModels)
    def write_models(self, command: asked.WriteModels) -> None:
        from orchestra._contract.models import write_models

        write_models(command.graphs)
