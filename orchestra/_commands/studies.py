"""Planning a case's accuracy. Most runs have none, and import nothing for it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from orchestra._config.schema import SessionConfig
from orchestra._config.verification import original_model
from orchestra._engine.case import Case
from orchestra._engine.session import blamed
from orchestra._judge.thresholds import parse_threshold
from orchestra._result.accuracy import Share

if TYPE_CHECKING:
    from orchestra._scenarios.accuracy import AccuracyStudy


async def plan_accuracy(case: Case, share: Share, *, always: bool = False) -> list[AccuracyStudy]:
    """Refuse what cannot be measured, before anything long begins.

    With `always`, samples that have no labels and no original are held to the reference's answers.
    """
    studies = []
    for session in case.sessions:
        if may_have_accuracy(session.config):
            from orchestra._scenarios.accuracy import plan

            with blamed(session):
                studies.append(await plan(case, session, share, always=always))
    return studies


def may_have_accuracy(config: SessionConfig) -> bool:
    if config.checks.metric or config.checks.max_duration or original_model(config.checks.against):
        return True
    if any(parse_threshold(text).of_accuracy for text in config.require):
        return True
    return bool(config.data) and config.verify is not False
