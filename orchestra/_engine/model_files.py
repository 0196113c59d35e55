"""Knowing which bytes a run's models are, and noticing when they change."""

from __future__ import annotations

from collections.abc import Iterable

import anyio

from orchestra._base.digests import FileVersion, file_digest, file_stamp, joined_digest
from orchestra._base.findings import RefusedError
from orchestra._protocol.sessions import Planned
from orchestra.plugin import Finding


class ModelChangedError(RefusedError):
    """A model's file is no longer what the run began with."""


class ModelFiles:
    """Each file is hashed once in a run, and again only if its stamp moves. Never call it in a window."""

    def __init__(self) -> None:
        self._known: dict[str, FileVersion] = {}

    async def identify(self, planned: Planned) -> str:
        """Give the SHA-256 of a session's model: that of its one file, or of its files' hashes joined."""
        for each in (planned, *planned.parts.values()):
            path = each.plan.model.path
            if self._known.setdefault(path, each.model_version).digest != each.model_version.digest:
                raise _changed(path, "has changed")  # A new preparer has read it again.
        digests = [(await self._look_at(path)).digest for path in files_of(planned)]
        return joined_digest(digests)

    async def check(self, planned: Planned) -> None:
        """Refuse if a file that has been hashed now holds other bytes."""
        for path in files_of(planned):
            if path in self._known:
                await self._look_at(path)

    async def _look_at(self, path: str) -> FileVersion:
        known = self._known.get(path)
        try:
            stamp = file_stamp(path)
            if known and known.stamp == stamp:
                return known
            digest = await anyio.to_thread.run_sync(file_digest, path, abandon_on_cancel=True)
        except OSError as error:
            raise _changed(path, f"has become unreadable ({error.strerror})") from None
        if known and known.digest != digest:
            raise _changed(path, "has changed")
        self._known[path] = FileVersion(stamp, digest)
        return self._known[path]


def files_of(planned: Planned) -> Iterable[str]:
    """Give a session's models, with their weights and their compiled code."""
    contexts = [node for each in (planned, *planned.parts.values()) for node in each.plan.model.contexts]
    return dict.fromkeys([*planned.model_files, *(node.binary for node in contexts if node.binary)])


def _changed(path: str, how: str) -> ModelChangedError:
    message = f"{path} {how} since the run began, so the results would not be of one model"
    hint = "Run again once nothing writes to it, or run on a copy."
    return ModelChangedError(Finding(code="model_changed", key="model", message=message, hint=hint))
