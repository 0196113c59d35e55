"""Finding the node or the layer at which an answer goes wrong."""

from __future__ import annotations

import functools
from pathlib import Path

from orchestra._preparer.services.base import Service
from orchestra._protocol import probes as asked
from orchestra._protocol.command import answers
from orchestra._protocol.probes import SearchStep
from orchestra._result.outputs import Layer


class Locating(Service):
    @answers(asked.Locate)
    def locate(self, command: asked.Locate) -> SearchStep:
        from orchestra._locate.runner import PieceRunner
        from orchestra._locate.search import advance, search

        progress = functools.partial(self._channel.phase, "looking for the node at fault", command.job.name)
        session = self._sessions.get(command.session)
        runner = PieceRunner(
            session.model,
            session.config,
            command.job,
            command.settings,
            Path(command.scratch),
            progress,
        )
        self._search = search(runner, Path(command.folder))
        return advance(self._search, None)

    @answers(asked.LocateNext)
    def locate_next(self, command: asked.LocateNext) -> SearchStep:
        from orchestra._locate.search import advance

        return advance(self._search, command.error)

    @answers(asked.ChartLayers)
    def chart_layers(self, command: asked.ChartLayers) -> list[Layer]:
        from orchestra._locate.layers import chart_layers

        settings = command.settings
        progress = functools.partial(self._channel.phase, "comparing the layers", settings.session)
        models = self._models.get(settings.model), self._models.get(settings.reference_model)
        return chart_layers(*models, command.feeds, settings.custom_ops, progress)
