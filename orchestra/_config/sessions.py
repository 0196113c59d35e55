"""One session from its layers: the defaults, its own table and the overrides."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

from pydantic import ValidationError

from orchestra._base.findings import suggest
from orchestra._config.candidates import stand_in
from orchestra._config.problems import KeyPath, Problem, problems_of
from orchestra._config.requirements import merge_session
from orchestra._config.runtime_keys import doubtful_entries, idle_options
from orchestra._config.schema import SessionConfig
from orchestra._config.tables import PROVIDER_KEYS, changes_provider
from orchestra._config.verification import original_model

_MAX_NAME_BYTES = 100
_NOT_A_FILE_NAME = re.compile(
    r'[<>:"/\\|?*\x00-\x1f\x7f]|[. ]$|^ |^$|^(con|prn|aux|nul|com[1-9]|lpt[1-9])(\.|$)', re.IGNORECASE
)


class ConfigLayer(NamedTuple):
    prefix: KeyPath
    table: dict[str, Any]
    named: int = 0
    """The prefix already names this many of the table's outer keys."""


class Built(NamedTuple):
    session: SessionConfig | None
    errors: list[Problem]
    warnings: list[Problem]


def name_problems(names: Collection[str]) -> Iterator[Problem]:
    seen: dict[str, str] = {}
    for name in names:
        if _NOT_A_FILE_NAME.search(name) or len(name.encode(errors="replace")) > _MAX_NAME_BYTES:
            hint = (
                f'Use up to {_MAX_NAME_BYTES} letters, digits, "-" and "_", and no device name such as NUL.'
            )
            yield Problem(("sessions", name), "a session's name must be usable as a file name", hint)
        elif (twin := seen.setdefault(name.casefold(), name)) != name:
            message = f'differs from "{twin}" only in letter case, which file names may ignore'
            yield Problem(("sessions", name), message, "Rename one of them.")


def build(
    name: str,
    names: Collection[str],
    written: Sequence[ConfigLayer],
    overriding: Sequence[ConfigLayer],
    varied: Sequence[ConfigLayer] = (),
) -> Built:
    """Merge a session's layers, of which later ones win. `varied` are the matrix's.

    Each problem gets the key of the layer that caused it.
    """
    table, dropped = overridden(written, overriding)
    table, unused = _vary(table, _merged(varied))
    errors = list(_against_problems(table, name, names))
    warnings: list[Problem] = []
    session = None
    try:
        session = SessionConfig.model_validate(table)
    except ValidationError as error:
        errors.extend(problems_of(error))
    else:
        varied_options = _merged(varied).get("session_options", ())
        warnings += [*doubtful_entries(table), *idle_options(session.session_options, varied_options)]

    entries = table.get("if_missing")
    if not isinstance(entries, list):  # There are none, or validation has reported them.
        entries = []
    for index, entry in enumerate(entries):
        if isinstance(entry, dict) and entry:
            found = [*_stand_in_problems(session, entry), *_against_problems(entry, name, names)]
            errors.extend(problem.under("if_missing", index) for problem in found)
            warnings.extend(problem.under("if_missing", index) for problem in doubtful_entries(entry))
        elif entry == {}:
            errors.append(Problem(("if_missing", index), "must not be empty", 'Try { provider = "cpu" }.'))

    layers, home = [*written, *overriding, *varied], ("sessions", name)
    return Built(
        session,
        [_located(problem, layers, home) for problem in errors],
        [_located(problem, layers, home) for problem in warnings]
        + [_located(problem, written, home) for problem in dropped]
        + [_located(problem, [*written, *overriding], home) for problem in unused],
    )


def partial_problems(table: dict[str, Any]) -> list[Problem]:
    """Find the faults in a table that is only a part of a session."""
    try:
        SessionConfig.model_validate(table)
    except ValidationError as error:
        return [problem for problem in problems_of(error) if problem.code != "missing_key"]
    return []


