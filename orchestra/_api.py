"""The functions that `orchestra` exports."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from orchestra._base.findings import RefusedError
from orchestra._commands.command import Request, run_here
from orchestra._commands.run import Measure
from orchestra._config import loading
from orchestra._config.loading import Config
from orchestra._engine.signals import Interrupt, run_blocking
from orchestra._result.run import Result
from orchestra._store.journal import read_run

__all__ = ["Config", "RefusedError", "Result", "load_config", "read_result", "run", "run_async"]

StrPath = str | os.PathLike[str]


def load_config(source: StrPath, *, overrides: Mapping[str, Any] | None = None) -> Config:
    """Read a TOML config, or make one for a model. `overrides` maps the keys of `--set` to values.

    Raises `RefusedError`, whose `findings` list every mistake.
    """
    paths = [(loading.parse_override(f"{key}=0")[0], value) for key, value in (overrides or {}).items()]
    return loading.load(os.fspath(source), paths)


def run(config: Config | StrPath, *, out: StrPath | None = None, strict: bool = False) -> Result:
    """Do what `orchestra run` does, printing nothing. A refusal, a crash and Ctrl-C are all verdicts."""
    return run_blocking(partial(_run, config, out, strict))


async def run_async(config: Config | StrPath, *, out: StrPath | None = None, strict: bool = False) -> Result:
    """`run`, for asyncio or trio. Cancelling it stops the workers and stores what was measured."""
    return await _run(config, out, strict, None)


def read_result(path: StrPath) -> Result:
    """Read a run folder, finished or not, or its `result.json`. Raises `RefusedError` for anything else."""
    return read_run(Path(path))


async def _run(
    config: Config | StrPath, out: StrPath | None, strict: bool, interrupt: Interrupt | None
) -> Result:
    if not isinstance(config, Config):
        try:
            config = load_config(config)
        except RefusedError as error:
            return Result(verdict=error.verdict, findings=list(error.findings), source=str(config))
    return await run_here(
        Measure(), Request((config,), interrupt=interrupt, strict=strict), out=Path(out) if out else None
    )
