"""Finding the node or the layer at which an answer goes wrong."""

from __future__ import annotations

import functools
from pathlib import Path

from orchestra._preparer.services.base import Service
from orchestra._protocol import causes
from orchestra._protocol import probes as asked
from orchestra._protocol.command import answers
from orchestra._protocol.probes import SearchStep
from orchestra._result.outputs import Layer
from orchestra.plugin import Finding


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

    @answers(causes.ExplainConversion)
    def explain_conversion(self, command: causes.ExplainConversion) -> list[Finding]:
        from orchestra._locate.causes import conversion_causes

        settings = command.settings
        progress = functools.partial(self._channel.phase, "looking for the cause", settings.session)
        models = self._models.get(settings.model), self._models.get(settings.reference_model)
        return conversion_causes(*models, command.feeds, settings.custom_ops, progress)

    @answers(causes.ExplainOverflow)
    def explain_overflow(self, command: causes.ExplainOverflow) -> list[Finding]:
        from orchestra._locate.layers import MOST_FEEDS
        from orchestra._reference.overflow import find_overflow

        settings, paths = command.settings, [feed.path for feed in command.feeds[:MOST_FEEDS]]
        progress = functools.partial(self._channel.phase, "looking for the cause", settings.session)
        model = self._models.get(settings.reference_model)
        return find_overflow(model, paths, settings.custom_ops, progress, "fp32")

    @answers(causes.CouldSaturate)
    def could_saturate(self, command: causes.CouldSaturate) -> causes.Saturation:
        from orchestra._locate.causes import has_full_range_weights
        from orchestra._reference.saturation import cpu_saturates

        return causes.Saturation(has_full_range_weights(self._models.get(command.model)), cpu_saturates())
