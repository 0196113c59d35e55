"""One case's samples, shared out among a lab's machines and joined again.

The first share is the case itself. Each other is a case that only verifies the provider on its machine,
and scores its samples.
"""

from __future__ import annotations

import csv
from collections.abc import Sequence
from dataclasses import replace

from orchestra._base.catalogue import causes
from orchestra._base.findings import RefusedError
from orchestra._commands.command import Job
from orchestra._commands.studies import may_have_accuracy, plan_accuracy
from orchestra._engine import loading
from orchestra._engine.case import Case
from orchestra._engine.run import Run
from orchestra._engine.session import blamed
from orchestra._result.accuracy import AccuracyResult, Share
from orchestra._result.changed import MOST_SHOWN, join_changed, worst_first
from orchestra._result.run import CaseResult
from orchestra._scenarios import accuracy
from orchestra._stats import paired
from orchestra.plugin import Finding


async def share_out(run: Run, job: Job, machines: int, *, always: bool) -> list[Job]:
    """Give a job for each machine, or as many as the samples allow. `always` is that of `plan_accuracy`."""
    [config], most = job.configs, 1
    for session in filter(may_have_accuracy, config.sessions.values()):
        try:
            most = max(most, await accuracy.most_shares(run, config, session, always=always))
        except RefusedError:  # The case will say so.
            return [job]
    if (count := min(most, machines)) < 2:
        return [job]
    names = [job.names[0], *(f"share {number}" for number in range(2, count + 1))]
    return [replace(job, names=(name,), share=Share(place, count)) for place, name in enumerate(names)]


async def run_later_share(run: Run, job: Job, *, always: bool) -> None:
    async with Case(run, job.configs[0], job.case_ids[0]) as case:
        with case.editing_case() as result:
            result.share = True
        await case.choose(timed=False)
        await loading.make_inputs(case)
        studies = await plan_accuracy(case, job.share, always=always)
        run.open_folder()
        await loading.prepare(case)
        for study in studies:
            if study.scoring:
                with blamed(study.session):
                    await accuracy.score(case, study.session, study.scoring)
        await case.close()


def join_shares(run: Run, jobs: Sequence[Job]) -> None:
    """Move the figures of all the shares to the first. Without that one, each keeps its own."""
    states = [run.state.cases.get(job.case_ids[0]) for job in jobs]
    if states[0] is None:
        return
    cases = [state.result for state in states if state]
    first = cases[0]
    for name, session in first.sessions.items():
        if session.accuracy is None:
            continue
        scored = [(case, found) for case in cases if (found := _accuracy(case, name))]
        whole = _joined(session.accuracy, scored)
        if whole.changed:
            whole.changed_file = accuracy.changed_file(first, name)
            _join_files(run, [found for _, found in scored], whole.changed_file)
        for case, _ in scored:
            with run.editing(case.sessions[name], case.id, name) as result:
                result.accuracy = whole if case is first else None
    if run.judged(first.id).verdict != "fail":  # The first could not know whether the whole would fail.
        codes = {row.code for row in causes.ROWS}
        with run.editing(first, first.id) as draft:
            draft.findings = [each for each in draft.findings if each.code not in codes]


def _accuracy(case: CaseResult, session: str) -> AccuracyResult | None:
    return case.sessions[session].accuracy if session in case.sessions else None


def _joined(first: AccuracyResult, scored: Sequence[tuple[CaseResult, AccuracyResult]]) -> AccuracyResult:
    whole = replace(first, partial=False, machines={})
    parts = [part for _, part in scored if part.samples]
    for case, part in scored:
        if part.samples and case.machine:
            whole.machines[case.machine] = whole.machines.get(case.machine, 0) + part.samples
    whole.samples = sum(part.samples for part in parts)
    whole.changed = sum(part.changed for part in parts)
    whole.worst = worst_first(sample for part in parts for sample in part.worst)[:MOST_SHOWN]
    whole.time_limit_s = next((part.time_limit_s for part in parts if part.time_limit_s), None)
    whole.uninformative = min((part.uninformative for part in parts), default="")  # Empty if any one is.
    whole.metrics = {}
    for metric in dict.fromkeys(name for part in parts for name in part.metrics):
        sums = [part.metrics[metric].sums for part in parts if metric in part.metrics]
        whole.metrics[metric] = paired.summarise(metric, paired.joined(sums))
    return whole


def _join_files(run: Run, parts: Sequence[AccuracyResult], name: str) -> None:
    if (folder := run.folder.path) is None:
        return
    files = [folder / part.changed_file for part in parts if part.changed_file]
    try:
        join_changed(
            [file for file in files if file.exists()], folder / name
        )  # A lost one has been reported.
    except (OSError, ValueError, csv.Error) as error:
        message = f"the machines' lists of changed samples could not be joined in {name}: {error}"
        run.note([Finding(code="files_lost", severity="warning", message=message)])
