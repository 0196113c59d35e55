"""Looking for the causes of a failure. A case that passes imports nothing for it."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Sequence

from orchestra._base.findings import FindingsError
from orchestra._engine.case import Case
from orchestra._judge.accuracy import may_miss_accuracy
from orchestra.plugin import Finding


@contextlib.asynccontextmanager
async def explaining(case: Case) -> AsyncIterator[None]:
    try:
        yield
    except FindingsError as error:
        if error.verdict in ("fail", "crashed"):
            await _explain(case, error.findings)
        raise
    if case.run.judged(case.id).verdict == "fail" or any(
        map(may_miss_accuracy, case.result.sessions.values())
    ):
        await _explain(case, ())


async def _explain(case: Case, stopped_by: Sequence[Finding]) -> None:
    from orchestra._scenarios.causes import explain

    await explain(case, stopped_by)
