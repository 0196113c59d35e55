"""Rewriting a model for its target, and making and scoring its conversions."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from orchestra._preparer.services.base import Service, session_config
from orchestra._protocol import adapting as asked
from orchestra._protocol.command import answers
from orchestra._providers.provider import load_provider
from orchestra._result.adaptation import RecipeResult

if TYPE_CHECKING:
    from orchestra._adapt.adapter import Adapter


class Adapting(Service):
    _adapter: Adapter

    @answers(asked.RewriteModel)
    def rewrite(self, command: asked.RewriteModel) -> asked.Rewritten:
        from orchestra._adapt.adapter import Adapter

        config = session_config(command.config)
        formats = load_provider(command.request.plugin).describe_formats(command.request.settings)
        original = self._models.get(config.model)
        self._adapter = Adapter(original, config, formats, Path(command.folder), self._channel.phase)
        return self._adapter.rewrite(command.seed)

    @answers(asked.TryRecipe)
    def try_recipe(self, command: asked.TryRecipe) -> RecipeResult:
        return self._adapter.try_recipe(command.name, Path(command.path))
