"""Running a tree of ONNX test cases. The preparer plans and compares while the worker runs."""

from __future__ import annotations

import shutil
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import anyio

from orchestra._base.codec import decode
from orchestra._base.findings import CrashedError, RefusedError, under
from orchestra._commands.conformance.files import Known, find_cases
from orchestra._commands.conformance.outcome import SuiteCase
from orchestra._config.loading import Config
from orchestra._config.writing import to_toml
from orchestra._engine.chooser import Chooser
from orchestra._engine.context import Context, Interrupt, Observer, together
from orchestra._engine.run import supervise
from orchestra._engine.session import Session, dump
from orchestra._engine.settings import storable
from orchestra._link.child import Child
from orchestra._protocol.conformance import OUTCOMES, CaseFiles, Prepared, Ran
from orchestra._protocol.sessions import Opened
from orchestra._result.outputs import OutputCheck
from orchestra._result.run import Result
from orchestra._store.folder import check_unused
from orchestra.plugin import Finding

_DEFAULT_TIMEOUTS_S = {"load_timeout": 60.0, "request_timeout": 20.0}
# Idle threads that spin take the processor from the preparer, and nothing is timed here.
_DEFAULT_ENTRIES = {"session.intra_op.allow_spinning": "0"}
_BATCH = 32
_MOST_UNDER_WAY = 96  # Bounds the tensor files on disk.
_PROGRESS_STEP = 100
_CHECKPOINT_GAP_S = 30.0


async def execute_suite(
    config: Config,
    known: Known,
    observer: Observer | None = None,
    interrupt: Interrupt | None = None,
    *,
    strict: bool = False,
    out: Path | None = None,
) -> Result:
    """`config` has one session, whose `model` is the root of the tree."""
    defaults = {key: s for key, s in _DEFAULT_TIMEOUTS_S.items() if key not in config.run.model_fields_set}
    [(name, session)] = config.sessions.items()
    session = session.model_copy(update={"session_config": _DEFAULT_ENTRIES | session.session_config})
    config = replace(config, run=config.run.model_copy(update=defaults), sessions={name: session})
    result = Result(command="verify", source=config.source, findings=list(config.warnings))
    watcher = observer or Observer()

    async def body(context: Context) -> None:
        _refuse_unusable_keys(config)
        if out:
            check_unused(out)
        cases, warnings = find_cases(Path(session.model))
        watcher.phase(f"checking {len(cases):,} test case{'s' * (len(cases) != 1)}")
        preparer, blank = Child(context, "preparer"), str(context.scratch / "blank.onnx")
        await preparer.do("write_blank_model", path=blank)
        chooser = Chooser(context, preparer, strict=strict)
        [chosen] = await chooser.choose(
            replace(config, sessions={name: session.model_copy(update={"model": blank})})
        )
        result._note([*under(chosen.key, chosen.findings), *warnings, *known.unused({c.id for c in cases})])
        for finding in result.findings:
            if finding.code == "stand_in":
                watcher.notice(finding)
        context.folder.create(out, config.name)
        result.folder = str(context.folder.path)
        context.folder.write("config.toml", to_toml(storable(config, chooser.described)))
        context.folder.event("started", format=result.format, command=result.command)
        context.folder.save(replace(result, verdict="interrupted"))
        try:
            await _Suite(context, preparer, chosen, known, result, watcher, cases).run()
        finally:
            result.cases.sort(key=lambda case: case.id)
            result._note([*known.now_passing(result.cases), *context.log.take_findings()])
            if missed := len(cases) - len(result.cases):
                message = f"{missed:,} of {len(cases):,} test cases were not run"
                result._note([Finding(code="cases_not_run", severity="warning", message=message)])

    # The children's phases change too fast to show, so they are not watched.
    return await supervise(result, config.run, body, None, interrupt)


def _refuse_unusable_keys(config: Config) -> None:
    [session] = config.sessions.values()
    checks = session.checks
    reasons: dict[str, dict[str, object]] = {
        "each test case brings its own inputs": {
            "dims": session.dims,
            "inputs": session.inputs,
            "data": session.data,
            "verify.inputs": checks.inputs,
        },
        "each test case brings its own outputs": {
            "verify.outputs": checks.outputs,
            "verify.against": checks.against,
            "verify": session.verify is False,
        },
        "test cases are loaded as they are": {"compile": session.compile},
        "nothing is timed": {
            "concurrency": session.concurrency > 1,
            "rate": session.rate,
            "soak": config.soak,
            "require": session.require,
            "run.duration": config.run.duration != "auto",
            "run.requests": config.run.requests,
        },
    }
    findings = [
        Finding(code="not_for_suite", key=key, message=f"does not apply to a folder of test cases: {reason}")
        for reason, keys in reasons.items()
        for key, given in keys.items()
        if given
    ]
    if findings:
        raise RefusedError(*findings)


