"""Running or planning a config."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from orchestra._config.loading import Config
from orchestra._config.writing import to_toml
from orchestra._records.findings import CrashedError, FindingsError, RefusedError
from orchestra._records.folder import check_unused
from orchestra._records.result import CaseResult, Result
from orchestra._supervise import compiling
from orchestra._supervise.case import Case
from orchestra._supervise.child import Child
from orchestra._supervise.choosing import Chooser, close_worker
from orchestra._supervise.context import Context, Interrupt, Observer
from orchestra._supervise.locating import locate
from orchestra._supervise.settings import storable
from orchestra._supervise.supervisor import supervise


@dataclass(frozen=True, kw_only=True)
class Request:
    """What to do with a config."""

    command: str = "run"
    out: Path | None = None
    compile_to: Path | None = None
    strict: bool = False
    assume_present: bool = False
    locate: bool = False


async def execute(
    config: Config, request: Request, observer: Observer | None = None, interrupt: Interrupt | None = None
) -> Result:
    result = Result(command=request.command, source=config.source, findings=list(config.warnings))

    async def body(context: Context) -> None:
        if request.out:
            check_unused(request.out)
        if request.compile_to:
            compiling.check_targets(request.compile_to, config.sessions)
        await Run(context, config, request, result).case(config, "")

    return await supervise(result, config.run, body, observer, interrupt)


class Run:
    def __init__(self, context: Context, config: Config, request: Request, result: Result) -> None:
        self.context = context
        self.config = config
        self.request = request
        self.result = result
        self.preparer = Child(context, "preparer")
        self.chooser = Chooser(context, self.preparer, strict=request.strict, assume=request.assume_present)

    async def case(self, config: Config, case_id: str) -> CaseResult:
        """Run one case in fresh workers. Whatever goes wrong becomes its verdict."""
        result = CaseResult(id=case_id)
        self.result.cases.append(result)
        case, finished = None, False
        try:
            case = Case(self.context, self.preparer, await self.chooser.choose(config), result)
            if self.request.command != "plan":
                await self._carry_out(case)
            await case.close()
            finished = True
        except FindingsError as error:
            result._note(error.findings, error.verdict)
            if isinstance(error, CrashedError):
                self.open_folder()
            for worker in case.workers if case and not isinstance(error, CrashedError) else ():
                await close_worker(worker)
        finally:
            for child in self.context.children - {self.preparer}:
                await child.kill()
            if case and self.request.command != "plan" and result.verdict != RefusedError.verdict:
                case.conclude(self.request.command)
            cut_short = not finished and result.verdict in ("pass", "inconclusive")
            result._note(self.context.log.take_findings(), "interrupted" if cut_short else "pass")
        self.context.folder.event("case_finished", case=case_id, verdict=result.verdict)
        return result

    async def _carry_out(self, case: Case) -> None:
        await case.make_inputs()
        self.open_folder()
        await case.prepare()
        if self.request.locate:
            await locate(case)
        self.checkpoint()
        if self.request.command == "run":
            await case.measure()
        elif self.request.compile_to and all(s.result.verify.verdict != "fail" for s in case.sessions):
            for session in case.sessions:
                compiling.export(case.compiled[session.name], session, self.request.compile_to)

    def open_folder(self) -> None:
        folder = self.context.folder
        if folder.path or self.request.command == "plan":
            return
        folder.create(self.request.out, self.config.name)
        self.result.folder = str(folder.path)
        folder.write("config.toml", to_toml(storable(self.config, self.chooser.described)))
        folder.event("started", format=self.result.format, command=self.request.command)
        self.checkpoint()

    def checkpoint(self) -> None:
        """Store the result so far, as it should read if nothing follows."""
        *done, current = self.result.cases
        cases = [*done, replace(current, verdict="interrupted")]
        self.context.folder.save(replace(self.result, verdict="interrupted", cases=cases))
