"""Comparing two sides: rounds in fresh workers, until every session is decided or time runs out."""

from __future__ import annotations

import contextlib
import copy
import itertools
import time
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from orchestra._base.findings import CrashedError, FindingsError, RefusedError
from orchestra._base.machine import memory_limit_bytes
from orchestra._commands.compare.sides import Live, Stored, check_comparable, unused_keys
from orchestra._config.loading import Config
from orchestra._config.schema import RunConfig
from orchestra._config.writing import to_toml
from orchestra._engine.chooser import close_worker
from orchestra._engine.context import Context, Interrupt, Observer, together
from orchestra._engine.run import supervise
from orchestra._engine.settings import storable
from orchestra._judge import comparison as ratios
from orchestra._judge.conclusion import conclude
from orchestra._link.child import Child
from orchestra._protocol.windows import Window
from orchestra._result.comparison import Comparison
from orchestra._result.run import CaseResult, Result
from orchestra._result.verdicts import worst
from orchestra._store.folder import check_unused
from orchestra.plugin import Finding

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
_UNFINISHED = Finding(
    code="unfinished",
    severity="warning",
    message="this comparison has not finished; these are its rounds so far",
)


@dataclass(frozen=True, kw_only=True)
class Request:
    max_slowdown: float
    max_duration_s: float
    round_s: float | None = None
    """How long each side is measured in a round, unless `round_requests` is given."""
    round_requests: int | None = None
    out: Path | None = None
    strict: bool = False


async def compare(
    a: Config | Stored,
    b: Config | Stored,
    request: Request,
    observer: Observer | None = None,
    interrupt: Interrupt | None = None,
) -> Result:
    configs = [side for side in (a, b) if isinstance(side, Config)]
    for config in configs:
        check_comparable(config)
    runs = [config.run for config in configs] or [RunConfig()]
    shared = RunConfig(  # For the preparer, which serves both sides.
        load_timeout=max(run.load_timeout for run in runs),
        request_timeout=max(run.request_timeout for run in runs),
    )
    result = Result(command="compare")

    async def body(context: Context) -> None:
        if request.out:
            check_unused(request.out)
        await _Comparer(context, {"A": a, "B": b}, request, result).run()

    return await supervise(result, shared, body, observer, interrupt)


