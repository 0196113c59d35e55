"""Finding the test cases in a tree, and reading the list of those that are known to fail."""

from __future__ import annotations

import fnmatch
import functools
import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from orchestra._base.files import read_file_or_pipe
from orchestra._base.findings import RefusedError, nearest, refusal, suggest
from orchestra._base.text import decode_file
from orchestra._protocol.conformance import OUTCOMES, CaseFiles
from orchestra.plugin import Finding

_LAYOUT = "A test case is a folder that holds model.onnx beside test_data_set_N/{input,output}_K.pb."
_MOST_KNOWN_BYTES = 2**24


def find_cases(root: Path) -> list[CaseFiles]:
    """Give the tests, with paths that start from `root`. A model with no test data is a test too."""

    def refuse(error: OSError) -> None:
        raise refusal("suite_unreadable", f"cannot list {error.filename}: {error.strerror}")

    cases: list[CaseFiles] = []
    for path, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        folder = Path(path)
        data = sorted((name for name in folders if name.startswith("test_data_set")), key=_number_order)
        folders[:] = [name for name in folders if name not in data and not _loops(folder / name)]
        models = [name for name in files if name.lower().endswith((".onnx", ".ort"))]
        if models and not data:  # The model zoo's older layout.
            data = sorted(fnmatch.filter(files, "test_data_*.npz"), key=_number_order)
        case_id = folder.relative_to(root).as_posix()
        if data:
            model = models[0] if len(models) == 1 else "model.onnx"
            sets = tuple(f"{case_id}/{name}" for name in data)
            cases.append(CaseFiles(id=case_id, model=f"{case_id}/{model}", data=sets))
            models = [name for name in models if name != model]
        bare = (PurePosixPath(case_id, name).as_posix() for name in models)
        cases += [CaseFiles(id=each, model=each, data=()) for each in bare]
    if not cases:
        raise refusal("no_cases", f"{root} holds no test case and no model", hint=_LAYOUT)
    return sorted(cases, key=lambda case: case.id)


def _number_order(name: str) -> tuple[int, str]:
    return len(name), name


def _loops(folder: Path) -> bool:
    """Whether it leads back to a folder above it, as a symbolic link or a Windows junction can."""
    try:
        folder.readlink()
    except (OSError, ValueError):  # It is no link.
        return False
    return any(folder.samefile(parent) for parent in folder.parents)


@dataclass(frozen=True)
class Known:
    """Lines of an id or a glob, each perhaps with the outcomes that it excuses."""

    source: str = ""
    patterns: tuple[str, ...] = ()
    warnings: tuple[Finding, ...] = ()
    """About how the file was saved."""

    def covers(self, case_id: str) -> bool:
        return any(_matches(case_id, pattern) for pattern, _ in self._lines)

    def excuses(self, case_id: str, outcome: str) -> bool:
        return any(outcome in outcomes and _matches(case_id, pattern) for pattern, outcomes in self._lines)

    @functools.cached_property
    def _lines(self) -> list[tuple[str, set[str]]]:
        return [_split(line) for line in self.patterns]

    def unused(self, case_ids: Collection[str]) -> list[Finding]:
        findings = []
        for pattern, _ in self._lines:
            if pattern not in case_ids and not any(_matches(case_id, pattern) for case_id in case_ids):
                match = nearest(pattern, case_ids, cutoff=0.8)
                findings.append(
                    Finding(
                        code="known_unused",
                        severity="warning",
                        message=f'{self.source} lists "{pattern}", which names no case',
                        hint=f'Did you mean "{match}"?' if match else "",
                    )
                )
        return findings

    def now_passing(self, matching: Iterable[str]) -> list[Finding]:
        fixed = list(filter(self.covers, matching))
        message = f"{self.source} lists as failing what now matches: {', '.join(fixed)}"
        hint = "Take them off the list, so that they cannot fail again unseen."
        return [Finding(code="known_passes", severity="warning", message=message, hint=hint)] if fixed else []


def _split(line: str) -> tuple[str, set[str]]:
    """`GLOB = OUTCOME, ...` excuses only those outcomes, and a bare glob any but a crash."""
    pattern, _, names = line.rpartition(" = ")
    if not pattern:
        return line, OUTCOMES.keys() - {"crashed"}
    return pattern.rstrip(" /"), {name.strip() for name in names.split(",")}


def _matches(case_id: str, pattern: str) -> bool:
    return case_id == pattern or fnmatch.fnmatchcase(case_id, pattern)


def parse_known(text: str) -> tuple[str, ...]:
    """A `#` starts a comment at the start of a line or after a space, so that an id can hold one."""
    lines = (re.split(r"(?:^|\s)#", line)[0].strip() for line in text.splitlines())
    paths = (line.replace("\\", "/").removeprefix("./").rstrip("/") for line in lines)
    return tuple(dict.fromkeys(filter(None, paths)))


def read_known(path: Path) -> Known:
    def unreadable(reason: object) -> RefusedError:
        hint = "--known takes a text file with one case id or glob on each line."
        return refusal("known_unreadable", f"cannot read {path}: {reason}", hint=hint)

    try:
        data = read_file_or_pipe(path, _MOST_KNOWN_BYTES + 1)
    except OSError as error:
        raise unreadable(error.strerror) from None
    if len(data) > _MOST_KNOWN_BYTES:
        raise unreadable("it is larger than the limit of 16 MiB")
    if (decoded := decode_file(data)) is None:
        raise unreadable("it is binary, or text in an unknown encoding")
    lines = parse_known(decoded.text)
    for line in lines:
        if unknown := _split(line)[1] - OUTCOMES.keys():
            message = f'{path}: "{line}" names "{min(unknown)}", which is no outcome'
            raise refusal("known_unreadable", message, hint=suggest(min(unknown), OUTCOMES, "They are"))
    return Known(str(path), lines, decoded.warnings(path))
