"""Whether a case's sessions keep more threads busy than there are cores to run them."""

from __future__ import annotations

from orchestra._base.machine import default_threads, usable_cores
from orchestra._engine.case import Case
from orchestra._engine.session import Session
from orchestra.plugin import Finding


def crowding(case: Case) -> list[Finding]:
    on_cpu = [each for each in case.sessions if "cpu" in (each.result.provider, each.result.device.lower())]
    # A session's lanes share its pool, in which each takes the place of one thread.
    busy = {each.name: _threads(case, each) - 1 + _busy_lanes(each) for each in on_cpu}
    cores = usable_cores()
    if sum(busy.values()) <= cores:
        return []
    shares = f" ({', '.join(f'{name} {count}' for name, count in busy.items())})" if len(busy) > 1 else ""
    message = (
        f"busy threads outnumber cores, {sum(busy.values())}{shares} to {cores}, "
        "so the higher percentiles include waits for a core"
    )
    hint = _cure(len(on_cpu), sum(map(_busy_lanes, on_cpu)), cores)
    return [Finding(code="too_many_threads", severity="warning", message=message, hint=hint)]


def _threads(case: Case, session: Session) -> int:
    options = session.job.plan.settings.options
    for option in case.run.described[session.config.provider].info.options:
        if "threads" in (option.name, *option.aliases) and isinstance(options.get(option.name), int):
            return int(options[option.name])
    return int(session.job.session_options.get("intra_op_num_threads") or default_threads())


def _busy_lanes(session: Session) -> int:
    """Under a rate, the other lanes are there for bursts."""
    return session.config.concurrency if session.config.rate is None else 1


def _cure(sessions: int, lanes: int, cores: int) -> str:
    if sessions > cores:
        return "Set threads = 1, and run no more sessions at once than there are cores."
    if lanes > cores:
        return f"Set threads = 1, and lower concurrency to {cores} in all."
    each = " in each session" if sessions > 1 else ""
    return f"Set threads = {1 + (cores - lanes) // sessions}{each}."
