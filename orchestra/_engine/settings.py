"""From a session's config to the settings that its plugin sees."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from typing import Any

from orchestra._base.findings import RefusedError, errors
from orchestra._base.secrets import MASK, Secrets, named_as_secret
from orchestra._config.axes import Axis, at, nested
from orchestra._config.loading import Config
from orchestra._config.matrix import Matrix
from orchestra._config.schema import FromEnvironment, SessionConfig
from orchestra._config.tables import absolute, flatten, provider_name
from orchestra._protocol.sessions import Described, OpenRequest
from orchestra._providers.options import check_device, check_options
from orchestra._result.session import SessionResult
from orchestra.plugin import Finding, ProviderInfo, Settings

TABLES_WITH_SECRETS = ("options", "raw_options", "session_config", "run_config")


@dataclass(frozen=True)
class Candidate:
    """A session as asked for, or one of its stand-ins."""

    config: SessionConfig
    request: OpenRequest
    secrets: Mapping[str, str]
    """By key, relative to the session."""


def make_candidate(
    name: str,
    config: SessionConfig,
    described: Described,
    base_dir: str,
    secrets: Secrets,
    *,
    cross_compile: bool = False,
) -> Candidate:
    info = described.info
    findings: list[Finding] = []
    hidden: dict[str, str] = {}
    tables: dict[str, dict[str, Any]] = {table: {} for table in TABLES_WITH_SECRETS}
    for table, values in tables.items():
        for key, value in getattr(config, table).items():
            variable = _variable(value)
            if variable is not None and variable not in os.environ:
                message = f"the environment variable {variable} is not set"
                hint = "Set it to this key's value before starting Orchestra."
                findings.append(
                    Finding(code="unset_variable", key=f"{table}.{key}", message=message, hint=hint)
                )
                continue
            values[key] = value if variable is None else os.environ[variable]
            if values[key] == MASK:
                message = f"{MASK} is how a report hides a secret, and not its value"
                hint = 'Write { env = "NAME" }, and set that variable to the secret.'
                findings.append(Finding(code="bad_value", key=f"{table}.{key}", message=message, hint=hint))
            elif variable is not None or named_as_secret(key, value) or is_secret(info, key):
                hidden[f"{table}.{key}"] = str(values[key])
                secrets.add(str(values[key]))
    options, option_findings = check_options(info, tables["options"], base_dir)
    for option in info.options:  # A secret may reach the provider in another form, such as a size in bytes.
        given = any(f"options.{key}" in hidden for key in (option.name, *option.aliases))
        if given and option.name in options:
            secrets.add(str(options[option.name]))
    device, device_findings = check_device(info, config.device)
    findings += option_findings + device_findings
    if config.library and not info.takes_library:
        message = f'the provider "{config.provider}" does not load a library that you name'
        findings.append(Finding(code="library_unused", key="library", message=message))
    if config.custom_ops and not os.path.isfile(config.custom_ops):  # noqa: PTH113 - never raises
        message = f"there is no library at {config.custom_ops}"
        findings.append(Finding(code="library_missing", key="custom_ops", message=message))
    if errors(findings):
        raise RefusedError(*findings)
    settings = Settings(
        name=name,
        cross_compile=cross_compile,
        provider=config.provider,
        device=device,
        options=options,
        raw_options=tables["raw_options"],
        session_config=tables["session_config"],
        run_config=tables["run_config"],
        threads=config.threads,
        dims={key: tuple(size) if isinstance(size, list) else (size,) for key, size in config.dims.items()},
        fixed_dims={key: size for key, size in config.dims.items() if isinstance(size, int)},
        forbids_cpu=config.cpu_nodes == "forbid",
        memory=config.memory,
        concurrency=config.concurrency,
        library=config.library,
        base_dir=base_dir,
    )
    request = OpenRequest(plugin=described.plugin, settings=settings, custom_ops=config.custom_ops)
    return Candidate(config, request, hidden)


def session_options(config: SessionConfig) -> dict[str, Any]:
    shorthands = {"intra_op_num_threads": config.threads, "graph_optimization_level": config.optimization}
    return {key: value for key, value in shorthands.items() if value is not None} | config.session_options


def is_secret(info: ProviderInfo, key: str) -> bool:
    """A secret option may also be given as a config entry, under a prefix."""
    names = {
        name.lower() for option in info.options if option.secret for name in (option.name, *option.aliases)
    }
    return key.rpartition(".")[2].lower() in names


def at_found_rate(config: SessionConfig, result: SessionResult) -> SessionConfig:
    """With the rate that a search ended on, in place of the search."""
    if config.rate != "search" or result.pacing is None:
        return config
    return config.model_copy(update={"rate": result.pacing.rate_per_s})


def storable(config: Config, described: Mapping[str, Described]) -> Config:
    return Storage(described, config.base_dir).config(config)


class Storage:
    """A config as a run folder holds it: options' paths absolute, and a variable's name for a secret."""

    def __init__(self, described: Mapping[str, Described], base_dir: str) -> None:
        self.secrets: list[str] = []
        """The values that it has replaced."""
        self._described = described
        self._base_dir = Path(base_dir)
        self._variables: dict[str, Any] = {}

    def config(self, config: Config) -> Config:
        if config.matrix:
            return replace(config, matrix=self._matrix(config.matrix))
        sessions = {
            name: SessionConfig.model_validate(self._keys(name, [session.provider], session.model_dump()))
            for name, session in config.sessions.items()
        }
        return replace(config, sessions=sessions)

    def variable_holding(self, key: str, value: str) -> str:
        """The variable that the stored config reads this value from, or else a new one."""
        known = (name for name, held in self._variables.items() if str(held) == value)
        return next(known, None) or self._variable_for("best", key, value)

    def _matrix(self, matrix: Matrix) -> Matrix:
        providers = {name: {case.sessions[name].provider for case in matrix.cases} for name in matrix.shared}

        def stored(axis: Axis, values: tuple[Any, ...], providers: Collection[str]) -> tuple[Any, ...]:
            tables = (self._keys(axis.session or "matrix", providers, nested(axis.path, v)) for v in values)
            return tuple(at(axis.path, table) for table in tables)

        shared = {name: self._keys(name, providers[name], keys) for name, keys in matrix.shared.items()}
        every = set().union(*providers.values())
        axes = [
            replace(axis, written=stored(axis, axis.written, ()), values=stored(axis, axis.values, every))
            for axis in matrix.axes
        ]
        return replace(matrix, axes=tuple(axes), shared=shared)

    def _keys(self, session: str, providers: Collection[str], keys: dict[str, Any]) -> dict[str, Any]:
        """`keys` are some or all of a session's, for any of `providers`."""
        keys = dict(keys)
        if providers and "provider" in keys:
            providers = {*providers, provider_name(str(keys["provider"]))}
        for table in TABLES_WITH_SECRETS:
            if isinstance(keys.get(table), dict):
                entries = keys[table] if table == "options" else flatten(keys[table])
                paths_for = providers if table == "options" else ()
                keys[table] = {k: self._value(session, paths_for, k, item) for k, item in entries.items()}
        if isinstance(stand_ins := keys.get("if_missing"), list):
            keys["if_missing"] = [self._keys(session, providers, entry) for entry in stand_ins]
        elif isinstance(stand_ins, dict):
            keys["if_missing"] = self._keys(session, providers, stand_ins)
        return keys

    def _value(self, session: str, providers: Collection[str], key: str, value: Any) -> Any:
        if (variable := _variable(value)) is not None:
            self._variables.setdefault(variable, os.environ.get(variable))
            return value
        # Any provider's secret, since a stand-in inherits entries that were written under another.
        if named_as_secret(key, value) or any(is_secret(each.info, key) for each in self._described.values()):
            self.secrets.append(str(value))
            return {"env": self._variable_for(session, key, value)}
        infos = [self._described[name].info for name in providers if name in self._described]
        kinds = {o.type for info in infos for o in info.options if key in (o.name, *o.aliases)}
        path = absolute(value, self._base_dir)
        is_file = isinstance(path, str) and os.path.isfile(path)  # noqa: PTH113 - never raises
        return path if "path" in kinds or ("any" in kinds and is_file) else value

    def _variable_for(self, session: str, key: str, value: Any) -> str:
        """Different secrets never share a name, or the stored config would run with the wrong one."""
        stem = re.sub(r"\W", "_", f"ORCHESTRA_{session}_{key.rpartition('.')[2]}".upper(), flags=re.ASCII)
        names = chain([stem], (f"{stem}_{number}" for number in count(2)))
        return next(name for name in names if self._variables.setdefault(name, value) == value)


def _variable(value: Any) -> str | None:
    if isinstance(value, FromEnvironment):
        return value.env
    return str(value["env"]) if isinstance(value, dict) and list(value) == ["env"] else None
