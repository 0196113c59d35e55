"""Comparing two sides: rounds in fresh workers, until every session is decided or time runs out."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil

from orchestra._base.machine import memory_limit_bytes
from orchestra._commands.command import Command, Job, Request
from orchestra._commands.compare.answers import check_answers
from orchestra._commands.compare.sides import Live, Stored, check_comparable
from orchestra._config.loading import Config
from orchestra._config.schema import RunConfig
from orchestra._engine.case import Case
from orchestra._engine.monitor import peak_rss_bytes
from orchestra._engine.run import Run
from orchestra._engine.tasks import together
from orchestra._judge import comparison as ratios
from orchestra._protocol import events
from orchestra._protocol.windows import Window
from orchestra._result.comparison import Comparison
from orchestra._result.run import CaseResult, Result
from orchestra.plugin import Finding

LABELS = ("A", "B")

_ROUND_S = 0.3  # For each side: about what fresh workers cost, since more rounds help more than longer ones.
_LOADED_PER_FILE_BYTE = 3
_MEMORY_MARGIN = 2
_ONE_PROCESS = Finding(
    code="stored_run",
    severity="warning",
    message="a stored run is one process at one time, so the interval leaves out the spread between "
    "processes and the host's drift, which can be far larger",
    hint="To allow for both, compare the configs: each run folder has a config.toml.",
)


@dataclass(frozen=True, kw_only=True)
class Compare(Command):
    """One job, since both sides must run on one machine."""

    NAME = "compare"
    REPEATS_ON_MACHINES = False
    max_slowdown: float
    max_duration_s: float
    round_s: float | None = None
    """How long each side is measured in a round, unless `round_requests` is given."""
    round_requests: int | None = None
    stored: dict[str, Stored] = field(default_factory=dict)
    """The sides that are stored runs, by label. The configs are the others, in order."""

    def begin(self, request: Request) -> Run:
        for config in request.configs:
            check_comparable(config)
        runs = [config.run for config in request.configs] or [RunConfig()]
        shared = RunConfig(  # For the preparer, which serves both sides.
            load_timeout=max(run.load_timeout for run in runs),
            request_timeout=max(run.request_timeout for run in runs),
        )
        start = Result(command=self.NAME)
        return Run(start, shared, request.observer, request.interrupt, strict=request.strict)

    def store(self, run: Run, configs: Sequence[Config], out: Path | None) -> None:
        files = {f"config-{label.lower()}.toml": each for label, each in self._by_label(configs).items()}
        run.store_in(out, self.NAME, files)

    async def jobs(self, run: Run, configs: Sequence[Config]) -> list[Job]:
        return [Job(configs=tuple(configs), names=LABELS)]

    async def execute(self, run: Run, job: Job) -> None:
        live = self._by_label(job.configs)
        sides = {label: self.stored.get(label) or live[label] for label in LABELS}
        await _Comparer(run, sides, self).compare()

    def _by_label(self, configs: Sequence[Config]) -> dict[str, Config]:
        return dict(zip([label for label in LABELS if label not in self.stored], configs, strict=True))


class _Comparer:
    def __init__(self, run: Run, sides: dict[str, Config | Stored], options: Compare) -> None:
        self.run, self.options, self.sides = run, options, sides
        self.began_s = time.monotonic()
        self.stored = {label: side.run for label, side in sides.items() if isinstance(side, Stored)}
        self.live: list[Live] = []
        self.loaded_together = False
        pairs, self.unmatched = ratios.match(
            *(s.sessions if isinstance(s, Config) else s.run.cases[0].sessions for s in sides.values())
        )
        self.comparison = Comparison(
            a=sides["A"].source,
            b=sides["B"].source,
            max_slowdown=options.max_slowdown,
            stored=list(self.stored),
            sessions=pairs,
        )
        """Once it is recorded, the run's events keep it up to date."""

    async def compare(self) -> None:
        run, sides = self.run, self.sides
        run.record(events.Compared(self.comparison))
        run.note(self.unmatched)
        if self.stored:
            hosts = (self.stored.get(label, run.state.result).host for label in sides)
            run.note([_ONE_PROCESS, *ratios.host_differences(*hosts)])
        async with contextlib.AsyncExitStack() as stack:
            for label, side in sides.items():
                if isinstance(side, Config):
                    self.live.append(Live(await stack.enter_async_context(Case(run, side, label))))
                else:
                    run.record(events.CaseFinished(case=label, result=_as_side(side.run, label)))
            stack.callback(lambda: run.note(run.log.take_findings()))  # Either side may have logged them.
            for live in self.live:
                await live.plan()
            run.open_folder()
            await self._rounds()
            await check_answers(self.live, self.comparison)

    async def _rounds(self) -> None:
        cap_s = self.options.max_duration_s
        while self.live:
            began_s = time.monotonic()
            await self._round()
            self._record_round()
            self.run.observer.progress(min(1.0, self.comparison.elapsed_s / cap_s))
            so_far = self.run.state.view()
            assert so_far.comparison is not None
            decided = all(pair.verdict != "inconclusive" for pair in so_far.comparison.sessions)
            sessions = [session for case in so_far.cases for session in case.sessions.values()]
            broken = any(s.verify.verdict == "fail" or (s.errors and not s.requests) for s in sessions)
            out_of_time = self.comparison.elapsed_s + (time.monotonic() - began_s) > cap_s
            a, b = (case.sessions for case in so_far.cases)
            unlike = all(ratios.unlike_work(a[pair.a], b[pair.b]) for pair in self.comparison.sessions)
            if decided or broken or unlike or out_of_time or any(session.simulated for session in sessions):
                return

    async def _round(self) -> None:
        """Let the other side go first in each round, so that neither gains from its place."""
        comparison = self.comparison
        first, *others = _in_turn(self.live, comparison.rounds)
        if self.loaded_together:
            await together(side.open for side in self.live)
        await first.load()
        if others and not comparison.rounds:
            self.loaded_together = _both_fit(first, others[0])
        if self.loaded_together:
            async with first.resting():
                await others[0].load()
            await self._measure([first, *others])
            return
        await self._measure([first])
        for side in others:
            await side.load()
            await self._measure([side])

    async def _measure(self, loaded: list[Live]) -> None:
        """Turns go A B, B A, A B, so that a steady drift cancels."""
        left_s = self.options.round_s or _ROUND_S
        for turn in itertools.count():
            turn_s = max(side.shortest_turn_s() for side in self.live)
            window = Window(name="measuring", duration_s=turn_s)
            if self.options.round_requests:
                window = Window(name="measuring", requests=self.options.round_requests)
            elif len(loaded) == 1:
                window = replace(window, duration_s=max(turn_s, left_s))
            before_s = loaded[0].result.window_s
            for side in _in_turn(loaded, turn):
                async with contextlib.AsyncExitStack() as stack:
                    for other in loaded:
                        if other is not side:
                            await stack.enter_async_context(other.resting())
                    await side.take_turn(window)
            left_s -= loaded[0].result.window_s - before_s
            if left_s <= 0 or window.requests or len(loaded) == 1:
                break
        await together(side.finish for side in loaded)

    def _record_round(self) -> None:
        turns = {side.result.id: side.latencies_s for side in self.live}

        def latencies_s(label: str, name: str) -> list[float | None]:
            if label in turns:
                return turns[label].pop(name, [])
            return [ratios.typical_latency_s(self.stored[label].cases[0].sessions[name])]

        found = {}
        for pair in self.comparison.sessions:
            if ratio := ratios.round_ratio(latencies_s("A", pair.a), latencies_s("B", pair.b)):
                found[pair.b] = ratio
        elapsed_s = time.monotonic() - self.began_s
        self.run.record(
            events.RoundFinished(ratios=found, elapsed_s=elapsed_s, loaded_together=self.loaded_together)
        )


def _in_turn(sides: list[Live], turn: int) -> list[Live]:
    """Give the sides in order, and in reverse on every other turn."""
    return sides[::-1] if turn % 2 else sides


def _as_side(stored: Result, label: str) -> CaseResult:
    case = replace(stored.cases[0], id=label)
    if case.verdict == "interrupted":  # That run was; this comparison is not.
        case.verdict = "pass"
    if stored.verdict == "interrupted":
        message = "the stored run was cut short; its figures cover the time until then"
        case.findings = [*case.findings, Finding(code="cut_short", severity="warning", message=message)]
    return case


def _both_fit(loaded: Live, other: Live) -> bool:
    """A device's memory is not known, and some devices serve one process at a time."""
    held_bytes = sum(peak_rss_bytes(worker.pid) for worker in loaded.case.workers)
    left_bytes = min(psutil.virtual_memory().available, memory_limit_bytes() - held_bytes)
    needed_bytes = max(held_bytes, _LOADED_PER_FILE_BYTE * other.model_bytes)
    return loaded.on_cpu and other.on_cpu and bool(left_bytes > _MEMORY_MARGIN * needed_bytes)
