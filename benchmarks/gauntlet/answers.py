"""Computing what each provider answers. It is done once, by Orchestra's own worker, and kept."""

import os
import time
from pathlib import Path
from unittest import mock

import anyio

from gauntlet.entrants import SEEDS
from orchestra._base.findings import errors
from orchestra._config.loading import from_dict
from orchestra._engine import loading
from orchestra._engine.case import Case
from orchestra._engine.run import Run
from orchestra._protocol import tensors
from orchestra._protocol.worker import Record
from orchestra._result.run import Result

_PROVIDERS_OWN = ("load_failed", "request_failed", "crash", "hang", "no_nodes", "unsupported_precision")


def stored(entrant, name, seed, samples):
    """Give the answers that are kept under `name` for one seed, or None."""
    paths = [Path(f"{feed.path}.{name}") for feed in entrant.feeds(seed)[:samples]]
    return [tensors.load(path) for path in paths] if all(path.exists() for path in paths) else None


def why_not(entrant, provider):
    """Give the reason that a pair cannot run, if it has been found not to."""
    path = entrant.folder() / f"{provider.name}.cannot"
    return path.read_text(encoding="utf-8") if path.exists() else ""


def compute(entrant, provider, name=None, model=None, seeds=range(SEEDS), limit_s=float("inf")):
    """Compute the answers that are missing, but start on no further seed after `limit_s`."""
    name = name or provider.name
    missing = [seed for seed in seeds if stored(entrant, name, seed, provider.samples) is None]
    if not missing or why_not(entrant, provider):
        return
    session = {
        "model": model or entrant.path,
        "verify": False,
        "cpu_nodes": "allow",
        **entrant.keys,
        **provider.keys(),
    }
    config = from_dict({"run": {"request_timeout": "5m"}, "sessions": {"s": session}}, Path.cwd(), "", name)
    deadline = time.monotonic() + limit_s

    async def body(run):
        async with Case(run, config) as case:
            await case.choose(timed=False)
            await loading.load(case, bind=False)
            for seed in missing:
                for feed in entrant.feeds(seed)[: provider.samples]:
                    partial = f"{feed.path}.{name}.partial"
                    await case.sessions[0].worker.call(Record("s", feed, partial))
                    Path(partial).replace(f"{feed.path}.{name}")
                if time.monotonic() > deadline:
                    break

    with mock.patch.dict(os.environ, provider.environment()):
        result = anyio.run(Run(Result(command="verify"), config.run).conduct, body)
    if found := errors([*result.findings, *(finding for case in result.cases for finding in case.findings)]):
        if model or found[0].code not in _PROVIDERS_OWN:
            raise RuntimeError(found[0].message)
        (entrant.folder() / f"{name}.cannot").write_text(found[0].message, encoding="utf-8")
