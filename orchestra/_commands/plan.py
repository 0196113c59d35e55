"""`plan`: what would reach the runtime, with no session created."""

from __future__ import annotations

from orchestra._commands.matrix.cases import Variant, each_case
from orchestra._commands.request import Request
from orchestra._engine.case import Case
from orchestra._engine.run import Run
from orchestra._result.run import Result


async def plan(request: Request, *, assume_present: bool = False) -> Result:
    async def body(run: Run) -> None:
        run.tries_guesses = False  # That would create a session.

        async def one(variant: Variant) -> None:
            async with Case(
                run, variant.config, variant.id, matrix_values=variant.values, judged=False
            ) as case:
                await case.choose(timed=False)
                await case.close()

        await each_case(run, request.config, one)

    return await request.begin("plan", assume_present=assume_present).conduct(body)
