"""Writing a report to a file, in place of nothing but an earlier report in its format."""

from __future__ import annotations

import os
from pathlib import Path

from orchestra._base.findings import refusal
from orchestra._report import formats
from orchestra._result.run import Result
from orchestra._store.destinations import FileKind, check_file, write_file
from orchestra._store.folder import EVENTS, OWN_NAMES

_OTHER_VERDICT = "(?:REFUSED|CRASHED|INCONCLUSIVE|INTERRUPTED)"
_VERDICT = f"(?:PASS|FAIL|{_OTHER_VERDICT})"
_TOTALS = r'name="[^"]*" tests="\d+" failures="\d+" errors="\d+" time="[\d.]+"'
# Each also fits what earlier releases wrote. A run's own result.json is indented by one space, and does not.
_KINDS = {
    "terminal": FileKind("text report", rf"(?m)^(?:{_VERDICT}.*  saved in .*|{_OTHER_VERDICT})\n\Z"),
    "json": FileKind("JSON report", r'\A\{\n  "format": \d+,\n  "verdict": "\w+",\n  "findings": \['),
    "markdown": FileKind("Markdown report", rf"\A# {_VERDICT}: .*\n\n"),
    "html": FileKind(
        "HTML report", rf"\A<!DOCTYPE html>\n(?:<.*\n)+<title>{_VERDICT}: .*</title>\n<style>\n"
    ),
    "junit": FileKind(
        "JUnit report", rf"\A<\?xml .*\n<testsuites {_TOTALS}>\n  <testsuite {_TOTALS} skipped="
    ),
    "csv": FileKind("CSV report", r'\A"?run_verdict"?,"?case"?,'),
}


def check_report(path: Path, name: str, run: Path | None) -> None:
    """Refuse a path that a report must not take. `run` is the result's file, or its folder, made or not."""
    target = Path(os.path.realpath(path))
    source = Path(os.path.realpath(run)) if run else None
    in_a_run = target.parent == source or os.path.lexists(target.parent / EVENTS)
    if target == source or (in_a_run and target.name.lower() in OWN_NAMES):
        message = f"cannot write {path}: it is one of a run's own files"
        raise refusal("out_exists", message, hint="Give the report another name.")
    check_file(path, _KINDS[name])


def write_report(result: Result, name: str, path: Path) -> None:
    write_file(path, _KINDS[name], formats.render(result, name))
