"""Answering the commands that check a program."""

from __future__ import annotations

import contextlib
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from orchestra._base.findings import RefusedError
from orchestra._data.convert import to_numpy
from orchestra._graph.model import Model
from orchestra._models.export_files import ExportFiles
from orchestra._programs import reference
from orchestra._protocol import tensors, traces
from orchestra._protocol.answers import Reference
from orchestra._protocol.programs import SCORES, TOKENS
from orchestra._result.outputs import OutputCheck
from orchestra._result.steps import Continuation
from orchestra._verify.steps import judge_tokens
from orchestra._verify.trace_check import Noises, TraceCheck

_KEPT_FEEDS = 256


class TraceVerifier:
    """It keeps the noise that it has measured, and no session: those would be held while others are timed."""

    def __init__(self, read: Callable[[str], Model], on_progress: Callable[[str], object]) -> None:
        self._read, self._on_progress = read, on_progress
        self._noises: dict[str, Noises] = {}

    def references(self, asked: traces.MakeTraces) -> list[Reference]:
        return reference.make_traces(
            asked.runnable, self._read, asked.feeds, lambda: self._on_progress(asked.session)
        )

    def judge(self, asked: traces.JudgeTrace) -> traces.Judged:
        if len(self._noises) > _KEPT_FEEDS:
            del self._noises[next(iter(self._noises))]
        noises = self._noises.setdefault(asked.feed.path, {})
        return TraceCheck(
            asked, self._read, noises, lambda: self._on_progress(asked.standard.session)
        ).judge()

    def judge_tokens(self, asked: traces.JudgeTokens) -> OutputCheck:
        answer, checked = _load(asked.path), _load(asked.trace)
        return judge_tokens(answer[TOKENS], answer[SCORES], checked[asked.logits], asked.error)

    def continuation(self, asked: traces.ReadContinuation) -> Continuation:
        """Of a batch, it gives the first sequence."""
        own, other = (_load(path)[TOKENS][:, 0].tolist() for path in (asked.trace, asked.reference))
        parted = (step for step, (a, b) in enumerate(zip(own, other, strict=True), 1) if a != b)
        found = Continuation(tokens=own, reference_tokens=other, parts_at=next(parted, None))
        if asked.words_from:
            with contextlib.suppress(RefusedError):  # Only a prompt in words needs a tokenizer.
                decode = ExportFiles(asked.words_from, self._read(asked.words_from)).tokenizer().decode
                return replace(found, text=decode(own), reference_text=decode(other))
        return found

    def save(self, asked: traces.SaveTraces) -> None:
        Path(asked.folder).mkdir(parents=True, exist_ok=True)
        for name, path in asked.files.items():
            # `savez` would take a tensor named "file" for its own argument.
            with zipfile.ZipFile(Path(asked.folder, f"{name}.npz"), "w") as archive:
                for key, value in _load(path).items():
                    with archive.open(f"{key.strip('<>')}.npy", "w", force_zip64=True) as member:
                        np.save(member, np.asarray(to_numpy(value)), allow_pickle=False)


def _load(path: str) -> dict[str, Any]:
    return tensors.load(path)
