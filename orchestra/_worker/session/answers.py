"""Collecting what the lanes' own buffers hold, for the preparer to compare."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from orchestra._protocol import tensors
from orchestra._protocol.answers import Answer, Feed, first_samples
from orchestra._protocol.tensors import Value
from orchestra._runtime.values import error_text
from orchestra._worker.load.lanes import Lane
from orchestra._worker.request.slots import BoundSlot, Slot
from orchestra._worker.session.live import LiveSession

_Read = tuple[dict[str, Value], set[str]]
"""A slot's outputs, and the names of the inputs that have changed."""


def collect(session: LiveSession, folder: Path, *, fresh: bool) -> list[Answer]:
    """With `fresh`, poison the outputs and send a request. Otherwise take what the last timed one left."""
    answers, feeds = [], session.job.feeds.checked
    for lane_index, lane in enumerate(session.lanes):
        if not fresh and (lane.check_only or lane.had_error):
            continue
        slots = lane.check_only or lane.slots
        tasks = [
            (index, partial(_read, lane, slot, feeds[index], fresh))
            for index, slot in enumerate(slots)
            if fresh or slot not in lane.poisoned
        ]
        if fresh:
            tasks = [*_refilling(feeds, lane, slots), *tasks]
        for feed_index, task in tasks:
            session.phase("checking outputs", limit="request")
            answer = Answer(lane=lane_index, feed=feed_index)
            try:
                outputs, changed = lane.submit(task).result()
            except Exception as error:
                answers.append(replace(answer, error=error_text(error)))
            else:
                path = str(tensors.save_by_content(folder, outputs))
                answers.append(replace(answer, path=path, changed_inputs=tuple(sorted(changed))))
    return answers


def changed_inputs(held: Mapping[str, Value], feed: Feed) -> set[str]:
    """Give the names of the inputs that are no longer as the feed's file has them."""
    return tensors.changed(held, tensors.load(feed.path))


def _refilling(
    feeds: Sequence[Feed], lane: Lane, slots: Sequence[Slot]
) -> Iterator[tuple[int, partial[_Read]]]:
    """Put other samples in a slot's buffers, as an application would. Timed requests never change them.

    That is done for each feed that has no slot of its own, or else for one.
    """
    shapes = len(first_samples(tuple(feeds)))

    def refilled(slot: BoundSlot, index: int) -> _Read:
        own = feeds[index % shapes]
        changed_before = changed_inputs(slot.inputs(), own)
        slot.refill(tensors.load(feeds[index].path))
        try:
            outputs, changed = _read(lane, slot, feeds[index], fresh=True)
        finally:
            slot.refill(tensors.load(own.path))
        return outputs, changed | changed_before

    for index in range(len(slots), len(feeds)) or range(shapes, len(feeds))[:1]:
        if isinstance(slot := slots[index % shapes], BoundSlot):
            yield index, partial(refilled, slot, index)


def _read(lane: Lane, slot: Slot, feed: Feed, fresh: bool) -> _Read:
    changed = changed_inputs(slot.inputs(), feed)  # The next request might undo a change, as Neg would.
    if fresh:
        lane.poisoned.add(slot)
        slot.poison()
        slot.request()
        lane.poisoned.remove(slot)
        changed |= changed_inputs(slot.inputs(), feed)
    return slot.outputs(), changed
