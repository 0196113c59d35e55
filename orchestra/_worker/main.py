"""The commands that a worker answers. The runtime is imported only once the providers are open."""

from __future__ import annotations

import contextlib
import gc
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING

from orchestra._protocol.answers import Answer, Feed
from orchestra._protocol.channel import Channel
from orchestra._protocol.recipe import Recipe
from orchestra._protocol.sessions import Bound, Loaded, Opened, OpenRequest, SessionJob
from orchestra._protocol.windows import Window, WorkerUsage
from orchestra._worker.host.environment import open_providers
from orchestra._worker.host.heap import heap_bytes
from orchestra._worker.load.pacing import Halt

if TYPE_CHECKING:
    from orchestra._worker.session.live import LiveSession


class Worker:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._providers = contextlib.ExitStack()
        self._sessions: dict[str, LiveSession] = {}
        self._halt: Halt | None = None
        self._inherited = dict(os.environ)
        channel.on_stop = self._stop

    def open(self, requests: tuple[OpenRequest, ...]) -> list[Opened]:
        self._channel.phase("opening the provider")
        return open_providers(self._providers, requests)

    def provider_vendors(self) -> list[str]:
        """Who makes the provider of each listed device."""
        import onnxruntime as ort

        return [device.ep_vendor for device in ort.get_ep_devices()]

    def load(self, job: SessionJob) -> Loaded:
        from orchestra._worker.session.live import LiveSession

        self._sessions[job.name] = LiveSession(job, self._channel)
        return self._sessions[job.name].load()

    def compile(self, job: SessionJob, path: str, embed: bool) -> float:
        from orchestra._worker.session.compiler import compile_model

        return compile_model(job, path, embed, self._channel)

    def bind(self, session: str) -> Bound:
        return self._sessions[session].bind()

    def answers(self, session: str, folder: str, fresh: bool) -> list[Answer]:
        from orchestra._worker.session.answers import collect

        return collect(self._sessions[session], Path(folder), fresh=fresh)

    def record(self, session: str, feed: Feed, path: str) -> None:
        """Write a session's outputs for another's inputs, to be that one's reference."""
        from orchestra._protocol import tensors

        tensors.save(path, self._sessions[session].run_once(feed))

    def drive(self, window: Window, sessions: tuple[str, ...]) -> None:
        from orchestra._worker.load.window import drive

        self._halt = Halt()
        self._channel.phase(window.name, ", ".join(sessions), "request")
        lanes = {name: self._sessions[name].lanes for name in sessions}
        try:
            drive(lanes, window, self._halt, lambda tick: self._channel.send("tick", tick=tick))
        finally:
            self._halt = None  # Only a lane in a window knows that a request was cut short on purpose.

    def run_cases(self, template: SessionJob, jobs: tuple[str, ...]) -> None:
        from orchestra._worker.conformance import run_cases

        run_cases(template, jobs, self._channel)

    def loop_cost(self) -> float:
        from orchestra._worker.load.lanes import loop_cost_s

        return loop_cost_s()

    def profile(self, session: str) -> tuple[str, int]:
        from orchestra._worker.session.profiler import profile

        return profile(self._sessions[session])

    def recipe(self, session: str) -> Recipe:
        from orchestra._worker.session.recipe import recipe

        added = {key: value for key, value in os.environ.items() if self._inherited.get(key) != value}
        return recipe(self._sessions[session].job, added)

    def usage(self) -> WorkerUsage:
        gc.collect()  # Garbage that awaits collection would look like growth.
        return WorkerUsage(heap_bytes=heap_bytes(), device_bytes=self._device_bytes())

    def _device_bytes(self) -> dict[str, int]:
        return {
            session.job.plan.settings.device: read()
            for session in self._sessions.values()
            if (read := session.resources.memory_used_bytes)
        }

    def unload(self) -> None:
        while self._sessions:
            self._sessions.popitem()[1].close()

    def close(self) -> None:
        self.unload()
        self._channel.phase("closing the provider")
        self._providers.close()

    def _stop(self, abort: bool) -> None:
        """End the window. With `abort`, also cut short the requests that the runtime lets us."""
        if (halt := self._halt) is None:
            return
        halt.aborted |= abort
        halt.stop(time.perf_counter())
        if abort:
            for session in list(self._sessions.values()):
                if session.lanes:
                    session.runner.run_options.terminate = True


def main() -> None:
    channel = Channel()
    channel.serve(Worker(channel))
