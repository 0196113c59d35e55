"""What the services share: the channel to the core, the models that are read and the prepared sessions."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from orchestra._protocol.channel import Channel
from orchestra._protocol.preparer import SessionDescription

if TYPE_CHECKING:
    from orchestra._config.schema import SessionConfig
    from orchestra._graph.model import Model
    from orchestra._preparer.prepared import PreparedSession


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


class Sessions:
    """The prepared sessions. Only the latest of each name is kept, so that a matrix does not pile them up."""

    def __init__(self, channel: Channel) -> None:
        self.models = Models(channel)
        self._channel = channel
        self._by_name: dict[str, PreparedSession] = {}

    def get(self, description: SessionDescription) -> PreparedSession:
        from orchestra._preparer.prepared import prepare

        name = description.name
        if name in self._by_name and self._by_name[name].description != description:
            del self._by_name[name]  # Before planning, since each may hold a stream's recordings.
        if name not in self._by_name:
            self.models.get(description.config["model"])  # Reading is a phase of its own.
            self._channel.phase("planning", name)
            self._by_name[name] = prepare(description, self.models.get)
        return self._by_name[name]


class Service:
    def __init__(self, channel: Channel, sessions: Sessions) -> None:
        self._channel = channel
        self._sessions = sessions
        self._models = sessions.models


def session_config(config: dict[str, Any]) -> SessionConfig:
    from orchestra._config.fitted import FittedConfig

    return FittedConfig.model_validate(config)
