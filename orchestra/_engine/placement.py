"""Proving where a session's work runs: from the runtime, from the plugin, and from the log."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from orchestra._base.findings import FindingsError, Verdict, errors
from orchestra._engine.run import Run
from orchestra._engine.session import Placed, Session
from orchestra._judge.placement import judge_placement
from orchestra._link.child import Child
from orchestra._link.transcript import transcript
from orchestra._protocol.placement import Assignment, Division, Share, is_compiled
from orchestra._protocol.preparer import DivideWork, ListCompiledNodes
from orchestra._protocol.sessions import SessionJob
from orchestra._protocol.worker import Explain, Load, Open, ReadTrace
from orchestra._result.placement import LeftNode
from orchestra._result.session import SessionResult
from orchestra.plugin import CPU_PROVIDER, Explanation, Finding, LogLine, ModelInfo, Node, Reason

_EXPLAINED_BY_THE_LOG = ("load_failed", "no_nodes", "nothing_compiled", "provider_dropped")
_MOST_QUOTED = 2
_LONGEST_QUOTE = 400


class Recorder(Protocol):
    """What the check needs of a `Case`, or of a test that shares its worker with others."""

    run: Run

    def editing(self, session: Session) -> contextlib.AbstractContextManager[SessionResult]: ...
    def note(self, session: Session, findings: Iterable[Finding], verdict: Verdict = "pass") -> None: ...
    def spare_worker(self, session: Session) -> Child: ...
    def new_folder(self) -> Path: ...


def job_to_load(case: Recorder, session: Session) -> SessionJob:
    """A runtime that records no assignment is profiled until its lanes have sent their first requests."""
    job = session.job
    if session.opened.counts_nodes or on_cpu(session) or job.session_options.get("enable_profiling"):
        return job
    session.traced = True
    return replace(job, trace_prefix=str(case.new_folder() / "nodes"))


@contextlib.asynccontextmanager
async def listening(case: Recorder, session: Session, worker: Child) -> AsyncIterator[list[LogLine]]:
    """Give what the worker prints meanwhile. A failure quotes it, since the cause is often only there."""
    log: list[LogLine] = []
    if on_cpu(session):
        yield log
        return
    try:
        async with transcript(worker, case.run.secrets, log):
            yield log
    except FindingsError as error:
        raise type(error)(*quoting(case, error.findings, log)) from None


async def after_load(
    case: Recorder,
    session: Session,
    assignment: Assignment | None,
    log: list[LogLine],
    found: Sequence[Finding],
) -> None:
    """Judge the placement, unless requests must show it. Raise if that or what was `found` is an error."""
    session.load_log = log
    if on_cpu(session):
        with case.editing(session) as result:
            record_on_cpu(result)
        _conclude(case, session, found)
    elif session.traced:
        _conclude(case, session, found)
    else:
        await _explain(case, session, assignment, found)


def record_on_cpu(result: SessionResult) -> None:
    result.partitions, result.work_share = 1, 1.0


async def after_requests(case: Recorder, session: Session, log: list[LogLine]) -> None:
    if session.traced:
        session.load_log += log
        await _explain(case, session, await session.worker.call(ReadTrace(session.name)) or None, ())
    elif any(line.level == "warning" for line in log):  # Some providers compile when they meet a shape.
        explanation = await session.worker.call(Explain(session.name, tuple(log)))
        _conclude(case, session, explanation.findings)


async def judge_unloaded(case: Recorder, session: Session, reasons: tuple[Reason, ...]) -> None:
    """Judge a compiled model by the nodes that are left in it."""
    command = ListCompiledNodes(session.job.plan.model.path, _provider(session))
    assignment = await case.run.preparer.call(command)
    await _judge(case, session, assignment, Explanation(reasons=reasons), ())


async def _explain(
    case: Recorder, session: Session, assignment: Assignment | None, found: Sequence[Finding]
) -> None:
    explanation = await session.worker.call(Explain(session.name, tuple(session.load_log)))
    if explanation.nodes is not None and _contradicts(explanation.nodes, assignment or ()):
        doubt = "the provider's report is not of this load: it lacks nodes that the runtime has on the CPU"
        explanation = Explanation(unproved=doubt, findings=explanation.findings)
    if explanation.nodes is not None:
        assignment = tuple((node,) for node in explanation.nodes)
    await _judge(case, session, assignment, explanation, found)


def _contradicts(reported: Iterable[Node], assignment: Assignment) -> bool:
    """A plugin may know of more nodes on the CPU than the runtime does, but never of fewer."""
    by_runtime = Counter(n.operator for entry in assignment for n in entry if n.provider == CPU_PROVIDER)
    return bool(by_runtime - Counter(node.operator for node in reported if node.provider == CPU_PROVIDER))


async def _judge(
    case: Recorder,
    session: Session,
    assignment: Assignment | None,
    explanation: Explanation,
    found: Sequence[Finding],
) -> None:
    # A soak loads a session again and again.
    if assignment is not None and not (session.placed and session.placed.assignment == assignment):
        verbose = await _verbose_reasons(case, session) if explanation.wants_verbose_log else ()
        division = (await _divide(case, session, assignment)).with_hidden_cpu(explanation.cpu_share)
        session.placed = Placed(assignment, division, (*verbose, *explanation.reasons))
    placed = session.placed if assignment is not None else None
    if placed:
        with case.editing(session) as result:
            _record(result, placed, session.planned.plan.model)
    findings = judge_placement(
        session.result, session.config.cpu_nodes, placed.division if placed else None, explanation.unproved
    )
    _conclude(case, session, [*found, *explanation.findings, *findings])


def _conclude(case: Recorder, session: Session, findings: Sequence[Finding]) -> None:
    if errors(findings):
        raise FindingsError(*quoting(case, findings, session.load_log))
    case.note(session, findings)


async def _verbose_reasons(case: Recorder, session: Session) -> tuple[Reason, ...]:
    """Load in another worker, since a verbose session logs in every request too."""
    job = replace(session.job, session_options={**session.job.session_options, "log_severity_level": 0})
    worker, log = case.spare_worker(session), list[LogLine]()
    case.run.observer.phase(f"{session.name}: asking why nodes are left on the CPU")
    try:
        await worker.call(Open((session.candidate.request,)))
        async with transcript(worker, case.run.secrets, log, logged=False):
            await worker.call(Load(job))
        return (await worker.call(Explain(session.name, tuple(log)))).reasons
    except FindingsError as error:
        if error.verdict == "interrupted":
            raise
        message = f"a second load, to learn why nodes are on the CPU, failed: {error.findings[0].message}"
        case.note(session, [Finding(code="reasons_unknown", severity="warning", message=message)])
        return ()
    finally:
        await worker.dismiss()


async def _divide(case: Recorder, session: Session, assignment: Assignment) -> Division:
    provider = _provider(session)
    own = [nodes for nodes in assignment if nodes[0].provider == provider]
    if len(own) == len(assignment):
        compiles = any(len(nodes) > 1 or is_compiled(nodes[0]) for nodes in own)
        partitions = len(own) if compiles else min(len(own), 1)
        return Division(provider=Share.exactly(float(bool(own))), cpu=Share.exactly(0), partitions=partitions)
    if not own:
        return Division(provider=Share.exactly(0.0), cpu=Share.exactly(1.0), partitions=0)
    shapes = dict(next(iter(session.job.plan.model.feeds), {}))
    return await case.run.preparer.call(DivideWork(session.config.model, shapes, assignment, provider))


def _record(result: SessionResult, placed: Placed, original: ModelInfo) -> None:
    nodes = [node for entry in placed.assignment for node in entry]
    left = [node for node in nodes if node.provider == CPU_PROVIDER]
    reasons = {reason.node: reason for reason in placed.reasons}
    provider = result.chain[0]["name"]
    result.nodes = {provider: 0} | Counter(node.provider for node in nodes)
    has_partitions = any(is_compiled(node) and node.provider == provider for node in nodes)
    if result.compile and has_partitions:  # Count what went into them.
        inside = Counter(original.operators) - Counter(n.operator for n in nodes if n.provider != provider)
        result.nodes[provider] = max(inside.total() - inside["Constant"], result.nodes[provider])
    result.cpu_operators = dict(Counter(node.operator for node in left))
    result.partitions, result.work_share = placed.division.partitions, placed.division.provider.estimate
    result.running_order = list(placed.division.running_order)
    result.left_on_cpu = [left_node(node, reasons.get(node)) for node in left]


def left_node(node: Node, reason: Reason | None) -> LeftNode:
    entry = LeftNode(node=node.name, operator=node.operator)
    return replace(entry, reason=reason.text, remedy=reason.remedy or None) if reason else entry


def quoting(case: Recorder, findings: Iterable[Finding], log: Sequence[LogLine]) -> list[Finding]:
    """Add the log's errors, or else its warnings, to the findings that they may explain."""
    said = [line.text for line in log if line.level in ("error", "critical")]
    said = said or [line.text for line in log if case.run.log.is_notable(line)]
    distinct: list[str] = []
    for text in said:  # The runtime repeats a provider's line inside its own.
        if len(distinct) < _MOST_QUOTED and not any(earlier in text for earlier in distinct):
            distinct.append(text)

    def quoted(finding: Finding) -> Finding:
        quotes = [f"It logged: {text[:_LONGEST_QUOTE]}" for text in distinct if text not in finding.message]
        return replace(finding, hint="\n".join([*quotes, finding.hint]).strip())

    return [quoted(finding) if finding.code in _EXPLAINED_BY_THE_LOG else finding for finding in findings]


def _provider(session: Session) -> str:
    return session.job.plan.translation.chain[0].name


def on_cpu(session: Session) -> bool:
    """Say whether the runtime's own CPU provider was asked for, which leaves nothing to prove."""
    return _provider(session) == CPU_PROVIDER
