"""A run as its events have left it. A live run and the reader of a stored one both go through `apply`."""

from __future__ import annotations

import copy
from dataclasses import replace

from orchestra._base.patches import patch
from orchestra._judge.conclusion import conclude
from orchestra._judge.whole_run import conclude_run
from orchestra._protocol import events
from orchestra._result.run import CaseResult, Result
from orchestra._result.soak import RESUME_HINT
from orchestra._stats.ledger import Ledger
from orchestra.plugin import Finding


class CaseState:
    """`result` holds the facts, and `ledger` the running figures. Neither holds a judgement."""

    def __init__(self, result: CaseResult, *, to_judge: bool = True, finished: bool = False) -> None:
        self.result = result
        self.ledger = Ledger(result if to_judge else CaseResult())
        self._to_judge = to_judge
        self._finished = finished
        self._endings: list[events.CaseStopped] = []
        self._judged: CaseResult | None = None

    def apply(self, event: events.CaseEvent | events.Noted) -> None:
        case, self._judged = self.result, None
        match event:
            case events.Noted():
                case._add(event.findings, event.verdict)
            case events.SessionsChosen():
                case.sessions = dict(event.sessions)
                self.ledger = Ledger(case)
            case events.Changed():
                patch(case if event.session is None else case.sessions[event.session], event.changes)
            case events.StartedOver():
                self.ledger.start_over(event.session, event.rate_per_s)
            case events.Ticked():
                self._add_tick(event)
            case events.CaseStopped():
                self._endings.append(event)
            case events.CaseFinished():
                self._finished = True
            case events.SoakStarted():
                case.soak = event.soak
                self.ledger = Ledger(case)
            case _:
                self._apply_to_soak(event)

    def _apply_to_soak(self, event: events.Soaked | events.Cycled | events.IncidentSeen) -> None:
        if (soak := self.result.soak) is None:
            raise ValueError("the case is no soak")
        match event:
            case events.Soaked():
                self._add_tick(event)
                soak.elapsed_s = max(soak.elapsed_s, event.elapsed_s)
                if event.point:
                    self.ledger.add_point(event.point)
            case events.Cycled():
                self.ledger.add_cycle(event.point)
            case events.IncidentSeen():
                soak.incidents.append(event.incident)

    def _add_tick(self, event: events.Ticked | events.Soaked) -> None:
        self.ledger.add_tick(event.tick)
        self.result.memory.peak_rss_bytes = max(self.result.memory.peak_rss_bytes, event.peak_rss_bytes)

    @property
    def finished(self) -> bool:
        return self._finished

    def figures(self) -> CaseResult:
        """Give a copy with the figures so far, from which the case could carry on."""
        case = copy.deepcopy(self.result)
        self.ledger.fill(case)
        return case

    def judged(self) -> CaseResult:
        """Give the case as it reads if nothing follows. The caller must not change it."""
        if self._judged is None:
            self._judged = self._judge()
        return self._judged

    def _judge(self) -> CaseResult:
        case = self.figures() if self._to_judge else replace(self.result, findings=[*self.result.findings])
        for ending in self._endings:
            case._add(ending.findings, ending.verdict)
        if self._to_judge and (case.window_s or case.verdict != "refused"):
            conclude(case)
        if not self._finished:
            case._note([], "interrupted")
        return case


class RunState:
    def __init__(self, start: Result) -> None:
        self._start_from(start)

    def _start_from(self, start: Result) -> None:
        self.result = replace(start, findings=[*start.findings], cases=[])
        """The run's own fields. Its cases are in `cases`."""
        self.cases = {case.id: CaseState(case, to_judge=False, finished=True) for case in start.cases[:-1]}
        self.cases |= {case.id: CaseState(case) for case in start.cases[-1:]}

    def apply(self, event: events.Event) -> None:
        result = self.result
        match event:
            case events.Started():
                if event.result:
                    self._start_from(event.result)
            case events.Noted():
                if event.case is None:
                    result._add(event.findings, event.verdict)
                else:
                    self.cases[event.case].apply(event)
            case events.CaseStarted():
                case = CaseResult(id=event.case, settings=event.settings, alone=event.alone)
                self.cases[event.case] = CaseState(case, to_judge=event.judged)
            case events.CaseFinished() if event.result:
                self.cases[event.case] = CaseState(event.result, to_judge=False, finished=True)
            case events.CaseResumed():
                self.cases[event.case] = CaseState(event.result)
            case events.CasesOrdered():
                self.cases = {name: self.cases[name] for name in event.cases} | self.cases
            case events.Compared():
                result.comparison = event.comparison
            case events.RoundFinished():
                self._add_round(event)
            case events.Ranked():
                if event.among:
                    result.rankings[event.among] = event.ranking
                else:
                    result.ranking = event.ranking
                for name, rank in event.ranks.items():
                    self.cases[name].apply(events.Changed(case=name, changes={"rank": rank}))
            case events.Adapted():
                result.adaptation = event.adaptation
            case events.Finished():
                result.finished = event.at or None
            case _:
                self.cases[event.case].apply(event)

    def _add_round(self, event: events.RoundFinished) -> None:
        if (comparison := self.result.comparison) is None:
            raise ValueError("the run is no comparison")
        comparison.rounds += 1
        comparison.elapsed_s, comparison.loaded_together = event.elapsed_s, event.loaded_together
        for pair in comparison.sessions:
            if pair.b in event.ratios:
                pair.round_ratios.append(event.ratios[pair.b])

    @property
    def resumable(self) -> bool:
        return any(case.result.soak and case.result.soak.unfinished for case in self.cases.values())

    def snapshot(self) -> Result:
        """Give what `Started` needs to carry on with the last case."""
        *earlier, last = self.cases.values()
        cases = [*(case.judged() for case in earlier), last.figures()]
        return replace(self.result, finished=None, cases=cases)

    def view(self, *, running: bool = False) -> Result:
        """Give the result as it reads if nothing follows."""
        result = copy.deepcopy(self.result)
        result.cases = [case.judged() for case in self.cases.values()]
        if result.finished is None:
            code, what = ("in_progress", "is still going") if running else ("unfinished", "did not finish")
            message = f"this run {what}; these are its figures so far"
            hint = RESUME_HINT if self.resumable and not running else ""
            result._note([Finding(code=code, severity="warning", message=message, hint=hint)])
        conclude_run(result)
        return result
