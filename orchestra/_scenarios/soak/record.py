"""Starting a soak's record, or picking a stored one up again."""

from __future__ import annotations

import hashlib
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path

import anyio
import tomllib

from orchestra._base.digests import file_digest
from orchestra._base.findings import RefusedError, refusal
from orchestra._base.machine import memory_limit_bytes
from orchestra._config.loading import Config
from orchestra._engine.session import Session
from orchestra._protocol.answers import first_samples
from orchestra._result.run import CaseResult, Result
from orchestra._result.session import place
from orchestra._result.soak import SoakResult
from orchestra._store import reader
from orchestra._store.journal import read_run, restore
from orchestra.plugin import Finding

_HASH_ROUNDS = 200_000  # A stored digest must not make a secret easy to guess.
_START_ANEW = "Figures from two set-ups would be mixed. Start a new soak instead."


async def new_record(config: Config, sessions: Sequence[Session]) -> SoakResult:
    soak, duration_s = config.soak, config.run.duration
    assert soak is not None and duration_s != "auto"

    models, inputs = await anyio.to_thread.run_sync(_digests, sessions, abandon_on_cancel=True)
    return SoakResult(
        duration_s=duration_s,
        interval_s=min(max(round(duration_s / 60), 1), 10) if soak.interval == "auto" else soak.interval,
        recreates=soak.recreate_every is not None,
        allowance=soak.allowance,
        memory_limit_bytes=soak.max_memory or memory_limit_bytes(),
        models=models,
        inputs=inputs,
        secret_digests={
            key: _digest(value, secrets.token_hex(8)) for key, value in _secrets(sessions).items()
        },
    )


def _secrets(sessions: Sequence[Session]) -> dict[str, str]:
    return {f"{each.key}.{key}": value for each in sessions for key, value in each.candidate.secrets.items()}


def _digest(secret: str, salt: str) -> str:
    data = secret.encode(errors="backslashreplace")
    return f"{salt}:{hashlib.pbkdf2_hmac('sha256', data, salt.encode(), _HASH_ROUNDS).hex()}"


def check_secrets(earlier: CaseResult, sessions: Sequence[Session]) -> None:
    assert earlier.soak is not None
    for key, value in _secrets(sessions).items():
        if (stored := earlier.soak.secret_digests.get(key)) and stored != _digest(
            value, stored.partition(":")[0]
        ):
            raise _changed("secret_changed", key, "its value has changed since the soak began")


def _digests(sessions: Sequence[Session]) -> tuple[dict[str, list[str]], dict[str, str]]:
    models, inputs = {}, {}
    for session in sessions:
        job = session.job
        files = filter(None, [*session.planned.model_files, job.custom_ops])
        models[session.name] = list(map(file_digest, files))
        firsts = first_samples((*job.feeds.timed, *job.feeds.check_only))  # The others follow from the seed.
        feeds = "".join(file_digest(feed.path) for feed in firsts)
        inputs[session.name] = hashlib.sha256(feeds.encode()).hexdigest()
    return models, inputs


def read_earlier(folder: Path) -> Result:
    if reader.in_use(folder):
        raise refusal("folder_in_use", f"{folder} is in use by a run that is still going")
    read_run(folder)  # It refuses what is no run folder, or is damaged past mending.
    state = restore(folder)
    earlier = state.snapshot() if state and state.cases else None
    if earlier is None or (soak := earlier.cases[-1].soak) is None:
        raise refusal("not_a_soak", f"{folder} holds no soak, and only a soak can be resumed")
    if not soak.unfinished:
        raise refusal("nothing_left", f"the soak in {folder} has run its full time")
    return earlier


def check_unchanged(folder: Path, config_text: str, earlier: CaseResult, now: CaseResult) -> None:
    assert earlier.soak is not None and now.soak is not None
    try:
        before = tomllib.loads((folder / "config.toml").read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise refusal("config_changed", f"cannot read the stored config: {error}") from None
    if key := _first_difference(before, tomllib.loads(config_text)):
        raise _changed("config_changed", key, "this differs from the config that the soak began with")
    for name, session in now.sessions.items():
        was = earlier.sessions.get(name)
        if was is None or earlier.soak.models[name] != now.soak.models[name]:
            raise _changed(
                "model_changed", f"sessions.{name}.model", "the model has changed since the soak began"
            )
        setups = [f"{place(s.provider, s.device)} with {s.versions}" for s in (was, session)]
        if setups[0] != setups[1]:
            message = f"the soak began on {setups[0]}, and this is {setups[1]}"
            raise _changed("provider_changed", f"sessions.{name}", message)
        if earlier.soak.inputs.get(name) != now.soak.inputs[name]:
            raise _changed(
                "inputs_changed", f"sessions.{name}", "the inputs have changed since the soak began"
            )


def host_changes(before: Mapping[str, object], now: Mapping[str, object]) -> list[Finding]:
    """Only warnings, since the reboot that cut a soak short may well have brought an update."""
    return [
        Finding(
            code="host_changed",
            severity="warning",
            message=f"the host's {name} changed from {before.get(name)} to {value} during the soak",
        )
        for name, value in now.items()
        if before.get(name) != value and name != "memory_bytes"  # That moves a little with each boot.
    ]


def _changed(code: str, key: str, message: str) -> RefusedError:
    return refusal(code, message, key=key, hint=_START_ANEW)


def _first_difference(before: object, after: object, key: str = "") -> str:
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return key if before != after else ""
    found = (_first_difference(before.get(k), after.get(k), f"{key}.{k}".lstrip(".")) for k in before | after)
    return next(filter(None, found), "")
