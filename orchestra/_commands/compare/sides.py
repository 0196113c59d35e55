"""One side of a comparison: a config that is run in rounds, or a stored run."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import geometric_mean

import psutil

from orchestra._base.findings import CrashedError, FindingsError, StoppedError, refusal
from orchestra._commands.studies import plan_accuracy
from orchestra._commands.unused import given_keys
from orchestra._config.loading import Config
from orchestra._engine import loading, windows
from orchestra._engine.case import Case
from orchestra._protocol.windows import Tick, Window
from orchestra._result.accuracy import Share
from orchestra._result.run import CaseResult, Result
from orchestra._scenarios.accuracy import AccuracyStudy
from orchestra._stats.tally import Tally
from orchestra._store.journal import read_run
from orchestra.plugin import Finding

_CPU_WARMUP_S = 0.1
_DEVICE_WARMUP_S = 1.0
_LEAST_TURN_S = 0.02
_TURN_REQUESTS = 3
_LEAST_PACED_TURN_S = 1.0  # A queue starts empty in each turn, and needs time to build.
_TURN_ARRIVALS = 10


@dataclass(frozen=True)
class Stored:
    source: str
    run: Result


def read_stored(source: str) -> Stored:
    run = read_run(Path(source))
    sessions = [session for case in run.cases for session in case.sessions.values()]
    if run.command != "run":
        why = f"it was made by `orchestra {run.command}`, not by `orchestra run`"
    elif len(run.cases) > 1:
        why = f"it has {len(run.cases)} cases, and a side is one"
    elif run.verdict == "crashed":
        why = "it crashed"
    elif any(session.pacing and session.pacing.trials for session in sessions):
        why = "it searched for a rate, so it has no one load"
    elif not any(session.latency_s for session in sessions):
        why = "it measured no request"
    else:
        return Stored(source, replace(run, host=run.cases[0].host or run.host))
    raise refusal("not_comparable", f"the run in {source} cannot be compared: {why}")


def check_comparable(config: Config) -> None:
    if config.soak:
        key, why = "soak", "a soak is one long run, not short rounds. Remove [soak]."
    elif config.matrix:
        key, why = "matrix", "a side is one case. Remove [matrix], or rank its cases with `orchestra run`."
    elif name := next((name for name, s in config.sessions.items() if s.rate == "search"), None):
        key, why = f"sessions.{name}.rate", "latencies are compared at a fixed load. Give a number."
    else:
        return
    error = refusal("not_comparable", f"cannot be compared: {why}", key=key)
    error.source = config.source
    raise error


def unused_keys(config: Config) -> Iterator[Finding]:
    lengths = "compare measures in rounds until it can decide. --duration or --requests sets the length of a "
    lengths += "round, and --max-duration limits the whole."
    hints = dict.fromkeys(("duration", "requests", "max_duration"), lengths)
    hints |= dict.fromkeys(("interference", "profile"), "`orchestra run` takes that pass.")
    for table, name in given_keys(config, hints):
        if getattr(config.run if table == "run" else config.sessions[table.partition(".")[2]], name):
            message = f"{table}.{name} is not used in a comparison"
            yield Finding(code="not_used", severity="warning", message=message, hint=hints[name])


class Live:
    """Planned once, with one set of inputs and references; only its workers are made anew."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.latencies_s: defaultdict[str, list[float | None]] = defaultdict(list)
        """Each session's median in each turn of this round."""
        self.studies: list[AccuracyStudy] = []
        self._prepared = False

    @property
    def result(self) -> CaseResult:
        return self.case.result

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Make whatever stops this side its own verdict. The other side is only cut short."""
        try:
            yield
        except FindingsError as error:
            self.case.stop(error)
            if isinstance(error, CrashedError):
                self.case.run.open_folder()
            raise StoppedError from None

    async def plan(self) -> None:
        case = self.case
        case.note_on_case([*case.config.warnings, *unused_keys(case.config)])
        with self.blamed():
            await case.choose(timed=True)
            await loading.make_inputs(case)
            self.studies = await plan_accuracy(case, Share())
        if case.settings.warmup == "auto":
            brief = {"warmup": _CPU_WARMUP_S if self.on_cpu else _DEVICE_WARMUP_S}
            case.settings = case.settings.model_copy(update=brief)

    @property
    def on_cpu(self) -> bool:
        return all("cpu" in (s.provider, s.device.lower()) for s in self.result.sessions.values())

    @property
    def model_bytes(self) -> int:
        files = (Path(file) for session in self.case.sessions for file in session.planned.model_files)
        return sum(file.stat().st_size for file in files if file.is_file())

    async def open(self) -> None:
        if not any(worker.alive for worker in self.case.workers):
            with self.blamed():
                await loading.reopen(self.case)

    async def load(self) -> None:
        await self.open()
        with self.blamed():
            await (loading.load(self.case) if self._prepared else loading.prepare(self.case))
            self._prepared = True
            await windows.warm_up(self.case)

    def shortest_turn_s(self) -> float:
        """Give a time long enough for every session to have a median at each of its shapes."""
        needs_s = [_LEAST_TURN_S]
        for name, session in self.result.sessions.items():
            shapes, seen = max(1, len(session.by_shape)), self.case.ledger.tallies[name].all
            if session.pacing and (rate := session.pacing.rate_per_s):
                needs_s += [_LEAST_PACED_TURN_S, _TURN_ARRIVALS * shapes / rate]
            elif seen.count:
                needs_s.append(_TURN_REQUESTS * shapes * seen.percentile(50))
        return max(needs_s)

    async def take_turn(self, window: Window) -> None:
        tallies = {name: Tally(batched=False) for name in self.result.sessions}

        def on_tick(tick: Tick) -> None:
            self.case.add_tick(tick)
            for name, session in tick.sessions.items():
                tallies[name].add(session)

        with self.blamed():
            paced = replace(window, paces=windows.paces(self.case))
            await windows.drive(self.case, paced, on_tick)
        for name, tally in tallies.items():
            # The median of a mixture jumps between shapes with the count of each, so each has its own.
            parts = [tally.by_shape[s.label] for s in self.result.sessions[name].by_shape] or [tally.all]
            complete = all(part.count for part in parts)
            self.latencies_s[name].append(
                geometric_mean(part.percentile(50) for part in parts) if complete else None
            )

    @contextlib.asynccontextmanager
    async def resting(self) -> AsyncIterator[None]:
        """A runtime's threads go on spinning after their last request, which would slow the other side."""
        with contextlib.ExitStack() as stack:
            for worker in self.case.workers:
                with contextlib.suppress(psutil.NoSuchProcess):  # Its next call reports the death.
                    process = psutil.Process(worker.pid)
                    process.suspend()
                    stack.callback(_resume, process)
            yield

    async def finish(self) -> None:
        with self.blamed():
            await windows.check_after_window(self.case)
            await self.case.close()


def _resume(process: psutil.Process) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        process.resume()
