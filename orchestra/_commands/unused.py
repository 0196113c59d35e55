"""Telling the user of keys and flags that a command cannot honour."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from orchestra._config.loading import Config
from orchestra._config.strict import ConfigTable
from orchestra._judge.thresholds import parse_threshold
from orchestra.plugin import Finding

_OF_TIMING = (
    *("duration", "max_duration", "requests", "warmup", "interference"),
    *("profile", "require", "rate", "arrivals", "max_wait"),
)


def given_keys(config: Config, names: Collection[str]) -> Iterator[tuple[str, str]]:
    """Give the table and name of each of these keys that has a value other than its default."""
    tables: list[tuple[str, ConfigTable]] = [("run", config.run)]
    for sessions in [case.sessions for case in config.matrix.cases] if config.matrix else [config.sessions]:
        tables += [(f"sessions.{name}", session) for name, session in sessions.items()]
    for prefix, table in tables:
        for name, field in type(table).model_fields.items():
            if name in names and getattr(table, name) != field.get_default(call_default_factory=True):
                yield prefix, name


def _only_of_accuracy(config: Config, key: str) -> bool:
    tables = [case.sessions for case in config.matrix.cases] if config.matrix else [config.sessions]
    sessions = [each for table in tables for name, each in table.items() if key == f"sessions.{name}.require"]
    return bool(sessions) and all(
        parse_threshold(text).of_accuracy for each in sessions for text in each.require
    )


def timing_keys(config: Config, command: str, also: Collection[str] = ()) -> list[Finding]:
    """Warn of the keys that only a timed run would use."""
    keys = list(dict.fromkeys(".".join(key) for key in given_keys(config, (*_OF_TIMING, *also))))
    if command in ("verify", "adapt"):
        keys = [key for key in keys if not _only_of_accuracy(config, key)]
    if config.soak:
        keys.append("soak")
    if not keys:
        return []
    message = f"{command} times nothing, so it does not use {', '.join(keys)}"
    hint = "`orchestra run` uses them, and judges the thresholds."
    return [Finding(code="not_used", severity="warning", message=message, hint=hint)]