class _Comparer:
    def __init__(
        self, context: Context, sides: dict[str, Config | Stored], request: Request, result: Result
    ) -> None:
        self.context, self.request, self.result, self.sides = context, request, result, sides
        self.began_s = time.monotonic()
        self.stored = {label: side.run for label, side in sides.items() if isinstance(side, Stored)}
        pairs, unmatched = ratios.match(
            *(s.sessions if isinstance(s, Config) else s.run.cases[0].sessions for s in sides.values())
        )
        result._note([*unmatched, *[_ONE_PROCESS] * bool(self.stored)])
        self.comparison = Comparison(
            a=sides["A"].source,
            b=sides["B"].source,
            max_slowdown=request.max_slowdown,
            stored=list(self.stored),
            sessions=pairs,
        )
        preparer = Child(context, "preparer")
        self.live: list[Live] = []
        for label, side in sides.items():
            if isinstance(side, Config):
                case = CaseResult(id=label, findings=[*side.warnings, *unused_keys(side)])
                self.live.append(Live(context, preparer, side, case, strict=request.strict))
            else:
                case = replace(side.run.cases[0], id=label)
                if case.verdict == "interrupted":  # That run was; this comparison is not.
                    case.verdict = "pass"
                case._note(_cut_short(side.run))
            result.cases.append(case)

    async def run(self) -> None:
        try:
            for side in self.live:
                await side.plan()
            self._open_folder()
            await self._rounds()
        except FindingsError as error:
            if isinstance(error, CrashedError):
                self._open_folder()
            for side in self.live if not isinstance(error, CrashedError) else ():
                for worker in side.case.workers if side.planned else ():
                    await close_worker(worker)
            raise
        finally:
            self.result._note(self.context.log.take_findings())
            self._judge()
            self._conclude(self.result)

    def _open_folder(self) -> None:
        folder = self.context.folder
        if folder.path:
            return
        folder.create(self.request.out, "compare")
        self.result.folder = str(folder.path)
        for side in self.live:
            text = to_toml(storable(side.config, side.chooser.described))
            folder.write(f"config-{side.result.id.lower()}.toml", text)
        folder.event("started", format=self.result.format, command="compare")
        self._save()

    async def _rounds(self) -> None:
        comparison, cap_s = self.comparison, self.request.max_duration_s
        while self.live:
            began_s = time.monotonic()
            await self._round()
            self._record_round()
            self._save()
            self.context.observer.progress(min(1.0, comparison.elapsed_s / cap_s))
            verdicts = {pair.verdict for pair in comparison.sessions}
            wrong = any(s.verify.verdict == "fail" for c in self.result.cases for s in c.sessions.values())
            silent = any(s.errors and not s.requests for c in self.result.cases for s in c.sessions.values())
            out_of_time = comparison.elapsed_s + (time.monotonic() - began_s) > cap_s
            if "inconclusive" not in verdicts or wrong or silent or out_of_time:
                return

    async def _round(self) -> None:
        """The side that goes first changes every round, so that neither gains from its place."""
        comparison = self.comparison
        first, *others = self.live[:: -1 if comparison.rounds % 2 else 1]
        if comparison.loaded_together:
            await together(side.open for side in self.live)
        await first.load()
        if others and not comparison.rounds:
            comparison.loaded_together = _both_fit(first, others[0])
        if comparison.loaded_together:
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
        left_s = self.request.round_s or _ROUND_S
        for turn in itertools.count():
            turn_s = max(side.shortest_turn_s() for side in self.live)
            window = Window(name="measuring", duration_s=turn_s)
            if self.request.round_requests:
                window = Window(name="measuring", requests=self.request.round_requests)
            elif len(loaded) == 1:
                window = replace(window, duration_s=max(turn_s, left_s))
            before_s = loaded[0].result.window_s
            for side in loaded[:: -1 if turn % 2 else 1]:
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
                pair.round_ratios.append(ratio)
                found[pair.b] = ratio
        self.comparison.rounds += 1
        self.context.folder.event("round", number=self.comparison.rounds, ratios=found)

    def _judge(self) -> None:
        for side in self.live:
            if side.planned:
                side.case.ledger.fill()
        self.comparison.elapsed_s = time.monotonic() - self.began_s
        ratios.judge(self.comparison, *self.result.cases)

    def _conclude(self, result: Result) -> None:
        refused = any(case.verdict == RefusedError.verdict for case in result.cases)
        for case in result.cases:
            if refused:
                case.sessions = {}
            elif case.id not in self.stored:
                conclude(case)
            side = f"{case.id} ({self.sides[case.id].source})"
            case.findings = [replace(f, message=f"{side}: {f.message}") for f in case.findings]
        if not refused:
            result.comparison = self.comparison
            hosts = [self.stored[label].host if label in self.stored else result.host for label in self.sides]
            a, b = result.cases
            verdict = worst(pair.verdict for pair in self.comparison.sessions)
            result._note(ratios.differences(self.comparison, a, b, hosts), verdict)

    def _save(self) -> None:
        """Store the rounds so far, as they should read if nothing follows."""
        self._judge()
        so_far = copy.deepcopy(self.result)
        self._conclude(so_far)
        so_far._note([_UNFINISHED], worst(["interrupted", *(case.verdict for case in so_far.cases)]))
        self.context.folder.save(so_far)


def _cut_short(run: Result) -> list[Finding]:
    message = "the stored run was cut short; its figures cover the time until then"
    return [Finding(code="cut_short", severity="warning", message=message)] * (run.verdict == "interrupted")


def _both_fit(loaded: Live, other: Live) -> bool:
    """A device's memory is not known, and some devices serve one process at a time."""
    held_bytes = loaded.result.memory.peak_rss_bytes
    left_bytes = min(psutil.virtual_memory().available, memory_limit_bytes() - held_bytes)
    needed_bytes = max(held_bytes, _LOADED_PER_FILE_BYTE * other.model_bytes)
    return loaded.on_cpu and other.on_cpu and bool(left_bytes > _MEMORY_MARGIN * needed_bytes)
