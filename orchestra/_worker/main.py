"""The commands that a worker answers. The runtime is imported only once the providers are open."""

from __future__ import annotations

import contextlib
import gc
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from orchestra._protocol import worker as asked
from orchestra._protocol.answers import Answer, Watched
from orchestra._protocol.channel import Channel
from orchestra._protocol.command import answers
from orchestra._protocol.placement import LOG_MARK, Assignment
from orchestra._protocol.recipe import Recipe
from orchestra._protocol.sessions import Bound, FirstSent, Loaded, Opened
from orchestra._protocol.windows import Window, WorkerUsage
from orchestra._system import system
from orchestra._worker import BARE_BYTES
from orchestra._worker.host.environment import open_providers
from orchestra._worker.host.heap import heap_bytes, rough_heap_bytes
from orchestra._worker.load.pacing import Halt
from orchestra.plugin import Explanation

if TYPE_CHECKING:
    from orchestra._worker.session.live import LiveSession
    from orchestra._worker.watch.watcher import Watcher

AHEAD = ("orchestra._protocol.tensors", "concurrent.futures.thread")
"""For a worker that starts early. Nothing here may import the runtime, whose environment plugins set."""

_CODE_BYTES = system.resident_bytes() - BARE_BYTES  # numpy and the runtime are yet to be imported.


