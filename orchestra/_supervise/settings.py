"""From a session's config to the settings that its plugin sees."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from typing import Any

from orchestra._config.candidates import candidates
from orchestra._config.loading import Config
from orchestra._config.schema import FromEnvironment, SessionConfig
from orchestra._config.tables import absolute, flatten
from orchestra._providers.options import check_device, check_options
from orchestra._records.findings import RefusedError, errors
from orchestra._records.jobs import Described, OpenRequest
from orchestra._records.secrets import Secrets
from orchestra.plugin import Finding, ProviderInfo, Settings

TABLES_WITH_SECRETS = ("options", "raw_options", "session_config")


@dataclass(frozen=True)
class Candidate:
    """A session as asked for, or one of its stand-ins."""

    config: SessionConfig
    request: OpenRequest


def make_candidate(
    name: str, config: SessionConfig, described: Described, base_dir: str, secrets: Secrets
) -> Candidate:
    info = described.info
    findings: list[Finding] = []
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
            if is_secret(info, key):
                secrets.add(str(values[key]))
    options, option_findings = check_options(info, tables["options"], base_dir)
    device, device_findings = check_device(info, config.device)
    findings += option_findings + device_findings
    if config.library and not info.takes_library:
        message = f'the provider "{config.provider}" does not load a library that you name'
        findings.append(Finding(code="library_unused", key="library", message=message))
    if errors(findings):
        raise RefusedError(*findings)
    settings = Settings(
        name=name,
        provider=config.provider,
        device=device,
        options=options,
        raw_options=tables["raw_options"],
        session_config=tables["session_config"],
        run_config=config.run_config,
        threads=config.threads,
        dims={key: tuple(size) if isinstance(size, list) else (size,) for key, size in config.dims.items()},
        fixed_dims={key: size for key, size in config.dims.items() if isinstance(size, int)},
        memory=config.memory,
        concurrency=config.concurrency,
        library=config.library,
        base_dir=base_dir,
    )
    return Candidate(config, OpenRequest(plugin=described.plugin, settings=settings))


def session_options(config: SessionConfig) -> dict[str, Any]:
    shorthands = {"intra_op_num_threads": config.threads, "graph_optimization_level": config.optimization}
    return {key: value for key, value in shorthands.items() if value is not None} | config.session_options


def is_secret(info: ProviderInfo, key: str) -> bool:
    """A secret option may also be given as a config entry, under a prefix."""
    names = {
        name.lower() for option in info.options if option.secret for name in (option.name, *option.aliases)
    }
    return key.rpartition(".")[2].lower() in names


def storable(config: Config, described: Mapping[str, Described]) -> Config:
    """The config as `config.toml` holds it: options' paths absolute, and a variable's name for a secret."""

    variables: dict[str, Any] = {}

    def variable_for(session: str, key: str, value: Any) -> str:
        """Different secrets never share a name, or the stored config would run with the wrong one."""
        stem = re.sub(r"\W", "_", f"ORCHESTRA_{session}_{key.rpartition('.')[2]}".upper(), flags=re.ASCII)
        names = chain([stem], (f"{stem}_{number}" for number in count(2)))
        return next(name for name in names if variables.setdefault(name, value) == value)

    def stored(session: str, provider: str, table: str, key: str, value: Any) -> Any:
        # Any provider's secret, since a stand-in inherits entries that were written under another.
        if _variable(value) is None and any(is_secret(each.info, key) for each in described.values()):
            return {"env": variable_for(session, key, value)}
        if provider not in described:
            return value
        info = described[provider].info
        if table == "options" and isinstance(value, str):
            kind = next((o.type for o in info.options if key in (o.name, *o.aliases)), None)
            path = absolute(value, Path(config.base_dir))
            if kind == "path" or (kind == "any" and os.path.isfile(path)):  # noqa: PTH113 - never raises
                return path
        return value

    def rewritten(session: str, provider: str, keys: dict[str, Any]) -> dict[str, Any]:
        return keys | {
            table: {
                key: stored(session, provider, table, key, item) for key, item in flat(table, keys).items()
            }
            for table in TABLES_WITH_SECRETS
            if table in keys
        }

    def flat(table: str, keys: dict[str, Any]) -> Any:
        return keys[table] if table == "options" else flatten(keys[table])

    sessions = {}
    for name, session in config.sessions.items():
        keys = rewritten(name, session.provider, session.model_dump())
        stand_ins = zip(candidates(session)[1:], session.if_missing, strict=True)
        keys["if_missing"] = [rewritten(name, candidate.provider, over) for candidate, over in stand_ins]
        sessions[name] = SessionConfig.model_validate(keys)
    return replace(config, sessions=sessions)


def _variable(value: Any) -> str | None:
    if isinstance(value, FromEnvironment):
        return value.env
    return str(value["env"]) if isinstance(value, dict) and list(value) == ["env"] else None
