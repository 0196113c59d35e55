"""Reading traces for people: as text, and as evidence."""

from __future__ import annotations

import contextlib
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from orchestra._base.findings import RefusedError
from orchestra._graph.model import Model
from orchestra._models.export_files import ExportFiles
from orchestra._protocol import traces
from orchestra._protocol.programs import PROMPT, TOKENS
from orchestra._reference.estimates import load_arrays
from orchestra._result.steps import Continuation


def read_continuation(asked: traces.ReadContinuation, read: Callable[[str], Model]) -> Continuation:
    """Of a batch, it gives the first sequence."""
    own, other = (load_arrays(path)[TOKENS][:, 0].tolist() for path in (asked.trace, asked.reference))
    parted = (step for step, (a, b) in enumerate(zip(own, other, strict=True), 1) if a != b)
    found = Continuation(tokens=own, reference_tokens=other, parts_at=next(parted, None))
    if asked.words_from:
        with contextlib.suppress(RefusedError):  # Only a prompt in words needs a tokenizer.
            decode = ExportFiles(asked.words_from, read(asked.words_from)).tokenizer().decode
            found = replace(found, text=decode(own), reference_text=decode(other))
            if found.parts_at:
                found.common_text = decode(own[: found.parts_at - 1])
            if asked.prompt:
                found.prompt = decode(load_arrays(asked.prompt)[PROMPT][0].tolist())
    return found


def save_traces(asked: traces.SaveTraces) -> None:
    Path(asked.folder).mkdir(parents=True, exist_ok=True)
    for name, path in asked.files.items():
        # `savez` would take a tensor named "file" for its own argument.
        with zipfile.ZipFile(Path(asked.folder, f"{name}.npz"), "w") as archive:
            for key, value in load_arrays(path).items():
                with archive.open(f"{key.strip('<>')}.npy", "w", force_zip64=True) as member:
                    np.save(member, np.asarray(value), allow_pickle=False)
