"""How far the answers of two models agree. `compare` judges speed, so a difference is only a warning."""

from __future__ import annotations

from orchestra._base.findings import RefusedError
from orchestra._commands.compare.sides import Live
from orchestra._engine import loading
from orchestra._engine.case import Case
from orchestra._engine.original import compare_outputs
from orchestra._engine.session import Session
from orchestra._result.comparison import Comparison
from orchestra._result.session import SessionResult
from orchestra._scenarios import accuracy
from orchestra.plugin import Finding

_HINT = "To judge that, run: orchestra verify B --against A --data SAMPLES"


async def check_answers(live: list[Live], comparison: Comparison) -> None:
    """After the rounds, measure the accuracy that each side asks for, and hold B's models to A's."""
    for side in live:
        case = side.case
        unlike = _unlike_models(case, comparison) if case.id == "B" else {}
        studies = [study for study in side.studies if study.original or study.scoring]
        if not (unlike or studies):
            continue
        await side.open()
        with side.blamed():
            await loading.load(case)
            for study in studies:
                if study.original or study.limited or study.session.name not in unlike:
                    unlike.pop(study.session.name, None)
                    await study.measure(case)
            for session in case.sessions:
                if session.name in unlike:
                    await _compare(case, session, unlike[session.name])
            await case.close()


def _unlike_models(case: Case, comparison: Comparison) -> dict[str, SessionResult]:
    """Give, by B's session, the one of A's that it is paired with, if their models differ."""
    theirs = case.run.judged("A").sessions
    pairs = [pair for pair in comparison.sessions if case.result.sessions[pair.b].verify.verdict != "fail"]
    return {
        pair.b: theirs[pair.a]
        for pair in pairs
        if theirs[pair.a].model_sha256 != case.result.sessions[pair.b].model_sha256
    }


async def _compare(case: Case, session: Session, theirs: SessionResult) -> None:
    if session.config.verify is False:
        return
    try:
        message = await _difference(case, session, theirs)
    except RefusedError as error:
        message = f"B's answers could not be compared with A's: {error.findings[0].message}"
    if message:
        case.note(session, [Finding(code="answers_differ", severity="warning", message=message, hint=_HINT)])


async def _difference(case: Case, session: Session, theirs: SessionResult) -> str:
    model = theirs.model
    scoring = await accuracy.plan_scoring(case, session, model)
    original = session.result.original
    if original and theirs.model_sha256 and not theirs.parts and original.sha256 != theirs.model_sha256:
        return f"B's answers could not be compared with A's, since {model} has changed"
    if scoring:
        await accuracy.score(case, session, scoring)
        found = session.result.accuracy
        assert found is not None
        return f"{found.changed:,} of B's {found.samples:,} answers are not A's" if found.changed else ""
    if session.job.program:
        return "B's answers were checked only against its own model, and not against A's"
    for name, check in (await compare_outputs(case, session, model)).items():
        if check.verdict == "fail":
            return f'B gives other answers than A: the output "{name}" differs: {check.reason}'
        if check.verdict == "inconclusive":
            return f"B's answers could not be compared with A's: {check.reason}"
    return ""
