"""A program's other models, such as an encoder. Each is compiled, loaded and placed as a session is."""

from __future__ import annotations

import copy
import dataclasses
from dataclasses import replace

from orchestra._engine.session import Session, record_strings
from orchestra._providers.discovery import find_plugin
from orchestra._result.session import PartResult, SessionResult


def add_parts(owner: Session) -> None:
    for part, planned in owner.planned.parts.items():
        plan = planned.plan
        config, job = owner.config.model_copy(update={"model": plan.model.path}), owner.job
        request, result = owner.candidate.request, replace(copy.deepcopy(owner.result), model=plan.model.path)
        if (provider := plan.settings.provider) != request.settings.provider:  # It is left on the CPU.
            config = config.model_copy(update={"provider": provider, "compile": False, "cpu_nodes": "allow"})
            request = replace(request, plugin=find_plugin(provider), settings=plan.settings)
            job, result = replace(job, plugin=request.plugin), replace(result, provider=provider, device="")
        session = Session(
            name=plan.settings.name,
            candidate=replace(owner.candidate, config=config, request=request),
            opened=owner.opened,
            planned=planned,
            worker=owner.worker,
            job=replace(job, plan=plan, program=None),
            result=result,
            findings=[],
            part=part,
            owner=owner,
        )
        record_strings(session.result, session.job)
        owner.parts.append(session)
        owner.result.parts[part] = part_result(session.result)
    if generation := owner.result.generation:
        providers = {each.part: each.result.provider for each in owner.models}
        generation.stages = [replace(stage, provider=providers[stage.part]) for stage in generation.stages]


def part_result(result: SessionResult) -> PartResult:
    return PartResult(
        **{f.name: copy.deepcopy(getattr(result, f.name)) for f in dataclasses.fields(PartResult)}
    )
