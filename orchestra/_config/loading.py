"""A file or a model, with overrides, to a checked `Config`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from orchestra._base.catalogue import row_of
from orchestra._base.findings import RefusedError, refusal
from orchestra._config.axes import read_axes, without_overridden
from orchestra._config.combinations import combination_problems
from orchestra._config.matrix import Layers, Matrix, expand
from orchestra._config.overrides import Override, parse_override, sort_overrides
from orchestra._config.problems import Problem, dotted, problems_of, shown, unknown_key
from orchestra._config.reading import read_toml, too_deep
from orchestra._config.schema import RunConfig, SessionConfig, SoakConfig
from orchestra._config.sessions import ConfigLayer, name_problems, partial_problems
from orchestra._config.tables import MODEL_SCHEMES, absolute, names_model, plain, resolved
from orchestra._config.values import MAX_SESSIONS
from orchestra.plugin import Finding

__all__ = ["Config", "from_dict", "load", "parse_override"]

_TABLES = ("run", "defaults", "sessions", "soak", "matrix")
_LENGTH_KEYS = {"duration", "requests"}


@dataclass(frozen=True)
class Config:
    """A config is what was asked for. Two that ask for the same are equal, wherever they came from."""

    source: str = field(compare=False)
    """Errors show this name."""
    name: str = field(compare=False)
    """The run folder is named after this."""
    base_dir: str = field(compare=False)
    run: RunConfig
    sessions: dict[str, SessionConfig]
    """With a matrix, these belong to its first case."""
    warnings: tuple[Finding, ...] = field(default=(), compare=False)
    soak: SoakConfig | None = None
    matrix: Matrix | None = None


def load(source: str | Path, overrides: Sequence[Override] = ()) -> Config:
    """Load a TOML file, or make a config of one session, "model", for a model."""
    text = str(source)
    is_named = text.lower().startswith(MODEL_SCHEMES)
    if names_model(text):
        name = Path(text.partition(":")[2] if is_named else text).stem or "model"
        return from_dict({"sessions": {"model": {"model": text}}}, Path.cwd(), text, name, overrides)
    path = Path(absolute(text, Path.cwd()))
    data, warnings = read_toml(path)
    try:
        config = from_dict(data, path.parent, text, path.stem, overrides)
    except RefusedError as error:
        raise RefusedError(*warnings, *error.findings) from None
    return replace(config, warnings=(*warnings, *config.warnings))


def from_dict(
    data: Mapping[str, Any],
    base_dir: str | Path,
    source: str,
    name: str,
    overrides: Sequence[Override] = (),
    *,
    tolerant: bool = False,
) -> Config:
    """Check data laid out as the file is, and raise `RefusedError` with every fault.

    If `tolerant`, an entry that the runtime would ignore is only a warning.
    """
    base = Path(base_dir).absolute()
    problems = [_misplaced(str(key)) for key in data if key not in _TABLES]
    try:
        tables = {key: _table(plain(data.get(key, {})), (key,), problems) for key in _TABLES}
        over = sort_overrides(overrides, tables["sessions"])
    except RecursionError:
        raise too_deep() from None
    names = list(tables["sessions"])
    if len(names) > MAX_SESSIONS:
        message = f"there are {len(names)} sessions, and the limit is {MAX_SESSIONS}"
        raise refusal("limit", message, key="sessions", hint="Split them over several configs.")
    if data.get("sessions", {}) == {}:
        hint = 'Add [sessions.NAME] with model = "...".'
        problems.append(Problem(("sessions",), "the config has no session", hint, "missing_key"))
    problems += [*over.problems, *name_problems(names)]

    run = _run(tables["run"], over.run, problems)
    defaults = ConfigLayer(("defaults",), resolved(tables["defaults"], base, names))
    problems.extend(problem.under("defaults") for problem in partial_problems(defaults.table))
    layers: dict[str, Layers] = {}
    warnings = list(over.warnings)
    if "max_duration" in run.model_fields_set and not run.until_stable:
        message = 'is not used, since it limits only duration = "auto"'
        warnings.append(Problem(("run", "max_duration"), message, code="not_used"))
    for key, table in tables["sessions"].items():
        prefix = ("sessions", key)
        if not isinstance(table, dict):
            hint = "Each session is a table with a name of its own: [sessions.NAME]."
            problems.append(Problem(prefix, f"must be a table, not {shown(table)}", hint))
            continue
        overriding = [ConfigLayer((), over.every_session), ConfigLayer(prefix, over.sessions.get(key, {}))]
        layers[key] = [defaults, ConfigLayer(prefix, resolved(table, base, names))], overriding
    axes = read_axes(tables["matrix"], over.matrix, names, base, problems)
    if data.get("matrix") is not None and not axes and not problems:
        problems.append(Problem(("matrix",), "must not be empty", "Add a list, such as threads = [1, 2]."))
    matrix = expand(without_overridden(axes, over, names, problems, warnings), layers, problems, warnings)
    soak = None
    if "soak" in data or over.soak:
        try:
            soak = SoakConfig.model_validate(tables["soak"] | over.soak)
        except ValidationError as error:
            problems.extend(problem.under("soak") for problem in problems_of(error))
        if matrix.axes:
            hint = "Run the matrix first, then soak its best.toml."
            problems.append(Problem(("matrix",), "cannot be used together with [soak]", hint, "conflict"))
    for case in matrix.cases:
        if case.sessions.keys() == set(names):
            problems += combination_problems(run, case.sessions, soak)
    faults = list(_findings(problems, "error"))
    if not tolerant:
        faults += [each for each in _findings(warnings, "error") if row_of(each).effect == "refused"]
    if faults:
        raise RefusedError(*faults)
    sessions, found = matrix.cases[0].sessions, _findings(warnings, "warning")
    return Config(source, name, str(base), run, sessions, found, soak, matrix if matrix.axes else None)


def _table(value: Any, path: tuple[str, ...], problems: list[Problem]) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    header = "[sessions.NAME]" if path == ("sessions",) else f"[{dotted(path)}]"
    problems.append(Problem(path, f"must be a table, not {shown(value)}", f"Start it with {header}."))
    return {}


def _misplaced(key: str) -> Problem:
    problem = unknown_key(key, _TABLES)
    if key in RunConfig.model_fields:
        return problem._replace(hint="It belongs under [run].")
    if key in SoakConfig.model_fields:
        return problem._replace(hint="It belongs under [soak].")
    if key in SessionConfig.model_fields:
        return problem._replace(hint="It belongs under [sessions.NAME] or [defaults].")
    return problem


def _run(written: dict[str, Any], over: dict[str, Any], problems: list[Problem]) -> RunConfig:
    if written.keys() >= _LENGTH_KEYS or over.keys() >= _LENGTH_KEYS:
        message = "cannot be used together with duration"
        problems.append(Problem(("run", "requests"), message, "Keep one of the two.", "conflict"))
    if over.keys() & _LENGTH_KEYS:
        written = {key: value for key, value in written.items() if key not in _LENGTH_KEYS}
    try:
        return RunConfig.model_validate(written | over)
    except ValidationError as error:
        problems.extend(problem.under("run") for problem in problems_of(error))
        return RunConfig()


def _findings(problems: Iterable[Problem], severity: Literal["error", "warning"]) -> tuple[Finding, ...]:
    return tuple(
        Finding(
            code=each.code, message=each.message, severity=severity, key=dotted(each.path), hint=each.hint
        )
        for each in dict.fromkeys(problems)
    )
