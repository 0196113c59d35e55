"""A slot whose request is a whole generation or stream."""

from __future__ import annotations

import itertools
from array import array
from collections.abc import Mapping
from time import perf_counter

from orchestra._protocol.programs import SCORES, TOKENS
from orchestra._protocol.tensors import Value
from orchestra._result.steps import part_name, spans, stage_name
from orchestra._runtime.fastpath import RuntimeCall
from orchestra._runtime.programs import Stepper, StepTensors, stack
from orchestra._worker.load.lanes import Lane


class ProgramSlot:
    """The slots of a lane share its stepper, and so one cache."""

    def __init__(self, lane: Lane, stepper: Stepper, label: str, feed: Mapping[str, Value]) -> None:
        self._lane, self._stepper, self._feed = lane, stepper, feed
        program = stepper.program
        self._generates = program.kind == "generate"
        # Logits are large, and the token and its score are what a caller would keep of them.
        self._kept = (TOKENS, SCORES) if self._generates else program.answers
        groups = [range(1), *spans(1, program.steps)] if self._generates else spans(0, program.steps)
        self._records = [
            (slice(span.start, span.stop), lane.parts.setdefault(part_name(label, span.start), array("d")))
            for span in groups
        ]
        parts = {call.part for call in program.calls}
        self._stages = {
            (part, later): lane.parts.setdefault(stage_name(part, later=later), array("d"))
            for part in parts
            for later in (False, True)
            if len(parts) > 1
        }
        self._answers: list[StepTensors] = []
        self.request: RuntimeCall = self._request

    def _request(self) -> None:
        """Each step's time runs from the answer before it. A first token's includes any wait for a lane."""
        clock, kept, answers = perf_counter, self._kept, []
        due = self._lane.due if self._generates else None
        times = [clock() if due is None else due]
        for step in self._stepper.steps(self._feed):
            times.append(clock())
            answers.append({name: step[name] for name in kept})
        self._answers = answers
        elapsed_s = [ended - started for started, ended in itertools.pairwise(times)]
        for span, record in self._records:
            record.extend(elapsed_s[span])
        for key, record in self._stages.items():
            if key in self._stepper.seconds:
                record.append(self._stepper.seconds[key])

    def poison(self) -> None:
        """A step that wrote nothing would give the answer of the one before, which is wrong as it is."""

    def inputs(self) -> Mapping[str, Value]:
        return self._feed

    def outputs(self) -> dict[str, Value]:
        return dict(stack(iter(self._answers), len(self._answers)))
