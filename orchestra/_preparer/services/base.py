"""What the services share: the channel to the core, and the models that have been read."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from orchestra._protocol.channel import Channel

if TYPE_CHECKING:
    from orchestra._config.schema import SessionConfig
    from orchestra._graph.model import Model


class Models:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.get = functools.cache(self.read)

    def read(self, source: str) -> Model:
        """Read the file afresh, which `get` does only once."""
        from orchestra._graph.model import read_model
        from orchestra._models.sources import fetch

        self._channel.phase(f"reading {source}")
        return read_model(fetch(source))


class Service:
    def __init__(self, channel: Channel, models: Models) -> None:
        self._channel = channel
        self._models = models


def session_config(config: dict[str, Any]) -> SessionConfig:
    from orchestra._config.fitted import FittedConfig

    return FittedConfig.model_validate(config)
