"""Reading a run that has not finished, or never will: its last checkpoint, and the events since."""

from __future__ import annotations

from pathlib import Path

from orchestra._base.codec import decode
from orchestra._judge.conclusion import conclude
from orchestra._protocol.windows import Tick
from orchestra._result.run import Result
from orchestra._result.soak import RESUME_HINT, Point
from orchestra._result.verdicts import worst
from orchestra._stats.ledger import Ledger
from orchestra._store import reader
from orchestra.plugin import Finding


def read_run(path: Path) -> Result:
    result = reader.read_result(path)
    if path.is_dir():
        if result.finished is None and (restored := restore(path)):
            result = as_unfinished(restored, running=reader.in_use(path))
        result.folder = str(path.absolute())
    return result


def restore(folder: Path) -> Result | None:
    """The run as far as it was written, with its last case not yet judged."""
    if (checkpoint := reader.read_checkpoint(folder)) is None:
        return None
    result, offset = checkpoint
    ledger = Ledger(result.cases[-1])
    for event in reader.read_events(folder, offset):
        if event.get("case") != ledger.case.id:
            continue
        if event["event"] == "start_over":
            ledger.start_over(event["session"], event["rate_per_s"])
        if event.get("tick"):
            ledger.add_tick(decode(Tick, event["tick"]))
        if event.get("point"):
            (ledger.add_cycle if event["event"] == "cycle" else ledger.add_point)(
                decode(Point, event["point"])
            )
    ledger.fill()
    return result


def as_unfinished(result: Result, *, running: bool) -> Result:
    case = result.cases[-1]
    conclude(case)
    case._note([], "interrupted")
    code, what = ("in_progress", "is still going") if running else ("unfinished", "did not finish")
    hint = RESUME_HINT if case.soak and case.soak.unfinished and not running else ""
    finding = Finding(
        code=code, severity="warning", message=f"this run {what}; these are its figures so far", hint=hint
    )
    result._note([finding], worst(case.verdict for case in result.cases))
    return result
