"""Running a plugin's own code: what it says of itself, and its gauges."""

from __future__ import annotations

from typing import TYPE_CHECKING

from orchestra._preparer.services.base import Service, Sessions
from orchestra._protocol import gauges, targets
from orchestra._protocol import preparer as asked
from orchestra._protocol.channel import Channel
from orchestra._protocol.command import answers
from orchestra._protocol.sessions import (
    Described,
)
from orchestra._providers.presence import host_findings
from orchestra._providers.provider import load_provider, named
from orchestra.plugin import Explanation, Finding, ModelInfo, SessionResources

if TYPE_CHECKING:
    from orchestra._preparer.gauges import GaugeSet


class Plugins(Service):
    def __init__(self, channel: Channel, sessions: Sessions) -> None:
        super().__init__(channel, sessions)
        self._panels: dict[str, GaugeSet] = {}

    @answers(asked.Describe)
    def describe(self, command: asked.Describe) -> Described:
        self._channel.phase(f"importing {named(command.plugin)}")
        provider = load_provider(command.plugin)
        return Described(plugin=command.plugin, info=provider.info, chips=provider.list_chips())

    @answers(asked.CheckPresence)
    def presence(self, command: asked.CheckPresence) -> list[Finding]:
        return host_findings(
            load_provider(command.request.plugin), command.request.settings, ModelInfo(), command.opened
        )

    @answers(targets.ExplainCompile)
    def explain(self, command: targets.ExplainCompile) -> Explanation:
        provider = load_provider(command.plugin)
        return provider.explain_placement(command.plan, command.nodes, command.log, SessionResources())

    @answers(targets.ListRuntimeProviders)
    def runtime_providers(self, command: targets.ListRuntimeProviders) -> list[str]:
        import onnxruntime as ort

        return list(ort.get_all_providers())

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
