"""A loaded config as TOML that loads again."""

from __future__ import annotations

from typing import Any

import tomli_w

from orchestra._base.units import format_duration, parse_duration
from orchestra._config.loading import Config
from orchestra._config.schema import RequestCount, RunConfig
from orchestra._config.strict import ConfigTable
from orchestra._config.tables import is_suite


def to_toml(config: Config) -> str:
    run = _settings(config.run)
    if "requests" in run:
        del run["duration"]
    if not config.run.until_stable and config.run.max_duration == RunConfig().max_duration:
        del run["max_duration"]
    if any(is_suite(session.model) for session in config.sessions.values()):
        for key in {"load_timeout", "request_timeout"} - config.run.model_fields_set:
            del run[key]  # Tests have defaults of their own.
    tables = {name: session.model_dump(exclude_none=True) for name, session in config.sessions.items()}
    more = {"soak": _settings(config.soak)} if config.soak else {}
    if config.matrix:
        tables = config.matrix.shared
        more["matrix"] = {axis.key: list(axis.values) for axis in config.matrix.axes}
    sessions = {
        name: {key: value for key, value in table.items() if value not in ({}, [], None)}
        for name, table in tables.items()
    }
    return tomli_w.dumps({"run": run, **more, "sessions": sessions})


def _settings(table: ConfigTable) -> dict[str, Any]:
    return {key: _readable(value) for key, value in table if value is not None}


def _readable(value: Any) -> Any:
    if isinstance(value, RequestCount):
        return f"{value.requests} requests"
    if not isinstance(value, float):
        return value
    rounded = format_duration(value)
    return rounded if parse_duration(rounded) == value else f"{repr(value).removesuffix('.0')} s"
