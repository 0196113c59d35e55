"""`init`: a model's inferred inputs, as a config to edit."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import tomli_w
import tomllib

from orchestra._base.findings import RefusedError, refusal, under
from orchestra._config.loading import Config
from orchestra._config.writing import to_toml
from orchestra._engine.chooser import choose
from orchestra._engine.run import Run
from orchestra._engine.session import Session
from orchestra._engine.settings import storable
from orchestra._engine.signals import Interrupt
from orchestra._protocol.preparer import InferInputs
from orchestra._result.run import Result
from orchestra.plugin import Finding

_ASSUMED = "assumed_input"
_PROGRAMS = ("generate", "stream")
_TABLES = {
    "dims": "A number fixes the dimension in the session. A list, even of one, keeps it dynamic.",
    "inputs": 'Each takes shape, value, range or file. For real inputs, use data = ["inputs.npz"] instead.',
}


async def draft(config: Config, interrupt: Interrupt) -> tuple[Result, str]:
    """Write a config. The provider need not be here, since configs are often for another machine."""
    lines: list[str] = []

    async def body(run: Run) -> None:
        if config.matrix:
            raise refusal("usage", "init writes one session; add the matrix to its config", key="matrix")
        chosen, session = await _choose(run, config)
        inferred = await run.preparer.call(InferInputs(session.description))
        run.note(under(session.key, session.findings))
        stored = storable(chosen, run.described)
        given = stored.sessions[session.name]
        keys = {"model": given.model, "provider": given.provider}
        keys |= given.model_dump(mode="json", exclude_defaults=True)
        for key in inferred.keys() & _PROGRAMS:
            keys[key] = inferred[key] | (keys[key] if isinstance(keys[key], dict) else {})
        written = tomllib.loads(to_toml(stored))
        for name, table in (("run", config.run), ("soak", config.soak)):
            if table and (changed := table.model_fields_set):
                pairs = [_pair(key, value) for key, value in written[name].items() if key in changed]
                lines.extend([f"[{name}]", *pairs, ""])
        lines.extend(_session(session.key, keys, inferred, session.findings))

    start = Result(command="init", source=config.source, findings=list(config.warnings))
    result = await Run(start, config.run, interrupt=interrupt, assume_present=True).conduct(body)
    return result, "\n".join([*lines, ""])


async def _choose(run: Run, config: Config) -> tuple[Config, Session]:
    """Plan the session, and with `generate` or `stream` if its model calls for one and no shape is given."""
    (session,) = await choose(run, config, run.new_worker)
    await session.worker.dismiss()
    given = config.sessions[session.name]
    offered = [key for key in _PROGRAMS if any(f.code == f"could_{key}" for f in session.findings)]
    if offered and not given.model_fields_set & {"dims", "inputs", "data", *_PROGRAMS}:
        sessions = {session.name: given.model_copy(update={offered[0]: True})}
        with contextlib.suppress(RefusedError):
            return await _choose(run, replace(config, sessions=sessions))
    return config, session


def _session(
    header: str, keys: Mapping[str, Any], inferred: Mapping[str, Any], findings: Iterable[Finding]
) -> Iterator[str]:
    notes: dict[str, list[str]] = {}
    for finding in findings:
        if finding.code == _ASSUMED:
            notes.setdefault(finding.key, []).append(f"# {_one_line(finding.message)}")
    yield f"[{header}]"
    yield from notes.pop("data", ())
    yield from (_pair(key, value) for key, value in keys.items() if key not in _TABLES)
    for table, advice in _TABLES.items():
        given, guessed = keys.get(table, {}), inferred.get(table, {})
        body = []
        for name in guessed | given:
            body += [*notes.pop(f"{table}.{name}.shape", ()), *notes.pop(f"{table}.{name}", ())]
            if table == "inputs":
                body.append(_pair(name, guessed.get(name, {}) | given.get(name, {})))
            else:
                body.append(_pair(name, (guessed | given)[name]))
        # These follow another input's size, or are the default, so they have no key to write.
        body += [line for key, found in notes.items() if key.startswith(f"{table}.") for line in found]
        if body:
            yield from ("", f"# {advice}", f"[{header}.{table}]", *body)


def _pair(key: str, value: Any) -> str:
    return f"{key if re.fullmatch(r'[A-Za-z0-9_-]+', key) else _value(key)} = {_value(value)}"


def _value(value: Any) -> str:
    """On one line, which tomli_w does not offer."""
    if isinstance(value, Mapping):
        return "{ " + ", ".join(_pair(key, item) for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").rstrip("\n")


def _one_line(text: str) -> str:
    """A line break in a tensor's name must not end the comment."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
