"""The memory that an application would need, told apart from what Orchestra keeps in the same process.

A worker first uses its sessions as an application would, and its high-water mark is read. Only then does it
make buffers for every lane and sample, and copies to check. Later growth under load is the model's again.
"""

from __future__ import annotations

from collections.abc import Sequence

from orchestra._engine import monitor
from orchestra._engine.session import Session
from orchestra._link.child import Child

_INPUT_COPIES = 2  # That a check makes, and that the allocator may keep once they are freed.
_OUTPUT_COPIES = 4  # That a lane makes of an answer which it cannot check in place.


class Footprint:
    """That of one worker process. Make it after its sessions' first requests, and before they are bound."""

    def __init__(self, worker: Child, sessions: Sequence[Session], code_bytes: int) -> None:
        self.pid = worker.pid
        self._worker = worker
        self._sessions = sessions
        first_peak = monitor.peak_rss_bytes(worker.pid) - code_bytes
        # The worker has let go of its inputs, and has sent from one lane only.
        inputs = sum(each.input_bytes for each in sessions)
        lanes = sum((s.config.concurrency - 1) * (s.input_bytes + s.output_bytes) for s in sessions)
        self._in_use_bytes = min(first_peak, monitor.rss_bytes([worker]) - code_bytes + inputs) + lanes
        self.peak_bytes = max(first_peak, self._in_use_bytes)
        self._own_bytes: int | None = None
        self._mark_bytes = 0

    @property
    def has_had_load(self) -> bool:
        return self._own_bytes is not None

    def start_window(self) -> None:
        """Whatever the worker has gained by its first window is ours."""
        if self._own_bytes is None:
            gained = monitor.rss_bytes([self._worker]) - self._in_use_bytes
            self._own_bytes = max(0, gained) + sum(map(_copied_bytes, self._sessions))
        self._mark_bytes = monitor.peak_rss_bytes(self.pid)

    def sample(self) -> None:
        """Read the worker under load. A high-water mark from before the window may be that of a check."""
        mark = monitor.peak_rss_bytes(self.pid)
        held = mark if mark > self._mark_bytes else monitor.rss_bytes([self._worker])
        self.peak_bytes = max(self.peak_bytes, held - (self._own_bytes or 0))


def _copied_bytes(session: Session) -> int:
    """Give the room that checks of answers may take, from time to time."""
    if session.config.verify is False:
        return 0
    outputs = [tensor for tensor in session.result.tensors.values() if tensor.role == "output"]
    in_place = all(tensor.preallocated and tensor.memory != "device" for tensor in outputs)
    copies = 1 if in_place else _OUTPUT_COPIES * session.config.concurrency
    return _INPUT_COPIES * session.input_bytes + copies * session.output_bytes
