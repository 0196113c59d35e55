"""A program's other models, such as an encoder. Each is compiled, loaded and placed as a session is."""

from __future__ import annotations

import copy
import dataclasses
from dataclasses import replace

from orchestra._engine.session import Session, record_strings
from orchestra._result.session import PartResult, SessionResult


def add_parts(owner: Session) -> None:
    for part, planned in owner.planned.parts.items():
        plan = planned.plan
        config = owner.config.model_copy(update={"model": plan.model.path})
        session = Session(
            name=plan.settings.name,
            candidate=replace(owner.candidate, config=config),
            opened=owner.opened,
            planned=planned,
            worker=owner.worker,
            job=replace(owner.job, plan=plan, program=None),
            result=replace(copy.deepcopy(owner.result), model=plan.model.path),
            findings=[],
            part=part,
            owner=owner,
        )
        record_strings(session.result, session.job)
        owner.parts.append(session)
        owner.result.parts[part] = part_result(session.result)


def part_result(result: SessionResult) -> PartResult:
    return PartResult(
        **{f.name: copy.deepcopy(getattr(result, f.name)) for f in dataclasses.fields(PartResult)}
    )