def _merged(layers: Sequence[ConfigLayer]) -> dict[str, Any]:
    return reduce(merge_session, (layer.table for layer in layers), {})


def _vary(table: dict[str, Any], over: dict[str, Any]) -> tuple[dict[str, Any], list[Problem]]:
    """Apply a matrix's values. Keys beside a named provider are its own; with none, they are for all."""
    unused: list[Problem] = []
    if "provider" in table:
        table, unused = _reset(table, over, "is not used in the cases whose provider is")
    table = merge_session(table, over)
    entries = [table["if_missing"]] if isinstance(table["if_missing"], dict) else table["if_missing"]
    if isinstance(entries, list):
        beating = {key: value for key, value in over.items() if key not in ("provider", "device")}
        table["if_missing"] = [_beaten(entry, beating) for entry in entries]
    return table, unused


def overridden(
    written: Sequence[ConfigLayer], overriding: Sequence[ConfigLayer]
) -> tuple[dict[str, Any], list[Problem]]:
    over = _merged(overriding)
    table, dropped = _reset(_merged(written), over, "is not used, because the provider was overridden with")
    if over.keys() & {"provider", "device"}:
        table.pop("if_missing", None)
    table = {**merge_session(table, over), **{key: over[key] for key in over.keys() & {"if_missing"}}}
    entries = table.get("if_missing", [])
    entries = [entries] if isinstance(entries, dict) else entries
    if isinstance(entries, list):
        beating = {} if "if_missing" in over else over
        table["if_missing"] = [_beaten(entry, beating) for entry in entries]
    return table, dropped


def _reset(table: dict[str, Any], over: dict[str, Any], why: str) -> tuple[dict[str, Any], list[Problem]]:
    """Drop the keys of a provider that `over` replaces, with a warning for each that is lost."""
    reset = PROVIDER_KEYS if changes_provider(table, over) else ()
    lost = [
        Problem((key,), f"{why} {over['provider']}", code="override_dropped")
        for key in reset
        if table.get(key) and (key not in over or isinstance(table[key], dict))
    ]
    return {key: value for key, value in table.items() if key not in reset}, lost


def _beaten(entry: Any, over: dict[str, Any]) -> Any:
    """Let overrides beat a stand-in's values, since those come from the file too."""
    if not isinstance(entry, dict):
        return entry
    own = PROVIDER_KEYS if "provider" in entry else ()
    return merge_session(
        entry, {key: value for key, value in over.items() if key in entry and key not in own}
    )


def _stand_in_problems(session: SessionConfig | None, entry: dict[str, Any]) -> list[Problem]:
    if "if_missing" in entry:
        return [Problem(("if_missing",), "stand-ins cannot be nested", "Add an entry to the outer list.")]
    if session is None:
        return partial_problems(entry)
    try:
        stand_in(session, entry)
    except ValidationError as error:
        return list(problems_of(error))
    return []


def _against_problems(table: dict[str, Any], name: str, names: Collection[str]) -> Iterator[Problem]:
    verify = table.get("verify")
    against = verify.get("against") if isinstance(verify, dict) else None
    others = [other for other in names if other != name]
    if isinstance(against, str) and against not in others and not original_model(against):
        if against == name:
            message = f'"{name}" cannot be verified against itself'
            hint = suggest(against, others, "Other sessions")
        else:
            message, hint = f'there is no session named "{against}"', suggest(against, names, "Sessions")
        yield Problem(("verify", "against"), message, hint)


def _located(problem: Problem, layers: Sequence[ConfigLayer], home: KeyPath) -> Problem:
    def depth(layer: ConfigLayer) -> int:
        node: Any = layer.table
        for index, key in enumerate(problem.path):
            if not isinstance(node, dict):
                break
            if key not in node:
                return index
            node = node[key]
        return len(problem.path)

    closest = max(reversed(layers), key=depth)
    if depth(closest) < max(1, closest.named):
        return problem.under(*home)
    return problem._replace(path=(*closest.prefix, *problem.path[closest.named :]))
