"""Which machines a run uses, which of them can take a case, and which are alike."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from orchestra._base.findings import RefusedError, refusal, suggest
from orchestra._config.candidates import candidates
from orchestra._config.schema import SessionConfig
from orchestra._engine.run import Run
from orchestra._lab.connection import Lab, Machine
from orchestra._lab.messages import Offer
from orchestra._providers.options import check_device
from orchestra._result.session import place
from orchestra.plugin import ABSENT, Finding

EVERY = "all"

_UNTRIED = 0.5
"""A machine that may have what the config names ranks after one that is known to, and before a stand-in."""


async def enlist(run: Run, lab: Lab, on: Sequence[str]) -> list[Machine]:
    """Give the machines that `--on` names, or with no names every one that can serve."""
    roster = await lab.roster()
    if not roster:
        raise refusal("no_machine", "no machine has joined the lab", hint="On each: orchestra lab join DIR")
    if unknown := [name for name in on if name not in roster and name != EVERY]:
        message = f'the lab has no machine named "{unknown[0]}"'
        raise refusal("no_machine", message, hint=suggest(unknown[0], roster))
    found = await lab.machines({name: roster[name] for name in (roster if not on or EVERY in on else on)})
    fit = [each for each in found if not each.unfit]
    refused = bool(on) or not fit
    unfit = [
        Finding(
            code="machine_unfit",
            severity="error" if refused else "warning",
            message=f"the machine {each.name} cannot serve: {each.unfit}",
        )
        for each in found
        if each.unfit
    ]
    if unfit and refused:
        raise RefusedError(*unfit)
    run.note(unfit)
    return fit


def able(
    machines: Sequence[Machine],
    sessions: Iterable[tuple[str, SessionConfig]],
    strict: bool,
    *,
    compiling: bool = False,
) -> list[Machine]:
    """Give the machines that come closest to what was asked. Refuse if none has even a stand-in.

    For `compiling`, a provider's compiler stands for its device.
    """
    distances, reasons = dict.fromkeys(machines, 0.0), []
    for name, session in sessions:
        options = candidates(session)[: 1 if strict else None]
        for each in list(distances):
            absences = [_absence(each.offer, option, compiling) for option in options]
            if (distance := _distance(absences)) is None:
                asked = place(session.provider, "compiler" if compiling else session.device or "")
                message = f"{each.name} has no {asked}: {absences[0]}"
                hint = "`orchestra lab status DIR` lists each machine's devices."
                reasons.append(Finding(code=ABSENT, key=f"sessions.{name}", message=message, hint=hint))
                del distances[each]
            else:
                distances[each] += distance
    if not distances:
        raise RefusedError(*reasons)
    return [each for each, distance in distances.items() if distance == min(distances.values())]


def _distance(absences: Sequence[str | None]) -> float | None:
    """Give the position of the first choice that the machine has or may have, or None if it has none."""
    for position, absence in enumerate(absences):
        if absence is None:
            return position + _UNTRIED
        if not absence:
            return position
    return None


def _absence(offer: Offer, session: SessionConfig, compiling: bool) -> str | None:
    """Give why the machine lacks the device, or nothing if it has it, or None if only trying tells."""
    status = next((each for each in offer.providers if each.name == session.provider), None)
    if status is None:
        return "no plugin of that name is installed there. " + suggest(session.provider, offer.described)
    # The providers were tried with no options, and with the machine's own interpreter and library.
    untried = session.python or session.library
    if session.provider not in offer.described or (status.findings and not untried):
        return "; ".join(finding.message for finding in status.findings)
    device, mistakes = check_device(offer.described[session.provider].info, session.device)
    kind = device.replace(":", ".").partition(".")[0]
    found = next((each for each in status.devices if each.name in (kind, "")), None)
    if compiling:
        found = status.compiler
    if found and found.present:
        return ""
    if mistakes or untried or not found:
        return None
    return found.reason


def peers(machine: Machine, machines: Sequence[Machine]) -> list[str]:
    """Name the machines with the same hardware, system, runtimes and devices as this one."""
    return [each.name for each in machines if _kind(each.offer) == _kind(machine.offer)]


def _kind(offer: Offer) -> object:
    host = offer.host | {"memory_bytes": round(offer.host["memory_bytes"] / 2**30)}  # It varies by boot.
    return (
        host,
        offer.devices,
        [(each.name, each.versions) for each in offer.providers if each.status == "present"],
    )
