"""`run`, `verify` and `compare` in a lab: each makes its jobs, and the dispatch does the rest."""

from __future__ import annotations

import contextlib
import math
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from orchestra._base.codec import encode
from orchestra._base.findings import CrashedError, RefusedError, refusal
from orchestra._commands.compare import rounds
from orchestra._commands.compare.sides import Stored, check_comparable
from orchestra._commands.conformance.files import Known, find_cases
from orchestra._commands.matrix.cases import Variant
from orchestra._commands.request import Request
from orchestra._config.candidates import candidates
from orchestra._config.loading import Config, Part
from orchestra._config.matrix import case_id
from orchestra._config.schema import RunConfig
from orchestra._engine.chooser import describe
from orchestra._engine.observer import Observer
from orchestra._engine.run import Run
from orchestra._engine.settings import Storage
from orchestra._engine.signals import Interrupt
from orchestra._lab import placing, ranking
from orchestra._lab.connection import Lab, Machine, connect
from orchestra._lab.dispatch import Dispatch, Order
from orchestra._lab.merging import TestsMerger
from orchestra._lab.messages import Job, Side
from orchestra._lab.packing import JobFiles, Sources
from orchestra._protocol import events
from orchestra._result.run import CaseResult, Result
from orchestra._store.folder import EVENTS, POSTINGS, RESULT
from orchestra.plugin import Finding

_BATCHES_FOR_EACH_MACHINE = 3  # Enough that a quick machine can take more, and few enough to start cheaply.
_LEAST_BATCH, _LARGEST_BATCH = 16, 1000


@dataclass(frozen=True)
class Where:
    """What `--lab` and `--on` say."""

    lab: str
    on: Sequence[str] = ()


class _Sender:
    """What the commands share, from the greeting of the machines to the last job."""

    def __init__(self, run: Run, lab: Lab, machines: list[Machine], *, pinned: bool) -> None:
        self.run = run
        self.lab = lab
        self.machines = machines
        self.pinned = pinned
        self.sources = Sources(run)

    @property
    def groups(self) -> list[list[Machine]]:
        """Every case runs once for each of these, on one of its machines."""
        return [[each] for each in self.machines] if self.pinned else [self.machines]

    def named(self, case: str, group: list[Machine]) -> str:
        # The name comes last, since a long id gives its end to the names of its files.
        return " on ".join(filter(None, [case, group[0].name])) if self.pinned else case

    def peers(self, machine: Machine) -> list[str]:
        return [machine.name] if self.pinned else placing.peers(machine, self.machines)

    async def order(self, parcel: JobFiles, job: partial[Job], **rest: Any) -> Order:
        files = await parcel.hashed()
        sources = {digest: self.sources.by_digest[digest] for digest in files.values() if digest}
        title = f"{self.run.state.result.command} {Path(self.run.state.result.source).name}".strip()
        made = job(files=files, title=title, strict=self.run.strict)
        return Order(job=made, sources=sources, spellings=parcel.spellings, **rest)

    def dispatch(self, total: int) -> Dispatch:
        return Dispatch(self.run, self.lab, self.peers, total)


@contextlib.asynccontextmanager
async def _sending(run: Run, where: Where, configs: Sequence[Config]) -> AsyncIterator[_Sender]:
    run.observer.phase("reaching the lab")
    async with connect(where.lab) as lab:
        machines = await placing.enlist(run, lab, where.on)
        for each in machines:  # So the client needs no plugin of its own.
            run.described |= each.offer.described
        for config in configs:
            await _keep_secrets(run, config)
        if not lab.access.address.startswith("tls://"):
            message = f"{lab.access.address} has no TLS, so anyone on its network can read what is sent"
            run.note([Finding(code="lab_unencrypted", severity="warning", message=message)])
        yield _Sender(run, lab, machines, pinned=bool(where.on))


async def _keep_secrets(run: Run, config: Config) -> None:
    sessions = (each for variant in variants(config) for each in variant.config.sessions.values())
    for provider in {option.provider for session in sessions for option in candidates(session)}:
        with contextlib.suppress(RefusedError, CrashedError):  # Its own cases report it.
            await describe(run, provider)
    storage = Storage(run.described, config.base_dir)
    storage.config(config)
    if storage.secrets:
        hint = 'Write { env = "NAME" } in its place, and set that variable where each machine joins.'
        raise refusal("secret_in_config", "the config spells out a secret, which never travels", hint=hint)


def variants(config: Config) -> Iterator[Variant]:
    if config.matrix is None:
        yield Variant(config)
        return
    for case in config.matrix.cases:
        values = config.matrix.settings(case)
        yield Variant(replace(config, sessions=case.sessions, matrix=None), case_id(values), values)


async def each_case(
    where: Where, command: Literal["run", "verify"], request: Request, *, out: Path | None, **options: Any
) -> Result:
    config = request.config

    async def body(run: Run) -> None:
        request.store(run, out)
        async with _sending(run, where, [config]) as sender:
            pairs = [(variant, group) for group in sender.groups for variant in variants(config)]
            configs, orders = {}, []
            for number, (variant, group) in enumerate(pairs, 1):
                part = Part(sender.named(variant.id, group), variant.values, number if len(pairs) > 1 else 0)
                name = part.id or ("together" if command == "run" and config.run.interference else "")
                configs[name] = variant.config
                try:
                    able = placing.able(group, variant.config.sessions.items(), run.strict)
                    parcel = JobFiles(sender.sources)
                    side = await parcel.side(variant.config)
                    lasting = command == "run" and bool(config.soak)
                    job = partial(
                        Job, command=command, sides=(side,), part=part, options=options, lasting=lasting
                    )
                    orders.append(
                        await sender.order(parcel, job, machines=able, cases={name: dict(part.values)})
                    )
                except RefusedError as error:
                    _refuse(sender, group, name, part.values, error)
            dispatch = sender.dispatch(len(pairs))
            try:
                await dispatch.carry_out(orders)
            finally:
                ranking.conclude(run, config, configs, dispatch.postings, len(pairs))

    out_was_there = bool(out and out.exists())
    result = await request.begin(command).conduct(body)
    if result.folder and result.verdict == "refused" and not any(map(_was_loaded, result.cases)):
        _discard(Path(result.folder), keep_empty=out_was_there)
        result.folder = None
    return result


