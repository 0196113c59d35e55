"""`verify --locate`: running on the provider each probe that the preparer's search asks for."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from orchestra._base.findings import CrashedError, FindingsError, StoppedError
from orchestra._config.verification import original_model
from orchestra._engine.case import Case
from orchestra._engine.session import Session
from orchestra._engine.verify_settings import conversion_settings, verify_settings
from orchestra._judge.layers import decibels, worst_layers
from orchestra._link.child import Child
from orchestra._protocol.probes import ChartLayers, Locate, LocateNext, Probe
from orchestra._protocol.worker import Load, Open, Record, Unload
from orchestra._result.outputs import Location
from orchestra.plugin import Finding

_MOST_CRASHES = 5  # Each may be a hang, which costs a whole timeout.
_MOST_NAMED = 5


async def locate(case: Case) -> None:
    """Find the node at fault in each session that has failed. Nothing here changes a verdict."""
    for session in case.sessions:
        charted = await chart_layers(case, session)
        if session.result.verify.verdict != "fail" and charted:
            continue
        if session.result.verify.verdict != "fail":
            message = "no output was found to be wrong, so there is nothing to locate"
            case.note(session, [Finding(code="nothing_to_locate", severity="info", message=message)])
            continue
        prober = Prober(session, case.spare_worker(session))
        try:
            location = await _search(case, session, prober)
        except StoppedError:
            raise
        except FindingsError as error:
            location = Location(reason=error.findings[0].message)
        await prober.close()
        with case.editing(session) as result:
            result.verify.location = location = replace(location, probes=prober.count, crashes=prober.crashes)
        if not (charted and location.agrees):  # The chart says where the difference comes from.
            case.note(session, _findings(location))


async def chart_layers(case: Case, session: Session) -> bool:
    """Follow the error through a model that is checked against another one, and tell whether it could."""
    against = session.config.checks.against
    other = next((each for each in case.sessions if each.name == against), None)
    settings = verify_settings(session, other)
    if original := original_model(against):
        settings = conversion_settings(session, original)
    if settings.reference_model == session.config.model:
        return False
    try:
        layers = await case.run.preparer.call(ChartLayers(settings, session.job.feeds.checked))
        reason = "the two models share no tensor's name"
    except StoppedError:
        raise
    except FindingsError as error:
        layers, reason = [], error.findings[0].message
    if not layers:
        case.note(session, [_warning("no_layers", f"the layers were not charted: {reason}")])
        return False
    with case.editing(session) as result:
        result.verify.layers = layers
    message, hint = f"no layer differs from that of {against}, on the CPU provider", ""
    if worst := worst_layers(layers, 1):
        first, hint = worst[0], "Keep it in a higher precision, or let orchestra adapt convert the original."
        message = (
            f'most accuracy is lost at {first.operator} "{first.node}": the signal-to-noise ratio goes from '
            f"{decibels(first.snr_before_db)} to {decibels(first.snr_db)}, both on the CPU provider"
        )
    case.note(session, [Finding(code="accuracy_lost", severity="info", message=message, hint=hint)])
    return True


async def _search(case: Case, session: Session, prober: Prober) -> Location:
    run = case.run
    if program := session.job.program:
        return Location(
            reason=f"the search runs single steps: remove {program.kind}, and give one step's shapes"
        )
    assert run.folder.path is not None
    saved = Path("located", Path(session.job.feeds.checked[0].path).parent.name)
    command = Locate(
        session=session.description,
        job=replace(session.job, plan=session.planned.plan),  # The model as it was before any compiling.
        settings=verify_settings(session),
        scratch=str(case.new_folder()),
        folder=str(run.folder.path / saved),
    )
    step = await run.preparer.call(command)
    while step.probe:
        step = await run.preparer.call(LocateNext(await prober.run(step.probe)))
    assert step.location is not None
    return replace(step.location, folder=saved.as_posix() if step.location.node else None)


class Prober:
    """A worker of its own, replaced whenever a probe kills it."""

    def __init__(self, session: Session, worker: Child) -> None:
        self.count = 0
        self.crashes: list[str] = []
        self._session = session
        self._worker = worker

    async def run(self, probe: Probe) -> Finding | None:
        """Run a probe, and say why it gave no answer, or nothing."""
        if probe.fresh:
            await self.close()
        elif len(self.crashes) >= _MOST_CRASHES:
            return Finding(
                code="probe_crashed", message=f"the provider crashed or hung {_MOST_CRASHES} times"
            )
        worker, job = self._worker, replace(self._session.job, plan=probe.plan)
        self.count += 1
        try:
            if worker.alive:
                await worker.call(Unload())
            else:
                await worker.call(Open((self._session.candidate.request,)))
            await worker.call(Load(job))
            await worker.call(Record(job.name, probe.feed, probe.answer_path))
        except StoppedError:
            raise
        except FindingsError as error:
            if isinstance(error, CrashedError):
                self.crashes.append(error.findings[0].message)
                await worker.kill()
            return error.findings[0]
        return None

    async def close(self) -> None:
        await self._worker.dismiss()


def _findings(found: Location) -> list[Finding]:
    if found.cause == "rounding":
        return [_warning("rounding_builds_up", f"no node is wrong: {found.reason}")]
    findings = [
        _located(found) if found.node else _warning("not_located", f"no node was located: {found.reason}")
    ]
    if found.vanishes_when_exposed:
        message = "the fault vanishes when inner tensors are exposed as outputs"
        hint = "That points to a fusion or a reused buffer. The node was found by cutting the model short."
        findings.append(_warning("fault_vanishes", message, hint))
    if found.crashes:
        message = f"{len(found.crashes)} of {found.probes} probes were lost: {found.crashes[0]}"
        hint = "The search went on without them, so an earlier node or a smaller model may show the fault."
        findings.append(_warning("probe_crashed", message, hint if found.node else ""))
    return findings


def _located(found: Location) -> Finding:
    role = {
        "node": "is at fault",
        "combination": "is the first to go wrong, but only together with the nodes before it",
        "amplified": "is the first to diverge, but is right for its inputs: it amplifies earlier errors",
    }[found.cause]
    size = "1 node" if len(found.operators) == 1 else f"{len(found.operators)} nodes"
    lines = [f"A test case of {size} ({_some(found.operators)}) is in the run folder, under {found.folder}."]
    lines.append(
        "It fails by itself, in a new process with this session's settings."
        if found.fails_alone
        else f"It did NOT fail by itself in a new process: {found.reason}."
    )
    if found.also_wrong:
        lines.append(f"Also wrong for their inputs: {_some(found.also_wrong)}.")
    return Finding(
        code="node_located",
        message=f'{found.operator} node {found.index} ("{found.node}") {role}. '
        f'Its output "{found.tensor}": {found.difference}',
        hint="\n".join(lines),
    )


def _some(names: list[str]) -> str:
    listed, more = ", ".join(names[:_MOST_NAMED]), len(names) - _MOST_NAMED
    return f"{listed} and {more} more" if more > 0 else listed


def _warning(code: str, message: str, hint: str = "") -> Finding:
    return Finding(code=code, severity="warning", message=message, hint=hint)
