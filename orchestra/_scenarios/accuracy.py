"""Measuring accuracy on the user's samples, and holding a conversion to its original."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from orchestra._config.loading import Config
from orchestra._config.schema import SessionConfig
from orchestra._config.verification import original_model
from orchestra._engine.case import Case
from orchestra._engine.loading import folder_name
from orchestra._engine.original import compare_outputs
from orchestra._engine.placement import on_cpu
from orchestra._engine.run import Run
from orchestra._engine.session import Session, blamed, dump
from orchestra._engine.tasks import together
from orchestra._engine.verify_settings import is_own_reference
from orchestra._judge.accuracy import conversion_findings
from orchestra._judge.thresholds import Threshold, parse_threshold
from orchestra._link.child import Child
from orchestra._protocol import accuracy as asked
from orchestra._protocol.answers import Tolerance
from orchestra._result.accuracy import AccuracyResult, Share
from orchestra._result.run import CaseResult
from orchestra.plugin import Finding

DEFAULT_LIMIT = "accuracy.drop < 1%"
"""For a session that is held to an original model, and has no limit of its own."""

_SIMULATOR_S = 300.0
_BATCH_S = 2.0  # A killed run loses no more than this.
_MOST_IN_BATCH = 64


@dataclass(frozen=True)
class PlannedScoring:
    command: asked.PlanAccuracy
    plan: asked.AccuracyPlan
    share: Share = field(default_factory=Share)


@dataclass(frozen=True)
class AccuracyStudy:
    session: Session
    original: str | None
    """The model that `verify.against` names."""
    scoring: PlannedScoring | None
    """None if the session has no samples, or its model no task."""
    limited: bool = False
    """Whether the user has put a limit on its accuracy."""

    async def measure(self, case: Case) -> None:
        """The session must be loaded."""
        session = self.session
        with blamed(session):
            if self.scoring:
                await score(case, session, self.scoring)
            # Where the provider is wrong, a difference would say nothing of the conversion.
            if session.result.verify.verdict == "fail" or not self.original:
                return
            if _has_limits(session) or not self.scoring:
                checks = await compare_outputs(case, session, self.original)
                case.note(
                    session, conversion_findings(checks, self.original, compiled=is_own_reference(session))
                )


def _has_limits(session: Session) -> bool:
    checks = session.config.checks
    return any(checks.tolerance(each.name) != Tolerance() for each in session.planned.plan.model.outputs)


def _limits(config: SessionConfig) -> list[Threshold]:
    return [each for each in map(parse_threshold, config.require) if each.of_accuracy]


def _limited_metrics(config: SessionConfig) -> tuple[str, ...]:
    return tuple(each.metric.removeprefix("accuracy.") for each in _limits(config))


def _original(config: SessionConfig, sessions: Mapping[str, SessionConfig]) -> str | None:
    """Give the model that `verify.against` names, or that of the session which it names."""
    against = config.checks.against or ""
    return sessions[against].model if against in sessions else original_model(against)


async def most_shares(run: Run, config: Config, session: SessionConfig, *, always: bool) -> int:
    command = asked.CountShares(
        config=dump(session),
        original=_original(session, config.sessions),
        metrics=_limited_metrics(session),
        always=always,
    )
    return await run.preparer.call(command)


async def plan(case: Case, session: Session, share: Share, *, always: bool) -> AccuracyStudy:
    config = session.config
    limits, named = _limits(config), original_model(config.checks.against)
    original = _original(config, {each.name: each.config for each in case.sessions})
    if scoring := await plan_scoring(case, session, original, _limited_metrics(config), always=always):
        scoring = replace(scoring, share=share)
    if config.checks.max_duration and not scoring:
        message = "is not used, since no accuracy is measured"
        case.note(
            session,
            [Finding(code="not_used", severity="warning", key="verify.max_duration", message=message)],
        )
    texts = [each.text for each in limits]
    if scoring and named and not (limits or _has_limits(session)):
        texts = [DEFAULT_LIMIT]
    if not share.place:  # The first share is judged for all.
        with case.editing(session) as result:
            result.require = list(dict.fromkeys([*result.require, *texts]))
    return AccuracyStudy(session, named, scoring, bool(limits))


async def plan_scoring(
    case: Case, session: Session, original: str | None, metrics: tuple[str, ...] = (), *, always: bool = False
) -> PlannedScoring | None:
    command = asked.PlanAccuracy(
        session=session.description, original=original, metrics=metrics, always=always
    )
    identity = await case.run.preparer.call(asked.IdentifyOriginal(original)) if original else None
    planned = await case.run.preparer.call(command)
    case.note(session, planned.findings)
    with case.editing(session) as result:
        result.original, result.accuracy = identity, planned.result
    return PlannedScoring(command, planned) if planned.result else None


async def score(case: Case, session: Session, scoring: PlannedScoring) -> None:
    """For each batch, the worker answers, and the preparer runs the references and decodes the next."""
    run, preparer, plan = case.run, case.run.preparer, scoring.plan
    assert run.folder.path is not None
    limit_s, file = _time_limit_s(session), changed_file(case.result, session.name)

    def record(accuracy: AccuracyResult) -> None:
        with case.editing(session) as result:
            result.accuracy = replace(
                accuracy, changed_file=file if accuracy.changed else None, partial=scoring.share.count > 1
            )

    asked_again = case.result.settings or len(case.sessions) > 1
    begin = asked.BeginScoring(
        plan=scoring.command,
        seed=case.settings.seed,
        folder=str(case.new_folder()),
        changed_file=str(run.folder.path / file),
        share=scoring.share,
        kept_in=str(run.scratch / "answers") if asked_again else None,
    )
    available = await preparer.call(begin)
    started, done, count = time.monotonic(), 0, 1
    while count and (samples := await preparer.call(asked.WriteSamples(count))):
        answer = asked.RunSamples(session.name, tuple(samples), plan.outputs, plan.transcription)
        await _answer(preparer, session, answer)
        record(await preparer.call(asked.ScoreSamples()))
        done, elapsed_s = done + len(samples), time.monotonic() - started
        run.observer.progress(min(1.0, max(done / available, elapsed_s / limit_s)))
        count = _next_count(max(elapsed_s, 1e-3) / done, limit_s - elapsed_s)
    accuracy = await preparer.call(asked.EndScoring())
    record(replace(accuracy, time_limit_s=limit_s if done < available else None))
    await case.check_models()


async def _answer(preparer: Child, session: Session, samples: asked.RunSamples) -> None:
    """A provider's threads spin while they wait for each other, which doubles their cost on busy cores."""
    if on_cpu(session) or session.result.device == "CPU":
        await preparer.call(asked.RunReferences())
        await session.worker.call(samples)
    else:
        await together([partial(session.worker.call, samples), partial(preparer.call, asked.RunReferences())])


def _next_count(each_s: float, left_s: float) -> int:
    if left_s < each_s:
        return 0
    return max(1, min(_MOST_IN_BATCH, int(min(_BATCH_S, left_s) / each_s)))


def _time_limit_s(session: Session) -> float:
    return session.config.checks.max_duration or (_SIMULATOR_S if session.result.simulated else math.inf)


def changed_file(case: CaseResult, session: str) -> str:
    if case.id or len(case.sessions) > 1:
        return f"changed-{folder_name(case.id, session)}.csv"
    return "changed.csv"
