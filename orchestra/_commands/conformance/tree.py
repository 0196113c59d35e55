"""Running a tree of ONNX test cases. The preparer plans and compares while the worker runs."""

from __future__ import annotations

import shutil
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import anyio

from orchestra._base.catalogue import verdict_of
from orchestra._base.findings import CrashedError, RefusedError, under
from orchestra._base.verdicts import worst
from orchestra._commands.command import Command, Job
from orchestra._commands.conformance.files import Known, find_cases
from orchestra._commands.conformance.outcome import SuiteCase
from orchestra._commands.unused import timing_keys
from orchestra._config.loading import Config
from orchestra._engine import placement
from orchestra._engine.chooser import choose
from orchestra._engine.run import Run
from orchestra._engine.session import Session, dump
from orchestra._engine.tasks import together
from orchestra._link.child import Child
from orchestra._protocol.command import Streaming
from orchestra._protocol.conformance import OUTCOMES, CaseFiles
from orchestra._protocol.events import CaseFinished
from orchestra._protocol.optests import CompareTests, PrepareTests, RunTests, WriteBlankModel
from orchestra._protocol.worker import Close, Open
from orchestra.plugin import Finding

T = TypeVar("T")

_DEFAULT_TIMEOUTS_S = {"load_timeout": 60.0, "request_timeout": 20.0}
# Idle threads that spin take the processor from the preparer, and nothing is timed here.
_DEFAULT_ENTRIES = {"session.intra_op.allow_spinning": "0"}
_BATCH = 32
_MOST_UNDER_WAY = 128  # Bounds the tensor files on disk.
_PAUSE_S = 0.003  # A child is idle for up to this long after each batch.
_PROGRESS_STEP = 100
_LONGEST_SILENCE_S = 30.0


def with_test_defaults(config: Config) -> Config:
    timeouts = {key: s for key, s in _DEFAULT_TIMEOUTS_S.items() if key not in config.run.model_fields_set}
    [(name, session)] = config.sessions.items()
    session = session.model_copy(update={"session_config": _DEFAULT_ENTRIES | session.session_config})
    return replace(config, run=config.run.model_copy(update=timeouts), sessions={name: session})


@dataclass(frozen=True)
class VerifyTests(Command):
    """Run the tests under the folder that the config's one session has as its `model`."""

    NAME = "verify"
    SHOWS_PHASES = False  # They change too fast.
    known: Known = field(default_factory=Known)

    async def jobs(self, run: Run, configs: Sequence[Config]) -> list[Job]:
        [config] = configs
        [session] = config.sessions.values()
        _refuse_unusable_keys(config)
        run.note(timing_keys(config, self.NAME, also=["seed"]))
        tests, warnings = find_cases(Path(session.model))
        run.note([*warnings, *self.known.unused({test.id for test in tests})])
        return [Job(configs=(config,), tests=tuple(tests))]

    async def execute(self, run: Run, job: Job) -> None:
        [config] = job.configs
        [(name, session)] = config.sessions.items()
        count = len(job.tests)
        run.observer.phase("checking 1 test case" if count == 1 else f"checking {count:,} test cases")
        blank = str(run.scratch / "blank.onnx")
        await run.preparer.call(WriteBlankModel(blank))
        on_blank = replace(config, sessions={name: session.model_copy(update={"model": blank})})
        [chosen] = await choose(run, on_blank, run.new_worker)
        findings = under(chosen.key, chosen.findings)
        run.note(findings)
        for finding in findings:
            if finding.code == "stand_in":
                run.announce(finding)
        run.open_folder()
        root = Path(session.model)
        tests = [
            CaseFiles(
                id=job.case_id(test.id),
                model=str(root / test.model),
                data=tuple(str(root / each) for each in test.data),
            )
            for test in job.tests
        ]
        known = {job.case_id(test.id) for test in job.tests if self.known.covers(test.id)}
        try:
            await _Suite(run, chosen, known, tests).run()
        finally:
            run.note(run.log.take_findings())

    def conclude(self, run: Run, configs: Sequence[Config], jobs: Sequence[Job]) -> None:
        """A test is off the list of known failures only when it matches on every machine."""
        outcomes: dict[str, set[str | None]] = {}
        for job in jobs:
            for test in job.tests:
                if state := run.state.cases.get(job.case_id(test.id)):
                    outcomes.setdefault(test.id, set()).add(state.result.outcome)
        run.note(self.known.now_passing(test for test, seen in outcomes.items() if seen == {"match"}))
        super().conclude(run, configs, jobs)