class _Suite:
    def __init__(
        self,
        context: Context,
        preparer: Child,
        chosen: Session,
        known: Known,
        result: Result,
        observer: Observer,
        cases: list[CaseFiles],
    ) -> None:
        self._context = context
        self._preparer = preparer
        self._chosen = chosen
        self._known = known
        self._result = result
        self._observer = observer
        self._total = len(cases)
        self._to_prepare = deque(
            SuiteCase(files, context.scratch / str(index), chosen) for index, files in enumerate(cases)
        )
        self._to_run: deque[SuiteCase] = deque()
        self._to_compare: deque[SuiteCase] = deque()
        self._changed = anyio.Event()
        self._next_checkpoint_at = time.monotonic() + _CHECKPOINT_GAP_S

    async def run(self) -> None:
        await together([self._keep_preparer_busy, self._keep_worker_busy])
        if self._chosen.worker.alive:
            await self._chosen.worker.do("close")

    async def _keep_preparer_busy(self) -> None:
        config, request = self._chosen.config, self._chosen.candidate.request
        tolerance = config.checks.tolerance("")
        while len(self._result.cases) < self._total:
            under_way = self._total - len(self._to_prepare) - len(self._result.cases)
            if self._to_compare:
                await self._work(
                    self._preparer,
                    "compare_cases",
                    self._to_compare,
                    lambda case, value: case.compared(decode(dict[str, OutputCheck], value)),
                    comparisons=[case.comparison for case in _batch(self._to_compare)],
                    tolerance=tolerance,
                )
            elif self._to_prepare and under_way + _BATCH <= _MOST_UNDER_WAY:
                await self._work(
                    self._preparer,
                    "prepare_cases",
                    self._to_prepare,
                    lambda case, value: case.prepared(decode(Prepared, value)),
                    then=self._to_run,
                    cases={str(case.scratch): case.files for case in _batch(self._to_prepare)},
                    config=dump(config),
                    request=request,
                    opened=self._chosen.opened,
                )
            else:
                await self._changed.wait()

    async def _keep_worker_busy(self) -> None:
        worker = self._chosen.worker
        while len(self._result.cases) < self._total:
            if not self._to_run:
                await self._changed.wait()
                continue
            if not worker.alive:
                await self._reopen(worker)
            await self._work(
                worker,
                "run_cases",
                self._to_run,
                lambda case, value: case.ran(decode(Ran, value)),
                then=self._to_compare,
                template=self._chosen.job,
                jobs=[case.job for case in _batch(self._to_run)],
            )

    async def _reopen(self, worker: Child) -> None:
        [opened] = await worker.call(list[Opened], "open", requests=[self._chosen.candidate.request])
        if opened.absence or opened.host.devices != self._chosen.opened.host.devices:
            message = "after a crash, the provider did not come back with the same devices"
            hint = opened.absence.message if opened.absence else ""
            raise CrashedError(Finding(code="provider_lost", message=message, hint=hint))

    async def _work(
        self,
        child: Child,
        command: str,
        queue: deque[SuiteCase],
        take: Callable[[SuiteCase, Any], None],
        then: deque[SuiteCase] | None = None,
        **arguments: Any,
    ) -> None:
        """The child answers for the cases at the head of `queue` in order, so a crash is the head's."""
        left = len(_batch(queue))

        def on_event(event: dict[str, Any]) -> None:
            nonlocal left
            left -= 1
            take(queue[0], event["value"])
            self._advance(queue.popleft(), then)

        try:
            await child.do(command, on_event=on_event, **arguments)
        except CrashedError as error:
            await child.kill()
            if not left:
                raise
            queue[0].crashed(error.findings)
            queue[0].result.restarts = 1
            self._advance(queue.popleft(), None)

    def _advance(self, case: SuiteCase, then: deque[SuiteCase] | None) -> None:
        if case.result.outcome:
            self._finish(case, case.result.outcome)
        elif then is not None:
            then.append(case)
        self._changed.set()
        self._changed = anyio.Event()

    def _finish(self, case: SuiteCase, outcome: str) -> None:
        result, folder, now = case.result, self._context.folder, time.monotonic()
        result.known = outcome != "match" and self._known.covers(result.id)
        result.verdict = "pass" if result.known else OUTCOMES[outcome]
        self._result.cases.append(result)
        shutil.rmtree(case.scratch, ignore_errors=True)
        folder.event("case_finished", case=result.id, verdict=result.verdict, outcome=outcome)
        due = now >= self._next_checkpoint_at
        if due or len(self._result.cases) % _PROGRESS_STEP == 0:
            self._observer.phase(f"checked {len(self._result.cases):,} of {self._total:,} test cases")
        if due:
            self._next_checkpoint_at = now + _CHECKPOINT_GAP_S
            folder.save(replace(self._result, verdict="interrupted"))


def _batch(queue: deque[SuiteCase]) -> list[SuiteCase]:
    return [queue[index] for index in range(min(_BATCH, len(queue)))]
