"""What is said of an exception that no command expected. It never exits 1, which CI reads as a regression."""

from __future__ import annotations

import contextlib
import errno
import json
import os
import sys
from builtins import BaseExceptionGroup
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orchestra._base.findings import FindingsError

_DETAIL = "ORCHESTRA_TRACEBACK"
_LONGEST_CAUSE = 300
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NO_TEMPORARY_FOLDER = "No usable temporary directory"  # `tempfile` keeps the real errno to itself.
_LIMITS: dict[int | None, str] = {
    errno.EMFILE: "Raise the limit on open files, as with `ulimit -n 1024`.",
    errno.ENFILE: "The whole machine has too many files open. Close some programs.",
    errno.EAGAIN: "Raise the limit on processes and threads (`ulimit -u`).",
    errno.ENOMEM: "Free some memory, or raise its limit (`ulimit -v`).",
}


def _first_cause(error: BaseException) -> BaseException:
    """Give the exception that a task group has wrapped."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def report(error: BaseException, *, as_json: bool) -> int:
    """Tell the user of `error`, and give the exit status."""
    if os.environ.get(_DETAIL):
        sys.__excepthook__(type(error), error, error.__traceback__)
    else:  # Objects that the fault left half made would print tracebacks as they are freed.
        sys.unraisablehook = lambda _unraisable: None
    status, _, message, hint = _explain(_first_cause(error))
    if as_json:
        with contextlib.suppress(Exception):  # The fault may be that nothing more can be imported.
            _print_result(as_error(error))
    print(f"error: {message}\n  {hint}", file=sys.stderr)
    return status


def _explain(error: BaseException) -> tuple[int, str, str, str]:
    if isinstance(error, MemoryError):
        error = OSError(errno.ENOMEM, os.strerror(errno.ENOMEM))
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        message = f"cannot write {error.filename or 'a working file'}: {error.strerror}"
        return 2, "write_failed", message, "Make room there. TMPDIR moves the working files."
    if isinstance(error, FileNotFoundError) and str(error.strerror).startswith(_NO_TEMPORARY_FOLDER):
        message = "no temporary folder can be written to: the disk is full, or read-only"
        return 2, "write_failed", message, "Make room, or set TMPDIR to a folder that has some."
    if isinstance(error, OSError) and error.errno in _LIMITS:
        return 3, "system_limit", f"cannot go on: {error.strerror}", _LIMITS[error.errno]
    cause = "".join(each if each.isprintable() else " " for each in str(error)[:_LONGEST_CAUSE])
    message = f"Orchestra stopped unexpectedly: {type(error).__name__}: {cause}".removesuffix(": ")
    hint = f"This says nothing about the model. For the detail, run again with {_DETAIL}=1."
    return 3, "internal_error", message, hint


def as_error(error: BaseException) -> FindingsError:
    from orchestra._base.findings import CrashedError, RefusedError
    from orchestra.plugin import Finding

    status, code, message, hint = _explain(_first_cause(error))
    finding = Finding(code=code, message=message, hint=hint)
    return RefusedError(finding) if status == 2 else CrashedError(finding)


def _print_result(error: FindingsError) -> None:
    from orchestra._result.run import Result

    print(json.dumps(Result(verdict=error.verdict, findings=list(error.findings)).to_dict(), indent=2))
