"""What a session's check of outputs means for its case."""

from __future__ import annotations

from dataclasses import replace

from orchestra._judge.layer_check import layer_findings
from orchestra._protocol.answers import input_changed
from orchestra._result.outputs import OutputCheck, VerifyResult
from orchestra._result.session import SessionResult
from orchestra._result.verdicts import Judgement
from orchestra.plugin import Finding

_MOST_NAMES = 6
_REAL_INPUTS = 'Give two or more sets of real inputs: data = "FOLDER"'


def verification(result: VerifyResult) -> tuple[list[Finding], Judgement]:
    """Give the findings on a session's outputs, and their verdict."""
    findings = input_changed(result.changed_inputs)
    findings += layer_findings(result)
    undecided: dict[tuple[str, str], list[str]] = {}
    for name, check in result.outputs.items():
        if check.verdict == "fail":
            findings.append(_wrong(name, check, result))
        elif check.verdict == "inconclusive":
            undecided.setdefault((check.reason, check.remedy or _REAL_INPUTS), []).append(name)
        elif check.caveat:
            findings.append(
                Finding(code="partly_checked", severity="warning", message=f'"{name}" {check.caveat}')
            )
    for (reason, remedy), names in undecided.items():
        message = f"{_quoted(names)} could not be checked: {reason}"
        hint = f"{remedy}\nOr time it without checking: verify = false"
        finding = Finding(code="verify_inconclusive", severity="warning", message=message, hint=hint)
        findings.append(finding if result.required else replace(finding, effect="none"))
    if result.left_out:
        message = f"{_quoted(result.left_out)} {'is' if len(result.left_out) == 1 else 'are'} not checked"
        findings.append(
            Finding(code="outputs_left_out", severity="info", key="verify.outputs", message=message)
        )
    if result.verdict == "fail":
        return findings, "fail"
    if result.rejected or (result.required and result.verdict == "inconclusive"):
        return findings, "inconclusive"
    return findings, "pass"


def _wrong(name: str, check: OutputCheck, result: VerifyResult) -> Finding:
    hint = f"{_lower_precision(check)}The reference is {result.reference}."
    if result.evidence:
        hint += f" The inputs and both answers are in the run folder, under {result.evidence}."
    return Finding(code="output_differs", message=f'the output "{name}" {check.reason}', hint=hint)


def withhold_passes(session: SessionResult) -> list[Finding]:
    """Let no threshold pass on a request that the reference rejects."""
    if not session.verify.rejected:
        return []
    for judged in session.thresholds:
        if judged.verdict == "pass":
            judged.verdict, judged.message = (
                "inconclusive",
                f"{judged.message}, for a request that may not be valid",
            )
    message = "the reference loads the model but rejects a request, so no figure for it can pass"
    hint = "Check the inputs' shapes and values. If only the reference is at fault, set verify = false."
    return [Finding(code="request_rejected", severity="warning", message=message, hint=hint)]


def _lower_precision(check: OutputCheck) -> str:
    if not (lower := check.explained_by):
        return ""
    return (
        f"Arithmetic in {lower} would explain it. If the provider uses that, "
        f'set verify.precision = "{lower}", or its own options.precision where it has one.\n'
    )


def _quoted(names: list[str]) -> str:
    text = ", ".join(f'"{name}"' for name in names[:_MOST_NAMES])
    return f"{text} and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else text
