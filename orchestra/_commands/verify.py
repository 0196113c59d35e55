"""`verify`: checking a config's outputs, with nothing timed."""

from __future__ import annotations

from pathlib import Path

from orchestra._base.findings import RefusedError
from orchestra._commands.matrix.cases import Variant, each_case
from orchestra._commands.request import Request
from orchestra._commands.unused import timing_keys
from orchestra._engine import loading, windows
from orchestra._engine.case import Case
from orchestra._engine.run import Run
from orchestra._result.run import Result
from orchestra._scenarios import locate as locating
from orchestra.plugin import Finding


async def verify(request: Request, *, out: Path | None = None, locate: bool = False) -> Result:
    async def body(run: Run) -> None:
        async def one(variant: Variant) -> None:
            async with Case(run, variant.config, variant.id, matrix_values=variant.values) as case:
                await case.choose(timed=False)
                _name_the_unchecked(case)
                await loading.make_inputs(case)
                run.open_folder()
                await loading.prepare(case)
                await windows.check_under_load(case, "with every lane busy")
                if locate:
                    await locating.locate(case)
                await case.close()

        request.store(run, out)
        await each_case(run, request.config, one)

    return await request.begin("verify", timing_keys(request.config, "verify")).conduct(body)


def _name_the_unchecked(case: Case) -> None:
    """Warn of each session that is not checked, and refuse a case in which none is."""
    unchecked = [session for session in case.sessions if session.config.verify is False]
    if len(unchecked) == len(case.sessions):
        message, hint = "is false, so there is nothing to verify", "Remove it, or add --set verify=true."
        raise RefusedError(
            *(
                Finding(code="nothing_to_verify", key=f"{s.key}.verify", message=message, hint=hint)
                for s in unchecked
            )
        )
    for session in unchecked:
        message = "is false, so this session's outputs were not checked"
        case.note(session, [Finding(code="not_verified", severity="warning", key="verify", message=message)])
