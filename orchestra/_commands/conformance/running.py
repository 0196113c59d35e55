"""Running a tree of ONNX test cases. The preparer plans and compares while the workers run."""

from __future__ import annotations

import contextlib
import math
import shutil
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar, cast

import anyio

from orchestra._base.findings import CrashedError, FindingsError, StoppedError
from orchestra._base.machine import default_threads, usable_cores
from orchestra._commands.conformance.outcome import SuiteCase
from orchestra._config.loading import Config
from orchestra._engine import placement
from orchestra._engine.run import Run
from orchestra._engine.session import Session, dump
from orchestra._engine.tasks import together
from orchestra._link.child import Child
from orchestra._protocol.command import Command as ChildCommand
from orchestra._protocol.command import Streaming
from orchestra._protocol.conformance import FAULTS, CaseFiles
from orchestra._protocol.events import CaseFinished
from orchestra._protocol.optests import CompareTests, FreezeHeap, PrepareTests, RunTests
from orchestra._protocol.worker import Close, Open, Unload
from orchestra._result.run import CaseResult
from orchestra.plugin import Finding

T = TypeVar("T")

_BATCH = 32
_MOST_UNDER_WAY = 128  # Bounds the tensor files on disk.
_MOST_WORKERS = 4  # The one preparer keeps no more of them busy.
_TESTS_FOR_A_CPU_WORKER = 512  # Starting one takes as long as a hundred of its tests.
_PAUSE_S = 0.008  # A child is idle for up to this long after each batch.
_PROGRESS_STEP = 100
_LONGEST_SILENCE_S = 30.0
_QUICK_PROBES = 24
_MOST_SHRINKING_S = 10.0  # Unless --locate asks for more.


class _TestWorker(Child):
    """A worker that is ready for many short sessions once it is open."""

    async def call(self, command: ChildCommand[T], *, timeout_s: float | None = None) -> T:
        answer = await super().call(command, timeout_s=timeout_s)
        if isinstance(command, Open):
            await super().call(FreezeHeap())
        return answer


class _KeptWorker(_TestWorker):
    """A spare worker that stays open from test to test, since starting one takes as long as fifty tests."""

    async def call(self, command: ChildCommand[T], *, timeout_s: float | None = None) -> T:
        if isinstance(command, Open) and self.alive:
            return cast(T, [])
        return await super().call(command, timeout_s=timeout_s)

    async def dismiss(self) -> None:
        if self.alive:
            with contextlib.suppress(FindingsError):
                await self.call(Unload())