def _refuse_unusable_keys(config: Config) -> None:
    [session] = config.sessions.values()
    checks = session.checks
    reasons: dict[str, dict[str, object]] = {
        "each test case brings its own inputs": {
            "dims": session.dims,
            "inputs": session.inputs,
            "data": session.data,
            "verify.inputs": checks.inputs,
            "verify.samples": checks.samples,
        },
        "each test case brings its own outputs": {
            "verify.outputs": checks.outputs,
            "verify.against": checks.against,
            "verify.top1": checks.top1 is not None,
            "verify.kl": checks.kl is not None,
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
    def __init__(self, run: Run, chosen: Session, known: set[str], cases: list[CaseFiles]) -> None:
        self._run = run
        self._chosen = chosen
        self._known = known
        self._finished = 0
        self._total = len(cases)
        # A batch shares a folder, since making and removing one costs as much as a small test's files.
        self._to_prepare = deque(
            SuiteCase(run, files, run.scratch / str(index // _BATCH) / str(index), chosen)
            for index, files in enumerate(cases)
        )
        self._unfinished_in = Counter(case.scratch.parent for case in self._to_prepare)
        self._to_run: deque[SuiteCase] = deque()
        self._to_compare: deque[SuiteCase] = deque()
        self._changed = anyio.Event()
        self._shown_at = time.monotonic()

    async def run(self) -> None:
        await together([self._keep_preparer_busy, self._keep_worker_busy])
        if self._chosen.worker.alive:
            await self._chosen.worker.call(Close())

    async def _keep_preparer_busy(self) -> None:
        config, request = self._chosen.config, self._chosen.candidate.request
        tolerance = config.checks.tolerance("")
        while self._finished < self._total:
            under_way = self._total - len(self._to_prepare) - self._finished
            can_prepare = self._to_prepare and under_way + _BATCH <= _MOST_UNDER_WAY
            # The preparer waits between commands, so it is not given a short one while a long one is due.
            if len(self._to_compare) >= _BATCH or (self._to_compare and not can_prepare):
                comparisons = tuple(case.comparison for case in _batch(self._to_compare))
                compare = CompareTests(comparisons, tolerance)
                await self._work(self._run.preparer, compare, self._to_compare, SuiteCase.compared, None)
            elif can_prepare:
                tests = {str(case.scratch): case.files for case in _batch(self._to_prepare)}
                prepare = PrepareTests(tests, dump(config), request, self._chosen.opened)
                await self._work(
                    self._run.preparer, prepare, self._to_prepare, SuiteCase.prepared, self._to_run
                )
            else:
                await self._changed.wait()

    async def _keep_worker_busy(self) -> None:
        worker = self._chosen.worker
        while self._finished < self._total:
            if not self._to_run:
                await self._changed.wait()
                continue
            if not worker.alive:
                await self._reopen(worker)
            if placement.on_cpu(self._chosen):  # With no placement to check, they can go in batches.
                command = RunTests(self._chosen.job, tuple(case.job for case in _batch(self._to_run)))
                await self._work(worker, command, self._to_run, SuiteCase.ran, self._to_compare)
                continue
            case = self._to_run.popleft()
            try:
                case.ran(await case.load_and_run())
            except CrashedError as error:
                await worker.kill()
                case.crashed(error.findings)
            self._advance(case, self._to_compare)

    async def _reopen(self, worker: Child) -> None:
        [opened] = await worker.call(Open((self._chosen.candidate.request,)))
        if opened.absence or opened.host.devices != self._chosen.opened.host.devices:
            message = "after a crash, the provider did not come back with the same devices"
            hint = opened.absence.message if opened.absence else ""
            raise CrashedError(Finding(code="provider_lost", message=message, hint=hint))

    async def _work(
        self,
        child: Child,
        command: Streaming[T],
        queue: deque[SuiteCase],
        take: Callable[[SuiteCase, T], None],
        then: deque[SuiteCase] | None,
    ) -> None:
        """The child answers for the cases at the head of `queue` in order, so a crash is the head's."""
        left = len(_batch(queue))

        def on_item(value: T) -> None:
            nonlocal left
            left -= 1
            take(queue[0], value)
            self._advance(queue.popleft(), then)

        try:
            await child.stream(command, on_item, pause_s=_PAUSE_S)
        except CrashedError as error:
            await child.kill()
            if not left:
                raise
            queue[0].crashed(error.findings)
            self._advance(queue.popleft(), None)

    def _advance(self, case: SuiteCase, then: deque[SuiteCase] | None) -> None:
        if case.result.outcome:
            self._finish(case, case.result.outcome)
        elif then is not None:
            then.append(case)
        self._changed.set()
        self._changed = anyio.Event()

    def _finish(self, case: SuiteCase, outcome: str) -> None:
        result, now = case.result, time.monotonic()
        result.known = outcome != "match" and result.id in self._known
        result.verdict = "pass" if result.known else OUTCOMES[outcome]
        if outcome == "error" and not result.known:  # A damaged file or a full disk is no provider's fault.
            result.verdict = worst([result.verdict, verdict_of(result.findings)])
        self._run.record(CaseFinished(case=result.id, result=result))
        self._finished += 1
        folder = case.scratch.parent
        self._unfinished_in[folder] -= 1
        if not self._unfinished_in[folder]:
            shutil.rmtree(folder, ignore_errors=True)
        if now - self._shown_at > _LONGEST_SILENCE_S or self._finished % _PROGRESS_STEP == 0:
            self._shown_at = now
            self._run.observer.phase(f"checked {self._finished:,} of {self._total:,} test cases")


def _batch(queue: deque[SuiteCase]) -> list[SuiteCase]:
    return [queue[index] for index in range(min(_BATCH, len(queue)))]
