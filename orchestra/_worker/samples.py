"""Answering a user's samples, for their accuracy. Nothing here is timed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from orchestra._protocol import tensors
from orchestra._protocol.accuracy import RunSamples
from orchestra._protocol.command import answers

if TYPE_CHECKING:
    from orchestra._worker.session.live import LiveSession
    from orchestra._worker.session.stepped import SteppedSession


class Samples:
    def __init__(self, sessions: Mapping[str, LiveSession]) -> None:
        self._sessions = sessions

    @answers(RunSamples)
    def run_samples(self, command: RunSamples) -> None:
        from orchestra._runtime.values import run_unbound
        from orchestra._worker.session.live import failing_as

        live = self._sessions[command.session]
        run: Callable[[Mapping[str, Any]], Mapping[str, Any]]
        if until := command.transcription:
            run = partial(cast("SteppedSession", live).transcribe, until=until)
        else:
            run_options = live.runner.run_options if live.runner.has_run_entries else None
            with failing_as("load_failed", "the model could not be loaded again"):
                run = partial(run_unbound, live.unbound_session(), run_options=run_options)
        for sample in command.samples:
            live.phase("measuring accuracy", limit="request")
            inputs = tensors.load(sample.path)
            with failing_as("request_failed", f"the request for {sample.name} failed"):
                outputs = run(inputs)
            tensors.save(sample.answer, {name: outputs[name] for name in command.outputs})
