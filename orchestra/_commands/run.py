"""`run`: measuring and judging each case of a config."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from orchestra._base.findings import refusal
from orchestra._commands.matrix.cases import Variant, each_case
from orchestra._commands.matrix.company import run_in_company_and_alone
from orchestra._commands.request import Request, not_for_a_matrix
from orchestra._config.loading import Config
from orchestra._engine import loading, windows
from orchestra._engine.case import Case
from orchestra._engine.run import Run
from orchestra._engine.session import Session
from orchestra._protocol.recipe import Recipe
from orchestra._protocol.worker import ReadRecipe
from orchestra._result.run import Result
from orchestra._scenarios.measure import measure
from orchestra._scenarios.profile import profile
from orchestra._scenarios.rate_search import search
from orchestra._scenarios.soak import record
from orchestra._scenarios.soak.loop import soak


async def execute(request: Request, *, out: Path | None = None, resume: bool = False) -> Result:
    """Run a config. With `resume`, carry on with the soak in `out`."""
    config = request.config

    async def body(run: Run) -> None:
        if resume and config.matrix:
            raise not_for_a_matrix("resumed")
        if not resume:
            request.store(run, out)
        await _Cases(run, config, out if resume else None).run_all()

    return await request.begin("run").conduct(body)


class _Cases:
    def __init__(self, run: Run, config: Config, resumed: Path | None) -> None:
        self._run = run
        self._config = config
        self._resumed = resumed
        self._recipes: dict[str, list[tuple[Session, Recipe]]] = {}
        """For each case of a matrix that was measured."""

    async def run_all(self) -> None:
        try:
            await each_case(self._run, self._config, partial(run_in_company_and_alone, self._run, self._one))
        finally:
            if self._config.matrix or self._config._part.values:
                from orchestra._commands.matrix.winner import choose_winner

                choose_winner(self._run, self._config, self._recipes)

    async def _one(self, variant: Variant) -> None:
        run, folder = self._run, self._resumed
        case = Case(run, variant.config, variant.id, matrix_values=variant.values, alone=variant.alone)
        async with case:
            resumed = (folder, record.read_earlier(folder)) if folder else None
            await case.choose(timed=True)
            await loading.make_inputs(case)
            if variant.config.soak:
                await soak(case, resumed)
            elif resumed:
                raise refusal("config_changed", "the config has no [soak] table, so it cannot resume one")
            else:
                await _measure(case)
            if variant.values and not variant.alone:
                self._recipes[case.id] = [(s, await s.worker.call(ReadRecipe(s.name))) for s in case.sessions]
            await case.close()
            number = self._config._part.number or (len(run.state.cases) if variant.values else 0)
            await profile(case, f"profile-{number}" if number else "profile")


async def _measure(case: Case) -> None:
    case.run.open_folder()
    await loading.prepare(case)
    await windows.warm_up(case)
    if searching := next((session for session in case.sessions if session.config.rate == "search"), None):
        await search(case, searching)
    else:
        await measure(case)
    await windows.check_after_window(case)
