"""Collecting what the lanes' own buffers hold, for the preparer to compare."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from orchestra._protocol import tensors
from orchestra._protocol.answers import Answer, Feed, first_samples
from orchestra._runtime.values import error_text
from orchestra._worker.load.lanes import Lane
from orchestra._worker.request.slots import BoundSlot, Slot
from orchestra._worker.session.live import LiveSession


def collect(session: LiveSession, folder: Path, *, fresh: bool) -> list[Answer]:
    """With `fresh`, poison the outputs and send a request. Otherwise take what the last timed one left."""
    answers = []
    for lane_index, lane in enumerate(session.lanes):
        if not fresh and (lane.check_only or lane.had_error):
            continue
        slots = lane.check_only or lane.slots
        tasks = list(_refilling(session.job.feeds.checked, lane, slots)) if fresh else []
        tasks += [
            (index, partial(_outputs, lane, slot, fresh))
            for index, slot in enumerate(slots)
            if fresh or slot not in lane.poisoned
        ]
        for feed_index, task in tasks:
            session.phase("checking outputs", limit="request")
            answer = partial(Answer, lane=lane_index, feed=feed_index)
            try:
                outputs = lane.submit(task).result()
            except Exception as error:
                answers.append(answer(error=error_text(error)))
            else:
                answers.append(answer(path=str(tensors.save_by_content(folder, outputs))))
    return answers


def _refilling(
    feeds: Sequence[Feed], lane: Lane, slots: Sequence[Slot]
) -> Iterator[tuple[int, Callable[[], dict[str, tensors.Value]]]]:
    """Put other samples in a slot's buffers, as an application would. Timed requests never change them.

    That is done for each feed that has no slot of its own, or else for one.
    """
    shapes = len(first_samples(tuple(feeds)))

    def refilled(slot: BoundSlot, index: int) -> dict[str, tensors.Value]:
        slot.refill(tensors.load(feeds[index].path))
        try:
            return _outputs(lane, slot, fresh=True)
        finally:
            slot.refill(tensors.load(feeds[index % shapes].path))

    for index in range(len(slots), len(feeds)) or range(shapes, len(feeds))[:1]:
        if isinstance(slot := slots[index % shapes], BoundSlot):
            yield index, partial(refilled, slot, index)


def _outputs(lane: Lane, slot: Slot, fresh: bool) -> dict[str, tensors.Value]:
    if fresh:
        lane.poisoned.add(slot)
        slot.poison()
        slot.request()
        lane.poisoned.remove(slot)
    return slot.outputs()
