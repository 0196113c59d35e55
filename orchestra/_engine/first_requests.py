"""A session's first requests, sent one shape at a time to see what memory each new shape keeps."""

from __future__ import annotations

from pathlib import Path
from statistics import median_low

from orchestra._base.units import format_size
from orchestra._engine import monitor, placement
from orchestra._engine.case import Case
from orchestra._engine.guesses import unless_guessed
from orchestra._engine.session import Session
from orchestra._protocol.answers import Feed
from orchestra._protocol.worker import SendFirst
from orchestra.plugin import Finding

_FILLING = 2  # The first shape and the largest, which fill the pools that the others use again.
_LEAST_LATER_SHAPES = 4
_NOTABLE_BYTES = 128 << 10  # The runtime's own plan for a shape takes less.


async def send(case: Case, session: Session) -> None:
    """Send each set of inputs as an application would, with no other set in memory."""
    shapes, worker = _in_order(session.job.feeds.timed), session.worker
    # Where the system counts private memory, that serves, and reading the heap may be slow.
    reads_heap = len(shapes) > 1 and monitor.private_bytes([worker]) is None
    held: tuple[int, int] | None = None
    async with unless_guessed(case.run, session), placement.listening(case, session, worker) as log:
        for place, feeds in enumerate(shapes):
            if place < _FILLING and len(feeds) == 1:  # The runtime allocates anew for a shape's second run.
                feeds.append(feeds[0])
            sent = await worker.call(SendFirst(session.name, tuple(feeds), reads_heap))
            session.input_bytes = max(session.input_bytes, sent.input_bytes)
            session.output_bytes = max(session.output_bytes, sent.output_bytes)
            before, held = held, (sent.heap_bytes or 0, monitor.pages_bytes([worker]))
            if before:
                kept = max(0, held[0] - before[0], held[1] - before[1])
                session.kept_bytes.setdefault(feeds[0].label, kept)
    if session.traced:
        session.load_log += log
    if not session.result.by_shape:
        case.note(session, _growth(list(session.kept_bytes.values())[_FILLING - 1 :]))


def _in_order(feeds: tuple[Feed, ...]) -> list[list[Feed]]:
    """Group by shape: the first, then the others from the largest down."""
    shapes: dict[str, list[Feed]] = {}
    for feed in feeds:
        shapes.setdefault(feed.label, []).append(feed)
    first, *others = shapes.values()
    return [first, *sorted(others, key=lambda each: Path(each[0].path).stat().st_size, reverse=True)]


def _growth(kept_bytes: list[int]) -> list[Finding]:
    if len(kept_bytes) < _LEAST_LATER_SHAPES or median_low(kept_bytes) < _NOTABLE_BYTES:
        return []
    message = (
        f"each new shape keeps about {format_size(median_low(kept_bytes))} of memory: "
        f"{format_size(sum(kept_bytes))} for {len(kept_bytes):,} shapes"
    )
    hint = "A service that takes any size may keep growing. Pad its inputs to a few sizes."
    return [Finding(code="shape_memory", severity="warning", key="dims", message=message, hint=hint)]
