"""Ranking a matrix, and writing its best case as a config and as Python."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from orchestra._commands.matrix.snippet import as_python
from orchestra._config.loading import Config
from orchestra._config.writing import to_toml
from orchestra._engine.run import Run
from orchestra._engine.session import Session
from orchestra._engine.settings import Storage, at_found_rate
from orchestra._judge.ranking import rank
from orchestra._protocol.events import Ranked
from orchestra._protocol.recipe import Recipe
from orchestra.plugin import Finding

BEST_CONFIG, BEST_PYTHON = "best.toml", "best.py"
_WORKLOAD_KEYS = ("dims", "inputs", "data", "rate")


def choose_winner(run: Run, config: Config, recipes: Mapping[str, list[tuple[Session, Recipe]]]) -> None:
    cases = [replace(case) for case in map(run.judged, run.state.cases) if not case.alone]
    ranking = rank(cases)
    if ranking.winners:
        run.note(unequal_work(config))
        _write(run, config, ranking.winners[0], recipes[ranking.winners[0]])
        if not run.folder.failure:
            ranking.config, ranking.python = BEST_CONFIG, BEST_PYTHON
    run.record(Ranked(ranking=ranking, ranks={case.id: case.rank for case in cases}))


def unequal_work(config: Config) -> Iterator[Finding]:
    if config.matrix is None:
        return
    for axis in config.matrix.axes:
        if len(axis.values) > 1 and any(path[0] in _WORKLOAD_KEYS for path in axis.paths):
            message = "changes the work that is asked for, and the ranking does not allow for that"
            key = f"matrix.{axis.key}"
            yield Finding(code="unequal_work", severity="warning", key=key, message=message)


def _write(run: Run, config: Config, winner: str, best: list[tuple[Session, Recipe]]) -> None:
    storage = Storage(run.described, config.base_dir)
    sessions = {session.name: at_found_rate(session.config, session.result) for session, _ in best}
    stored = storage.config(replace(config, sessions=sessions, matrix=None))

    def source(key: str, value: str) -> str:
        is_secret = run.secrets.hidden_in(value)
        return f"os.environ[{storage.variable_holding(key, value)!r}]" if is_secret else repr(value)

    run.folder.write(BEST_CONFIG, to_toml(stored))
    run.folder.write(BEST_PYTHON, as_python(winner, best, source))
