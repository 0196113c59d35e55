"""`compile`: writing each session's compiled model, once it has loaded and verified."""

from __future__ import annotations

from pathlib import Path

from orchestra._commands.request import Request, not_for_a_matrix
from orchestra._commands.unused import timing_keys
from orchestra._engine import compiled, loading
from orchestra._engine.case import Case
from orchestra._engine.run import Run
from orchestra._engine.session import blamed
from orchestra._result.run import Result


async def compile_to(request: Request, *, out: Path, unchecked: bool = False) -> Result:
    config = request.config

    async def body(run: Run) -> None:
        if config.matrix:
            raise not_for_a_matrix("compiled")
        compiled.check_targets(out, config.sessions)
        request.store(run, None)
        async with Case(run, config) as case:
            await case.choose(timed=False, cross_compile=unchecked)
            compiled.check_targets(out, (session.name for session in case.models))
            await loading.make_inputs(case)
            run.open_folder()
            if unchecked:
                for session in case.sessions:
                    with blamed(session):
                        await compiled.compile_unchecked(case, session)
            else:
                await loading.prepare(case)
            if unchecked or all(s.result.verify.verdict in ("pass", "skipped") for s in case.sessions):
                for session in case.models:
                    compiled.export(case, session, out)
            await case.close()

    return await request.begin("compile", timing_keys(config, "compile")).conduct(body)
