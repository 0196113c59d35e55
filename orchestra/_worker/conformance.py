"""Running test cases on the CPU provider, one after another, in a worker that stays open."""

from __future__ import annotations

import copy
import functools
import gc
import json
from dataclasses import replace

from orchestra._base.codec import decode
from orchestra._base.findings import CrashedError, FindingsError, errors
from orchestra._protocol import tensors
from orchestra._protocol.answers import Answer, Feed, input_changed
from orchestra._protocol.channel import Channel
from orchestra._protocol.command import answers
from orchestra._protocol.optests import CaseJob, FreezeHeap, Ran, RunTests
from orchestra._protocol.sessions import SessionJob
from orchestra._protocol.tensors import Value
from orchestra._worker.load.lanes import Lane
from orchestra._worker.request.slots import Slot
from orchestra._worker.session.live import LiveSession, failing_as


class OperatorTests:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    @answers(FreezeHeap)
    def freeze_heap(self, command: FreezeHeap) -> None:
        gc.collect()
        gc.freeze()

    @answers(RunTests)
    def run_tests(self, command: RunTests) -> None:
        """A case is reported once its session is gone, so that a crash in teardown is its own."""
        template = command.template
        for text in command.jobs:
            job = decode(CaseJob, json.loads(text))
            plan = replace(template.plan, model=job.model, translation=job.translation)
            session = _CaseSession(replace(template, plan=plan, feeds=job.feeds), self._channel)
            ran = session.run()
            session.close()
            self._channel.item(ran)


class _CaseSession(LiveSession):
    """Binds as any session does, but starts no lane's thread and announces only two phases."""

    def __init__(self, job: SessionJob, channel: Channel) -> None:
        super().__init__(job, channel)
        self._channel = channel
        self._read = functools.lru_cache(maxsize=1)(tensors.load)
        self.phase = lambda *_, **__: None  # type: ignore[assignment]

    def run(self) -> Ran:
        loaded = None
        try:
            self._channel.phase("loading the model")
            loaded = self.load()
            if errors(loaded.findings):
                return Ran(loaded=loaded)
            self._channel.phase("running the test case", limit="request")
            bound = self.bind()
            given = tuple(self._answer(index, slot) for index, slot in enumerate(self.lanes[0].slots))
        except CrashedError:
            raise
        except FindingsError as error:
            return Ran(loaded=loaded, findings=error.findings)
        return Ran(loaded=loaded, tensors=bound.tensors[0], answers=given, findings=bound.findings)

    def _values_of(self, feed: Feed) -> dict[str, Value]:
        return copy.deepcopy(self._read(feed.path))  # A request may write to its inputs.

    def _first_use(self, lane: Lane, slot: Slot) -> Slot:
        with failing_as("request_failed", "a request with bound buffers failed"):
            slot.poison()
            slot.request()
        return slot

    def _answer(self, index: int, slot: Slot) -> Answer:
        feed = self.job.feeds.timed[index]
        with failing_as("request_failed", "the outputs could not be read"):
            outputs, changed = slot.outputs(), tensors.changed(slot.inputs(), self._read(feed.path))
        if changed:
            raise FindingsError(*input_changed(sorted(changed)))
        tensors.save(path := f"{feed.path}.answer", outputs)
        return Answer(lane=0, feed=index, path=path)