def _was_loaded(case: CaseResult) -> bool:
    return case.verdict != "refused" or any(session.load_s for session in case.sessions.values())


def _discard(folder: Path, *, keep_empty: bool) -> None:
    """A refused run leaves nothing, though in a lab its folder is made before any machine can refuse it."""
    with contextlib.suppress(OSError):
        for name in ("config.toml", "log.jsonl", EVENTS, POSTINGS, RESULT):
            (folder / name).unlink(missing_ok=True)
        if not keep_empty:
            folder.rmdir()


def _refuse(
    sender: _Sender, group: list[Machine], name: str, values: Mapping[str, Any], error: RefusedError
) -> None:
    case = CaseResult(id=name, settings=dict(values), verdict="refused", findings=list(error.findings))
    if sender.pinned:
        case.machine, case.host, case.peers = group[0].name, group[0].offer.host, sender.peers(group[0])
    sender.run.record(events.CaseFinished(case=name, result=case))


async def each_test(where: Where, request: Request, known: Known, *, out: Path | None) -> Result:
    config = request.config
    [session] = config.sessions.values()
    root = Path(session.model)

    async def body(run: Run) -> None:
        request.store(run, out)
        found, warnings = find_cases(root)
        tests = [test.id for test in found]
        expected = [test for test in tests if known.covers(test)]
        run.note([*warnings, *known.unused(set(tests))])
        async with _sending(run, where, [config]) as sender:
            orders = []
            origins: dict[str, str] = {}
            for group in sender.groups:
                able = placing.able(group, config.sessions.items(), run.strict)
                size = math.ceil(len(tests) / (_BATCHES_FOR_EACH_MACHINE * len(able) if len(able) > 1 else 1))
                size = min(max(size, _LEAST_BATCH), _LARGEST_BATCH)
                for start in range(0, len(tests), size):
                    names = {test: sender.named(test, group) for test in tests[start : start + size]}
                    origins |= {name: test for test, name in names.items()}
                    parcel = JobFiles(sender.sources)
                    side = await parcel.side(config, [root / test for test in names])
                    order = await sender.order(
                        parcel,
                        partial(Job, command="tests", sides=(side,)),
                        machines=able,
                        cases={name: {} for name in names.values()},
                        new_merger=partial(TestsMerger, names=names, known=expected),
                    )
                    orders.append(order)
            try:
                await sender.dispatch(len(origins)).carry_out(orders)
            finally:
                _conclude_tests(run, known, origins)

    return await request.begin("verify").conduct(body)


def _conclude_tests(run: Run, known: Known, origins: Mapping[str, str]) -> None:
    """A test is off the list of known failures only when it matches everywhere."""
    finished = [replace(state.result, id=origins[name]) for name, state in sorted(run.state.cases.items())]
    failing = {case.id for case in finished if case.outcome != "match"}
    run.note(known.now_passing({case.id: case for case in finished if case.id not in failing}.values()))
    if run.folder.path and (missed := len(origins) - len(finished)):
        message = f"{missed:,} of {len(origins):,} test cases were not run"
        run.note(
            [Finding(code="cases_not_run", severity="warning", message=message)],
            "pass" if run.stopping else "inconclusive",
        )


async def compare(
    where: Where,
    a: Config | Stored,
    b: Config | Stored,
    request: rounds.Request,
    observer: Observer,
    interrupt: Interrupt,
) -> Result:
    configs = {f"config-{k}.toml": side for k, side in (("a", a), ("b", b)) if isinstance(side, Config)}
    for config in configs.values():
        check_comparable(config)
    if not configs:
        raise refusal("usage", "both sides are stored runs, so there is nothing to run in the lab")

    async def body(run: Run) -> None:
        run.store_in(request.out, "compare", configs)
        async with _sending(run, where, [*configs.values()]) as sender:
            if len(sender.groups) > 1:
                message = f"a comparison runs on one machine, and --on names {len(sender.groups)}"
                raise refusal("usage", message, hint="Run it once for each.")
            sessions = [item for config in configs.values() for item in config.sessions.items()]
            able, parcel = placing.able(sender.machines, sessions, run.strict), JobFiles(sender.sources)
            sides = [
                await parcel.side(side)
                if isinstance(side, Config)
                else Side(source=side.source, stored=side.run)
                for side in (a, b)
            ]
            options = {k: v for k, v in encode(request).items() if k not in ("out", "strict")}
            job = partial(Job, command="compare", sides=tuple(sides), options=options)
            order = await sender.order(parcel, job, machines=able, cases={"A": {}, "B": {}})
            await sender.dispatch(1).carry_out([order])

    run = Run(Result(command="compare"), RunConfig(), observer, interrupt, strict=request.strict)
    return await run.conduct(body)
