"""Putting a lab's cases in order, and ranking those of a matrix among machines that are alike."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath

from orchestra._base.findings import Verdict
from orchestra._commands.matrix.winner import BEST_CONFIG, BEST_PYTHON, unequal_work
from orchestra._config.loading import Config
from orchestra._engine.run import Run
from orchestra._engine.settings import at_found_rate
from orchestra._judge.ranking import rank
from orchestra._lab.merging import SentJob
from orchestra._protocol import events
from orchestra._result.run import CaseResult
from orchestra.plugin import Finding


def conclude(
    run: Run, config: Config, configs: Mapping[str, Config], postings: Sequence[SentJob], total: int
) -> None:
    """`configs` has the config of each case that was asked for, in order."""
    states = run.state.cases
    order = []
    for name in filter(states.__contains__, configs):
        found = [each.interference for each in states[name].result.sessions.values()]
        order += [name, *(each.alone_case for each in found if each)]
    run.record(events.CasesOrdered(tuple(order)))
    cases = [replace(run.judged(name)) for name, state in states.items() if not state.result.alone]
    if total > 1 and len(cases) < total:
        message = f"{total - len(cases)} of the {total} cases did not run"
        verdict: Verdict = "pass" if run.stopping else "inconclusive"
        run.note([Finding(code="cases_left", severity="warning", message=message)], verdict)
    if not (config.matrix and run.state.result.command == "run"):
        return
    groups: dict[str, list[CaseResult]] = {}
    for case in cases:
        groups.setdefault(", ".join(case.peers or ()), []).append(case)
    pythons = {case: posting.python for posting in postings for case in posting.cases}
    if len(groups.keys() - {""}) <= 1:
        groups = {"": cases}
    elif "" in groups:  # These were refused before they had a machine.
        del groups[""]
    for among, members in groups.items():
        ranking = rank(members)
        if ranking.winners:
            run.note(unequal_work(config))
            best = next(case for case in members if case.id == ranking.winners[0])
            ranking.config = _write(run, BEST_CONFIG, best, among, _as_measured(run, configs[best.id], best))
            ranking.python = _write(run, BEST_PYTHON, best, among, pythons.get(best.id, ""))
        run.record(
            events.Ranked(ranking=ranking, ranks={case.id: case.rank for case in members}, among=among)
        )


def _as_measured(run: Run, config: Config, case: CaseResult) -> str:
    sessions = {name: at_found_rate(each, case.sessions[name]) for name, each in config.sessions.items()}
    return run.config_text(replace(config, sessions=sessions))


def _write(run: Run, name: str, best: CaseResult, among: str, text: str) -> str | None:
    if among:
        path = PurePath(name)
        name = path.stem + re.sub(r"[^\w.-]+", "-", f"-{best.machine}") + path.suffix
    if text:
        run.folder.write(name, text)
    return name if text and not run.folder.failure else None
