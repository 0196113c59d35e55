"""Reading a stored run, and replaying the journal of one that has no final result."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from orchestra._base.catalogue import verdict_of, with_effects
from orchestra._base.codec import decode
from orchestra._protocol import events
from orchestra._result.run import Result
from orchestra._store import reader
from orchestra._store.folder import EVENTS, RESULT
from orchestra._store.state import RunState
from orchestra.plugin import Finding


def read_run(path: Path) -> Result:
    if not path.is_dir():
        return reader.read_result(path)
    result = reader.read_saved(path)
    if result is None or result.finished is None:
        result = _rebuilt(path, result)
    result.folder = str(path.absolute())
    return result


def _rebuilt(folder: Path, saved: Result | None) -> Result:
    if state := restore(folder):
        with reader.reading(folder / EVENTS):
            result = reader.validated(state.view(running=reader.in_use(folder)), folder / EVENTS)
        if saved and saved.verdict in ("refused", "crashed") and not saved.cases:
            result._add(saved.findings, saved.verdict)  # The journal had no room to say why the run ended.
        return result
    saved = saved or reader.read_result(folder / RESULT)  # With nothing to mend it from, this refuses.
    message = f"{EVENTS} cannot be replayed, since its start is missing and there is no checkpoint"
    saved._note([_damage(message, f"These figures are from {RESULT}, and leave out whatever came later.")])
    return saved


def restore(folder: Path) -> RunState | None:
    """Replay the journal, from the checkpoint if there is one. Give None if it has no start."""
    start, offset = reader.read_checkpoint(folder) or (None, 0)
    file = folder / EVENTS
    state = RunState(start) if start else None
    if not file.exists():
        if state:
            state.apply(_lost(f"{EVENTS} is missing"))
        return state
    damaged_at: list[int] = []
    with reader.reading(file), file.open("rb") as lines:
        lines.seek(offset)
        for line in lines:
            try:
                event = _event(json.loads(line), state)
                if isinstance(event, events.Started) and event.result:
                    reader.check_format(event.result.format, file)
                    state, damaged_at = RunState(event.result), []
                elif event and state:
                    state.apply(event)
            except reader.MALFORMED:
                if line.endswith(b"\n"):  # A last line without one was torn as the run died.
                    damaged_at.append(offset)
            offset += len(line)
    if state and damaged_at:
        count, first = len(damaged_at), damaged_at[0]
        state.apply(_lost(f"{count:,} of the lines of {EVENTS} cannot be read, the first at byte {first:,}"))
    return state


def _event(record: dict[str, Any], state: RunState | None) -> events.Event | None:
    """Give None for a kind of event that this version does not know."""
    if record["event"] == "output_wrong" and state:  # Release 1's, which names no case.
        changes = {"verify": {"verdict": "fail", "reason": record["reason"]}}
        return events.Changed(case=next(reversed(state.cases)), session=record["session"], changes=changes)
    kind = events.BY_NAME.get(record["event"])
    return decode(kind, record) if kind else None


def _lost(message: str) -> events.Noted:
    finding = _damage(message, "What was recorded there is in no figure, and may have been a fault.")
    return events.Noted(findings=with_effects([finding]), verdict=verdict_of([finding]))


def _damage(message: str, hint: str) -> Finding:
    return Finding(code="journal_damaged", severity="warning", message=message, hint=hint)
