"""The reference's answers, kept in files for the other cases of a run that put the same requests to it."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from orchestra._graph.model import Model
from orchestra._protocol import tensors
from orchestra._protocol.tensors import Value

Feed = Mapping[str, Value]
Answer = Callable[[Feed], Feed]

_MOST_BYTES = 1 << 28
_BLOCK_BYTES = 4096


class KeptAnswers:
    """Once it is full it keeps no more, since each case goes through the samples in the same order."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._folder = folder
        self._files: dict[tuple[str, str], Path] = {}
        self._size_bytes = 0
        self._lock = threading.Lock()

    def remembering(self, answer: Answer, models: Sequence[Model], settings: object) -> Answer:
        """Wrap `answer`, which must depend on nothing but its feed, these models and `settings`."""
        files = [(file, file.stat().st_size, file.stat().st_mtime_ns) for m in models for file in m.files]
        whose = hashlib.sha256(repr((files, settings)).encode()).hexdigest()

        def remembered(feed: Feed) -> Feed:
            if (key := (whose, tensors.digest(feed))) in self._files:
                return tensors.load(self._files[key])
            outputs = answer(feed)
            with self._lock:
                self._size_bytes += _BLOCK_BYTES + sum(map(tensors.value_bytes, outputs.values()))
                if self._size_bytes <= _MOST_BYTES and key not in self._files:
                    tensors.save(file := self._folder / str(len(self._files)), outputs)
                    self._files[key] = file
            return outputs

        return remembered
