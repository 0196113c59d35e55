"""Collecting what the lanes' own buffers hold, for the preparer to compare."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from orchestra._protocol import tensors
from orchestra._protocol.answers import Answer
from orchestra._runtime.values import error_text
from orchestra._worker.load.lanes import Lane
from orchestra._worker.request.slots import Slot
from orchestra._worker.session.live import LiveSession


def collect(session: LiveSession, folder: Path, *, fresh: bool) -> list[Answer]:
    """With `fresh`, poison the outputs and send a request. Otherwise take what the last timed one left."""
    answers = []
    for lane_index, lane in enumerate(session.lanes):
        if not fresh and (lane.check_only or lane.had_error):
            continue
        for feed_index, slot in enumerate(lane.check_only or lane.slots):
            if not fresh and slot in lane.poisoned:
                continue
            session.phase("checking outputs", limit="request")
            answer = partial(Answer, lane=lane_index, feed=feed_index)
            try:
                outputs = lane.submit(partial(_outputs, lane, slot, fresh)).result()
            except Exception as error:
                answers.append(answer(error=error_text(error)))
            else:
                answers.append(answer(path=str(tensors.save_by_content(folder, outputs))))
    return answers


def _outputs(lane: Lane, slot: Slot, fresh: bool) -> dict[str, tensors.Value]:
    if fresh:
        lane.poisoned.add(slot)
        slot.poison()
        slot.request()
        lane.poisoned.remove(slot)
    return slot.outputs()
