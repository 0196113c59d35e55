"""Running or planning a config."""

from __future__ import annotations

import contextlib
import copy
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from orchestra._base.findings import CrashedError, FindingsError, RefusedError, refusal
from orchestra._commands.matrix.cases import run_cases
from orchestra._config.loading import Config
from orchestra._config.writing import to_toml
from orchestra._engine import compiled
from orchestra._engine.case import Case
from orchestra._engine.chooser import Chooser, close_worker
from orchestra._engine.context import Context, Interrupt, Observer
from orchestra._engine.run import supervise
from orchestra._engine.session import Session
from orchestra._engine.settings import storable
from orchestra._judge.conclusion import conclude
from orchestra._link.child import Child
from orchestra._protocol.recipe import Recipe
from orchestra._result.run import CaseResult, Result
from orchestra._scenarios.locate import locate
from orchestra._scenarios.measure import measure
from orchestra._scenarios.profile import profile
from orchestra._scenarios.rate_search import search
from orchestra._scenarios.soak import record
from orchestra._scenarios.soak.loop import Soak
from orchestra._store.folder import check_unused
from orchestra._store.journal import as_unfinished


@dataclass(frozen=True, kw_only=True)
class Request:
    """What to do with a config."""

    command: str = "run"
    out: Path | None = None
    compile_to: Path | None = None
    strict: bool = False
    assume_present: bool = False
    locate: bool = False
    resume: bool = False
    """Carry on with the soak in `out`."""


async def execute(
    config: Config, request: Request, observer: Observer | None = None, interrupt: Interrupt | None = None
) -> Result:
    result = Result(command=request.command, source=config.source, findings=list(config.warnings))

    async def body(context: Context) -> None:
        if config.matrix and (request.command == "compile" or request.resume):
            message = f"a matrix cannot be {'resumed' if request.resume else 'compiled'}"
            raise refusal("conflict", message, key="matrix", hint="Run it, then use its best.toml.")
        if request.out and not request.resume:
            check_unused(request.out)
        if request.compile_to:
            compiled.check_targets(request.compile_to, config.sessions)
        await run_cases(Run(context, config, request, result))

    return await supervise(result, config.run, body, observer, interrupt)


class Run:
    def __init__(self, context: Context, config: Config, request: Request, result: Result) -> None:
        self.context = context
        self.config = config
        self.request = request
        self.result = result
        self.preparer = Child(context, "preparer")
        self.chooser = Chooser(context, self.preparer, strict=request.strict, assume=request.assume_present)
        self.recipes: dict[str, list[tuple[Session, Recipe]]] = {}
        """For each case of a matrix that was measured."""
        self._case: Case | None = None

    async def case(
        self, config: Config, case_id: str, *, settings: dict[str, Any] | None = None, alone: bool = False
    ) -> CaseResult:
        """Run one case in fresh workers. Whatever goes wrong becomes its verdict."""
        command, cases = self.request.command, self.result.cases
        cases.append(CaseResult(id=case_id, settings=settings or {}, alone=alone))
        case, finished = None, False
        try:
            earlier = (
                record.read_earlier(self.request.out) if self.request.resume and self.request.out else None
            )
            case = Case(self.context, self.preparer, await self.chooser.choose(config), cases[-1], command)
            self._case = case
            if command != "plan":
                await self._carry_out(case, config, earlier)
            if command == "run" and settings and not alone:
                self.recipes[case_id] = [
                    (each, await each.worker.call(Recipe, "recipe", session=each.name))
                    for each in case.sessions
                ]
            await case.close()
            if command == "run":
                await profile(case, f"profile-{len(cases)}" if settings else "profile")
            finished = True
        except FindingsError as error:
            cases[-1]._note(error.findings, error.verdict)
            if isinstance(error, CrashedError) and not self.request.resume:
                self.open_folder()
            for worker in case.workers if case and not isinstance(error, CrashedError) else ():
                await close_worker(worker)
        finally:
            result, self._case = cases[-1], None
            for child in self.context.children - {self.preparer}:
                await child.kill()
            if case and command != "plan" and result.verdict != RefusedError.verdict:
                case.ledger.fill()
                conclude(result)
            if case:
                self._remove_inputs(case)
            cut_short = not finished and result.verdict in ("pass", "inconclusive")
            result._note(self.context.log.take_findings(), "interrupted" if cut_short else "pass")
        self.context.folder.event("case_finished", case=case_id, verdict=result.verdict)
        return result

    def _remove_inputs(self, case: Case) -> None:
        """Or a matrix would fill the disk with a copy for each case."""
        scratch = self.context.scratch
        for feed in (feed for session in case.sessions for feed in session.job.feeds.timed[:1]):
            if Path(feed.path).is_relative_to(scratch):
                shutil.rmtree(scratch / Path(feed.path).relative_to(scratch).parts[0], ignore_errors=True)

    async def _carry_out(self, case: Case, config: Config, earlier: Result | None) -> None:
        await case.make_inputs()
        if self.request.command == "run" and config.soak:
            await self._soak(case, config, earlier)
            return
        if earlier:
            raise refusal("config_changed", "the config has no [soak] table, so it cannot resume one")
        self.checkpoint()
        self.open_folder()
        await case.prepare()
        if self.request.locate:
            await locate(case)
        self.checkpoint()
        if self.request.command == "run":
            await case.warm_up()
            searching = next((session for session in case.sessions if session.config.rate == "search"), None)
            await (search(case, searching) if searching else measure(case))
            await case.check("in the timed window", fresh=False)
            await case.check("after the timed window")
        elif self.request.compile_to and all(s.result.verify.verdict != "fail" for s in case.sessions):
            for session in case.sessions:
                compiled.export(case.compiled[session.name], session, self.request.compile_to)

    async def _soak(self, case: Case, config: Config, earlier: Result | None) -> None:
        assert config.soak is not None
        case.result.soak = await record.new_record(config, case.sessions)
        if earlier and self.request.out:
            record.check_unchanged(self.request.out, self._config_text(), earlier.cases[-1], case.result)
        with contextlib.ExitStack() as stack:
            if config.soak.metrics:
                from orchestra._scenarios.soak.prometheus import serving

                stack.enter_context(serving(config.soak.metrics, lambda: case.ledger))
            if earlier and self.request.out:
                self.context.folder.reopen(self.request.out)
                self.result.started, self.result.folder = earlier.started, str(self.context.folder.path)
                self.result.cases[-1] = earlier.cases[-1]
                earlier.cases[-1]._note(record.host_changes(earlier.host, self.result.host))
            case.adopt(self.result.cases[-1])
            self.open_folder()
            await case.prepare()
            await case.warm_up()
            await Soak(case, config.soak, self.checkpoint).run(resumed=earlier is not None)

    def _config_text(self) -> str:
        return to_toml(storable(self.config, self.chooser.described))

    def open_folder(self) -> None:
        folder = self.context.folder
        if folder.path or self.request.command == "plan":
            return
        folder.create(self.request.out, self.config.name)
        self.result.folder = str(folder.path)
        folder.write("config.toml", self._config_text())
        folder.event("started", format=self.result.format, command=self.request.command)
        self.checkpoint()

    def checkpoint(self) -> None:
        """Store the run so far: as it stands, and as it should read if nothing follows."""
        if self._case:
            self._case.ledger.fill()
        self.context.folder.save_checkpoint(self.result)
        *done, current = self.result.cases
        so_far = replace(self.result, findings=[*self.result.findings], cases=[*done, copy.deepcopy(current)])
        self.context.folder.save(as_unfinished(so_far, running=False))
