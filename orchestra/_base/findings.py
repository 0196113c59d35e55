"""Raising and wording findings."""

from __future__ import annotations

import errno
from collections.abc import Iterable
from dataclasses import replace

from orchestra._base.catalogue import verdict_of
from orchestra._base.verdicts import Verdict as Verdict
from orchestra._base.verdicts import worst
from orchestra.plugin import Finding
from orchestra.plugin import nearest as nearest

_MOST_NAMES_LISTED = 12
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class FindingsError(Exception):
    """Work stopped for reasons that the user should read, with no traceback.

    The catalogue gives its verdict. A subclass is for a caller to catch, and has one verdict.
    """

    verdict: Verdict = "fail"
    source = ""

    def __init__(self, *findings: Finding) -> None:
        super().__init__(*findings)
        self.findings = findings
        if self.verdict == "fail":
            self.verdict = worst([self.verdict, verdict_of(findings)])

    def __str__(self) -> str:
        return "\n".join(describe(finding) for finding in self.findings)


class RefusedError(FindingsError):
    """Bad config, model or usage. `findings` holds every reason."""

    verdict = "refused"


class CrashedError(FindingsError):
    """A process died or hung, or a plugin raised."""

    verdict = "crashed"


class StoppedError(FindingsError):
    """Unwinds a run that was interrupted, or can no longer be stored."""

    verdict = "interrupted"


def refusal(code: str, message: str, *, key: str = "", hint: str = "") -> RefusedError:
    return RefusedError(Finding(code=code, message=message, key=key, hint=hint))


def disk_full(error: BaseException) -> FindingsError | None:
    """What to say if `error` means that there is no room to write. That is nobody's crash."""
    if not (isinstance(error, OSError) and error.errno in _NO_ROOM):
        return None
    message = f"cannot write {error.filename or 'a working file'}: {error.strerror}"
    hint = "The run ended there. Inputs and answers are kept in the temporary folder, which TMPDIR moves."
    return FindingsError(Finding(code="write_failed", message=message, hint=hint))


def as_failure(error: Exception, who: str) -> FindingsError:
    """Say what any exception means for the run. One that nobody expected is a crash, and never a fail."""
    if known := error if isinstance(error, FindingsError) else disk_full(error):
        return known
    message = f"{who} raised {type(error).__name__}: {error}"
    hint = "The traceback is in log.jsonl."
    return CrashedError(Finding(code="internal_error", message=message, hint=hint))


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def under(prefix: str, findings: Iterable[Finding]) -> list[Finding]:
    """Turn keys relative to a table into full ones."""
    return [replace(finding, key=f"{prefix}.{finding.key}".rstrip(".")) for finding in findings]


def describe(finding: Finding, source: str = "") -> str:
    text = ": ".join(part for part in (source, finding.key, finding.message) if part)
    return "\n  ".join([text, *finding.hint.splitlines()])


def suggest(name: str, valid: Iterable[str], lead: str = "It has") -> str:
    """A hint for an unknown name: what exists, and the closest of it."""
    names = list(valid)
    listed = ", ".join(names[:_MOST_NAMES_LISTED]) or "none"
    if len(names) > _MOST_NAMES_LISTED:
        listed += f" and {len(names) - _MOST_NAMES_LISTED} more"
    match = nearest(name, names)
    return f"{lead}: {listed}." + (f' Did you mean "{match}"?' if match else "")
