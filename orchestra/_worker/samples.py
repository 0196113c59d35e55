"""Answering a user's samples, for their accuracy. Nothing here is timed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from orchestra._protocol import tensors
from orchestra._protocol.accuracy import RunSamples
from orchestra._protocol.command import answers

if TYPE_CHECKING:
    from orchestra._worker.session.live import LiveSession


class Samples:
    def __init__(self, sessions: Mapping[str, LiveSession]) -> None:
        self._sessions = sessions

    @answers(RunSamples)
    def run_samples(self, command: RunSamples) -> None:
        from orchestra._runtime.values import run_unbound
        from orchestra._worker.session.live import failing_as

        live = self._sessions[command.session]
        with failing_as("load_failed", "the model could not be loaded again"):
            session = live.unbound_session()
        run_options = live.runner.run_options if live.runner.has_run_entries else None
        for sample in command.samples:
            live.phase("answering samples", limit="request")
            inputs = tensors.load(sample.path)
            with failing_as("request_failed", f"the request for {sample.name} failed"):
                outputs = run_unbound(session, inputs, run_options)
            tensors.save(sample.answer, outputs)
