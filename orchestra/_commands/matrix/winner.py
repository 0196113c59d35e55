"""Ranking a matrix, and writing its best case as a config and as Python."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from orchestra._commands.matrix.snippet import as_python
from orchestra._config.loading import Config
from orchestra._config.writing import to_toml
from orchestra._engine.context import Context
from orchestra._engine.session import Session
from orchestra._engine.settings import Storage, at_found_rate
from orchestra._judge.ranking import rank
from orchestra._protocol.recipe import Recipe
from orchestra._protocol.sessions import Described
from orchestra._result.run import Result
from orchestra.plugin import Finding

_CONFIG, _PYTHON = "best.toml", "best.py"
_WORKLOAD_KEYS = ("dims", "inputs", "data", "rate")


def choose_winner(
    context: Context,
    config: Config,
    described: Mapping[str, Described],
    result: Result,
    recipes: Mapping[str, list[tuple[Session, Recipe]]],
) -> None:
    assert config.matrix is not None
    result.ranking = ranking = rank([case for case in result.cases if not case.alone])
    if not ranking.winners:
        return
    for axis in config.matrix.axes:
        if len(axis.values) > 1 and any(path[0] in _WORKLOAD_KEYS for path in axis.paths):
            message = "changes the work that is asked for, and the ranking does not allow for that"
            key = f"matrix.{axis.key}"
            result._note([Finding(code="unequal_work", severity="warning", key=key, message=message)])

    best = recipes[ranking.winners[0]]
    storage = Storage(described, config.base_dir)
    sessions = {session.name: at_found_rate(session.config, session.result) for session, _ in best}
    stored = storage.config(replace(config, sessions=sessions, matrix=None))

    def source(key: str, value: str) -> str:
        is_secret = context.secrets.mask(value) != value
        return f"os.environ[{storage.variable_holding(key, value)!r}]" if is_secret else repr(value)

    context.folder.write(_CONFIG, to_toml(stored))
    context.folder.write(_PYTHON, as_python(ranking.winners[0], best, source))
    if not context.folder.failure:
        ranking.config, ranking.python = _CONFIG, _PYTHON
