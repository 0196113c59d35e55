"""A session and its stand-ins."""

from __future__ import annotations

from typing import Any

from orchestra._config.requirements import merge_session
from orchestra._config.schema import SessionConfig
from orchestra._config.tables import PROVIDER_KEYS, changes_provider


def candidates(session: SessionConfig) -> list[SessionConfig]:
    """Give the session, then each `if_missing` entry applied to it, in the order to try them."""
    stand_ins = [stand_in(session, entry) for entry in session.if_missing]
    return [session.model_copy(update={"if_missing": []}), *stand_ins]


def stand_in(session: SessionConfig, entry: dict[str, Any]) -> SessionConfig:
    reset = PROVIDER_KEYS if changes_provider({"provider": session.provider}, entry) else ()
    base = session.model_dump(exclude={"if_missing", *reset}, exclude_none=True)
    return SessionConfig.model_validate(merge_session(base, entry))