class Worker:
    def __init__(self, channel: Channel, sessions: dict[str, LiveSession]) -> None:
        self._channel = channel
        self._providers = contextlib.ExitStack()
        self._sessions = sessions
        self._watchers: dict[str, Watcher] = {}
        self._halt: Halt | None = None
        self._inherited = dict(os.environ)
        channel.on_stop = self._stop

    @answers(asked.Open)
    def open(self, command: asked.Open) -> list[Opened]:
        self._channel.phase("opening the provider")
        return open_providers(self._providers, command.requests)

    @answers(asked.ListVendors)
    def provider_vendors(self, command: asked.ListVendors) -> list[str]:
        import onnxruntime as ort

        return [device.ep_vendor for device in ort.get_ep_devices()]

    @answers(asked.Load)
    def load(self, command: asked.Load) -> Loaded:
        from orchestra._worker.session.live import LiveSession

        if command.job.program:
            from orchestra._worker.session.stepped import SteppedSession

            self._sessions[command.job.name] = SteppedSession(command.job, self._channel, self._sessions)
        else:
            self._sessions[command.job.name] = LiveSession(command.job, self._channel)
        return self._sessions[command.job.name].load()

    @answers(asked.MarkLog)
    def mark_log(self, command: asked.MarkLog) -> None:
        os.write(2, f"\n{LOG_MARK}\n".encode())

    @answers(asked.ReadTrace)
    def read_trace(self, command: asked.ReadTrace) -> Assignment:
        return self._sessions[command.session].read_trace()

    @answers(asked.Explain)
    def explain(self, command: asked.Explain) -> Explanation:
        return self._sessions[command.session].explain(command.log)

    @answers(asked.Compile)
    def compile(self, command: asked.Compile) -> float:
        from orchestra._worker.session.compiler import compile_model

        return compile_model(command.job, command.path, command.embed, self._channel)

    @answers(asked.SendFirst)
    def send_first(self, command: asked.SendFirst) -> FirstSent:
        sent = [self._sessions[command.session].send_first(feed) for feed in command.feeds]
        return FirstSent(
            input_bytes=max(each.input_bytes for each in sent),
            output_bytes=max(each.output_bytes for each in sent),
            heap_bytes=rough_heap_bytes() if command.reads_heap else None,
        )

    @answers(asked.Bind)
    def bind(self, command: asked.Bind) -> Bound:
        return self._sessions[command.session].bind()

    @answers(asked.Collect)
    def collect(self, command: asked.Collect) -> list[Answer]:
        from orchestra._worker.session.answers import collect

        return collect(self._sessions[command.session], Path(command.folder), fresh=command.fresh)

    @answers(asked.CollectWatched)
    def collect_watched(self, command: asked.CollectWatched) -> list[Watched]:
        watcher = self._watchers.get(command.session)
        return watcher.collect(Path(command.folder)) if watcher else []

    @answers(asked.Record)
    def record(self, command: asked.Record) -> None:
        from orchestra._protocol import tensors

        tensors.save(command.path, self._sessions[command.session].run_once(command.feed))

    @answers(asked.PrepareToDrive)
    def prepare_to_drive(self, command: asked.PrepareToDrive) -> None:
        for name in command.sessions:
            self._watcher(name, command.window)

    @answers(asked.Drive)
    def drive(self, command: asked.Drive) -> None:
        from orchestra._worker.load.window import drive

        watchers = [watcher for name in command.sessions if (watcher := self._watcher(name, command.window))]
        self._halt = Halt()
        self._channel.phase(command.window.name, ", ".join(command.sessions), "request")
        lanes = {name: self._sessions[name].lanes for name in command.sessions}
        try:
            with contextlib.ExitStack() as stack:
                for watcher in watchers:
                    stack.enter_context(watcher.watching(command.window.purpose))
                drive(lanes, command.window, self._halt, self._channel.item)
        finally:
            self._halt = None  # Only a lane in a window knows that a request was cut short on purpose.

    def _watcher(self, name: str, window: Window) -> Watcher | None:
        from orchestra._worker.watch.watcher import Watcher

        session, first = self._sessions[name], self._sessions[name].lanes[0]
        if name not in window.watched:
            return None
        if name not in self._watchers and not (first.poisoned or first.had_error):  # Or it holds no answer.
            self._watchers[name] = Watcher(session, window.watched[name])
        return self._watchers.get(name)

    @answers(asked.MeasureLoopCost)
    def loop_cost(self, command: asked.MeasureLoopCost) -> float:
        from orchestra._worker.load.lanes import loop_cost_s

        return loop_cost_s()

    @answers(asked.Profile)
    def profile(self, command: asked.Profile) -> tuple[str, int]:
        from orchestra._worker.session.profiler import profile

        return profile(self._sessions[command.session])

    @answers(asked.ReadRecipe)
    def recipe(self, command: asked.ReadRecipe) -> Recipe:
        from orchestra._worker.session.recipe import recipe

        added = {key: value for key, value in os.environ.items() if self._inherited.get(key) != value}
        return recipe(command.job, added)

    @answers(asked.ReadCodeSize)
    def code_size(self, command: asked.ReadCodeSize) -> int:
        return max(0, _CODE_BYTES)

    @answers(asked.ReadUsage)
    def usage(self, command: asked.ReadUsage) -> WorkerUsage:
        gc.collect()  # Garbage that awaits collection would look like growth.
        lanes = [lane for session in self._sessions.values() for lane in session.lanes]
        return WorkerUsage(heap_bytes=heap_bytes(lanes), device_bytes=self._device_bytes())

    def _device_bytes(self) -> dict[str, int]:
        return {
            session.job.plan.settings.device: read()
            for session in self._sessions.values()
            if (read := session.resources.memory_used_bytes)
        }

    @answers(asked.Unload)
    def unload(self, command: asked.Unload) -> None:
        self._watchers.clear()
        while self._sessions:
            self._sessions.popitem()[1].close()

    @answers(asked.Close)
    def close(self, command: asked.Close) -> None:
        self.unload(asked.Unload())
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


def services(channel: Channel) -> Iterator[object]:
    """Each after the first is imported only once a command is not found in those before it."""
    sessions: dict[str, LiveSession] = {}
    yield Worker(channel, sessions)

    from orchestra._worker.tracing import Tracing

    yield Tracing(sessions)

    from orchestra._worker.samples import Samples

    yield Samples(sessions)

    from orchestra._worker.conformance import OperatorTests

    yield OperatorTests(channel)


def main() -> None:
    system.keep_time()
    channel = Channel()
    channel.serve(services(channel))
