"""What a session's check of outputs means for its case."""

from __future__ import annotations

import math

from orchestra._result.outputs import OutputCheck, VerifyResult
from orchestra._result.session import SessionResult
from orchestra._result.verdicts import Judgement
from orchestra.plugin import Finding

_MOST_NAMES = 6
_CHANCE = 0.05
_HINT = "Real data, recorded outputs, verify.inputs, verify.against or limits of your own may settle it."


def verification(result: VerifyResult) -> tuple[list[Finding], Judgement]:
    """Give the findings on a session's outputs, and their verdict."""
    saved = f" The inputs and both answers are in the run folder, under {result.evidence}."
    findings = [
        Finding(
            code="output_differs",
            message=f'the output "{name}" {check.reason}',
            hint=_lower_precision(check)
            + f"The reference is {result.reference}."
            + (saved if result.evidence else ""),
        )
        for name, check in result.outputs.items()
        if check.verdict == "fail"
    ]
    undecided: dict[str, list[str]] = {}
    for name, check in result.outputs.items():
        if check.verdict == "inconclusive":
            undecided.setdefault(check.reason, []).append(name)
    findings += [
        Finding(
            code="verify_inconclusive",
            severity="warning",
            message=f"{_quoted(names)} could not be checked: {reason}",
            hint=_HINT,
        )
        for reason, names in undecided.items()
    ]
    findings += _few_rows(result)
    if result.left_out:
        message = f"{_quoted(result.left_out)} {'is' if len(result.left_out) == 1 else 'are'} not checked"
        findings.append(
            Finding(code="outputs_left_out", severity="info", key="verify.outputs", message=message)
        )
    if result.verdict == "fail" or (result.required and result.verdict == "inconclusive"):
        return findings, result.verdict
    return findings, "inconclusive" if result.rejected else "pass"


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


def _few_rows(result: VerifyResult) -> list[Finding]:
    """Warn where so few rows would often all agree, even at an agreement well under the limit."""
    findings = []
    for name, check in result.outputs.items():
        if check.verdict != "pass" or not (check.rows and check.min_top1):
            continue
        if (shown := _CHANCE ** (1 / check.rows)) < check.min_top1 < 1:
            needed = math.ceil(math.log(_CHANCE) / math.log(check.min_top1))
            rows = "1 row" if check.rows == 1 else f"{check.rows:,} rows"
            message = (
                f'"{name}" meets its top-1 limit on {rows}, which can show only {shown:.0%} for other inputs'
            )
            hint = f"It takes at least {needed:,} rows of data to show {100 * check.min_top1:g}%."
            findings.append(Finding(code="few_rows", severity="warning", message=message, hint=hint))
    return findings


def _quoted(names: list[str]) -> str:
    text = ", ".join(f'"{name}"' for name in names[:_MOST_NAMES])
    return f"{text} and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else text
