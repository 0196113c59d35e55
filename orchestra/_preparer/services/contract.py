"""Checking a plugin against its contract."""

from __future__ import annotations

from orchestra._preparer.services.base import Service
from orchestra._protocol import contract as asked
from orchestra._protocol.command import answers
from orchestra._protocol.contract import Examined


class Contract(Service):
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