class Suite:
    def __init__(
        self,
        run: Run,
        config: Config,
        chosen: Session,
        cases: list[CaseFiles],
        judge: Callable[[CaseResult], None],
        *,
        suite: str,
        locate: bool,
    ) -> None:
        """`judge` gives a finished test its verdict."""
        self._run = run
        self._config = config
        self._chosen = chosen = _with_unpinned_threads(chosen)
        self._judge = judge
        self._suite = suite
        self._locate = locate
        python, plugins = chosen.config.python, [chosen.job.plugin]
        self._new_worker = partial(_TestWorker, run.family, "worker", config.run, python, plugins)
        self._new_spare = partial(_KeptWorker, run.family, "worker", config.run, python, plugins)
        self._prober = self._new_worker()
        self._shrunk: set[tuple[str | None, ...]] = set()
        self._shrinking_s = 0.0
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
        self._to_report: deque[SuiteCase] = deque()
        self._preparing = False
        self._changed = anyio.Event()
        self._shown_at = time.monotonic()

    async def run(self) -> None:
        await self._chosen.worker.call(FreezeHeap())
        tasks: list[Callable[[], Awaitable[None]]] = [self._keep_preparer_busy]
        tasks += [partial(self._keep_busy, self._chosen.worker)]
        tasks += [self._add_worker] * (self._count_workers() - 1)
        await together(tasks)
        await self._prober.dismiss()

    def _count_workers(self) -> int:
        """Loading a test takes one core, and far longer than running it.

        An accelerator gets one test at a time, since a fault may reset it and so fail another.
        """
        result = self._chosen.result
        if result.device != "CPU" and not result.simulated:
            return 1
        share = _TESTS_FOR_A_CPU_WORKER if placement.on_cpu(self._chosen) else _BATCH
        return min(usable_cores(), _MOST_WORKERS, math.ceil(self._total / share))

    async def _keep_preparer_busy(self) -> None:
        while self._finished < self._total:
            under_way = self._total - len(self._to_prepare) - self._finished
            can_prepare = self._to_prepare and under_way + _BATCH <= _MOST_UNDER_WAY
            # The preparer waits between commands, so it is not given a short one while a long one is due.
            if self._to_report:
                await self._report(self._to_report.popleft())
            elif len(self._to_compare) >= _BATCH or (self._to_compare and not can_prepare):
                comparisons = tuple(case.comparison for case in _batch(self._to_compare))
                compare = CompareTests(comparisons)
                await self._work(self._run.preparer, compare, self._to_compare, SuiteCase.compared, None)
            elif can_prepare:
                await self._prepare_batch()
            else:
                await self._changed.wait()

    async def _prepare_batch(self) -> None:
        chosen, tests = self._chosen, {str(case.scratch): case.files for case in _batch(self._to_prepare)}
        prepare = PrepareTests(
            tests, dump(chosen.config), chosen.candidate.request, chosen.opened, self._suite
        )
        self._preparing = True
        await self._work(self._run.preparer, prepare, self._to_prepare, SuiteCase.prepared, self._to_run)
        self._preparing = False
        self._wake()

    async def _add_worker(self) -> None:
        worker = self._new_worker()
        try:
            await self._open(worker)
        except StoppedError:
            raise
        except FindingsError:  # The provider may allow only one process, which will then run every test.
            await worker.kill()
        else:
            await self._keep_busy(worker)

    async def _keep_busy(self, worker: Child) -> None:
        spare = self._new_spare()
        in_batches = placement.on_cpu(self._chosen)  # It has no placement to check.
        while self._finished < self._total:
            if len(self._to_run) < (_BATCH // 2 if in_batches and self._preparing else 1):
                await self._changed.wait()
                continue
            if not worker.alive:
                await self._open(worker)
                continue  # Another worker may have taken the tests by now.
            if in_batches:
                await self._run_batch(worker)
                continue
            case = self._to_run.popleft()
            try:
                case.ran(await case.load_and_run(worker, spare))
            except CrashedError as error:
                await worker.kill()
                case.crashed(error.findings)
            self._advance(case, self._to_compare)
        if worker.alive:
            await worker.call(Close())
        await Child.dismiss(spare)

    async def _run_batch(self, worker: Child) -> None:
        taken = deque(self._to_run.popleft() for _ in _batch(self._to_run))
        command = RunTests(self._chosen.job, tuple(case.job for case in taken))
        await self._work(worker, command, taken, SuiteCase.ran, self._to_compare)
        self._to_run.extendleft(reversed(taken))  # Those behind a crash.

    async def _open(self, worker: Child) -> None:
        [opened] = await worker.call(Open((self._chosen.candidate.request,)))
        if opened.absence or opened.host.devices != self._chosen.opened.host.devices:
            message = "after a crash, the provider did not come back with the same devices"
            hint = opened.absence.message if opened.absence else ""
            raise CrashedError(Finding(code="provider_lost", message=message, hint=hint))
        await worker.call(FreezeHeap())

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
        result = case.result
        if result.outcome:
            self._judge(result)
            is_new_fault = result.outcome in FAULTS and not result.known and case.job
            if is_new_fault and (self._locate or self._suite):
                self._to_report.append(case)
            else:
                self._finish(case)
        elif then is not None:
            then.append(case)
        self._wake()

    def _wake(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()

    async def _report(self, case: SuiteCase) -> None:
        """Write a failure's bug report. Unless --locate asks for all, only the first of a kind is shrunk."""
        from orchestra._commands.bug_reports import THOROUGH_PROBES, finding_for, folder_for, write_report

        kind, probes = (case.result.outcome, *case.result.operators), 0
        if self._locate:
            probes = THOROUGH_PROBES
        elif kind not in self._shrunk and self._shrinking_s < _MOST_SHRINKING_S:
            self._shrunk.add(kind)
            probes = _QUICK_PROBES
        seen = next((each for each in case.result.findings if each.code in ("crash", "load_failed")), None)
        started, saved = time.monotonic(), folder_for(case.result.id)
        try:
            session = case.own_session()
            location = await write_report(
                self._run,
                self._config,
                session,
                self._prober,
                case.trial,
                saved,
                probes,
                seen and self._run.masked(seen),
            )
            case.located(location, finding_for(location))
        finally:
            self._shrinking_s += time.monotonic() - started if probes else 0.0
            self._finish(case)
        self._wake()

    def _finish(self, case: SuiteCase) -> None:
        result, now = case.result, time.monotonic()
        self._run.record(CaseFinished(case=result.id, result=result))
        self._finished += 1
        folder = case.scratch.parent
        self._unfinished_in[folder] -= 1
        if not self._unfinished_in[folder]:
            shutil.rmtree(folder, ignore_errors=True)
        if now - self._shown_at > _LONGEST_SILENCE_S or self._finished % _PROGRESS_STEP == 0:
            self._shown_at = now
            self._run.observer.phase(f"checked {self._finished:,} of {self._total:,} test cases")


def _with_unpinned_threads(chosen: Session) -> Session:
    """Ask for the usual number of threads, since the runtime pins them to cores unless it is given one.

    A session cannot end until its threads have had a turn, which on a busy core takes longer than a test.
    """
    options = chosen.job.session_options
    if not placement.on_cpu(chosen) or "intra_op_num_threads" in options:
        return chosen
    options = {**options, "intra_op_num_threads": default_threads()}
    job, result = (
        replace(chosen.job, session_options=options),
        replace(chosen.result, session_options=options),
    )
    return replace(chosen, job=job, result=result)


def _batch(queue: deque[SuiteCase]) -> list[SuiteCase]:
    return [queue[index] for index in range(min(_BATCH, len(queue)))]
