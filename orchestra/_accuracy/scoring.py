"""One pass over a session's samples. It holds a batch of them, and decodes the next in threads."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from orchestra._accuracy.choosing import label_of
from orchestra._accuracy.references import Answerer, Feed, read_answers
from orchestra._accuracy.scorer import Scorer
from orchestra._accuracy.task import Task
from orchestra._base.findings import FindingsError, RefusedError, refusal
from orchestra._data.samples import Samples
from orchestra._graph.model import Model
from orchestra._protocol import tensors
from orchestra._protocol.accuracy import SampleFile
from orchestra._result.accuracy import AccuracyResult, ChangedSample, Source
from orchestra._result.changed import MOST_SHOWN, worst_first, write_changed
from orchestra._runtime.values import error_text

_DECODED_AHEAD = 32
_MOST_THREADS = 4
_MOST_BATCH_BYTES = 1 << 26


@dataclass(frozen=True, kw_only=True)
class ScoringJob:
    task: Task[Any]
    model: Model
    samples: Samples
    make_feed: Callable[..., Feed]
    """It takes the indices of a request's samples."""
    references: Mapping[Source, Answerer]
    result: AccuracyResult
    """With no figures yet."""
    folder: Path
    changed_file: Path
    order: Sequence[int]
    """The indices of the samples to judge."""


@dataclass(kw_only=True)
class _Request:
    indices: list[int]
    feed: Feed
    file: SampleFile
    answers: dict[Source, list[Any]] = field(default_factory=dict)


class Scoring:
    """Call `write`, `run_references` and, once the worker has answered, `score`; and at last `finish`."""

    def __init__(self, job: ScoringJob) -> None:
        self._job = job
        self._scorer = Scorer(job.task)
        self._changed: list[ChangedSample] = []
        self._worst: list[ChangedSample] = []
        self._batch: list[_Request] = []
        order, step = job.order, job.samples.batch
        self.count = len(order)
        self._waiting = (list(order[start : start + step]) for start in range(0, len(order), step))
        self._pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
        # One model alone leaves cores idle between its operators.
        self._threads = {source: ThreadPoolExecutor(1) for source in job.references}
        self._decoding: deque[Future[_Request]] = deque()
        self._decode_ahead()

    def write(self, count: int) -> list[SampleFile]:
        self._batch, size_bytes = [], 0
        while self._decoding and len(self._batch) < count and size_bytes < _MOST_BATCH_BYTES:
            self._batch.append(self._decoding.popleft().result())
            size_bytes += Path(self._batch[-1].file.path).stat().st_size
            self._decode_ahead()
        return [request.file for request in self._batch]

    def run_references(self, on_progress: Callable[[], object]) -> None:
        pending = [
            (request, source, self._threads[source].submit(reference.answers, request.indices, request.feed))
            for request in self._batch
            for source, reference in self._job.references.items()
        ]
        for request, source, answers in pending:
            on_progress()
            try:
                request.answers[source] = answers.result()
            except FindingsError:
                raise
            except Exception as error:  # The runtime's exceptions share no narrower base.
                whose = "the original" if source == "original" else "the reference"
                message = f"{whose} cannot answer {request.file.name}: {error_text(error)}"
                raise refusal("sample_rejected", message, key="data") from error

    def score(self) -> AccuracyResult:
        changed: list[ChangedSample] = []
        for request in self._batch:
            with _naming(request.file.name):
                changed += self._score(request)
            Path(request.file.path).unlink()
            Path(request.file.answer).unlink()
        self._batch = []
        self._changed += changed
        self._worst = worst_first([*self._worst, *changed])[:MOST_SHOWN]
        write_changed(self._job.changed_file, changed, append=True)
        return self._result(final=False)

    def finish(self) -> AccuracyResult:
        self.close()
        samples = self._job.samples
        write_changed(self._job.changed_file, worst_first(self._changed), append=False)
        if samples.kind == "pictures":
            from orchestra._data.pictures import thumbnail

            self._worst = [
                replace(each, thumbnail=thumbnail(samples[each.index].file)) for each in self._worst
            ]
        return self._result(final=True)

    def close(self) -> None:
        for pool in (self._pool, *self._threads.values()):
            pool.shutdown(cancel_futures=True)

    def _decode_ahead(self) -> None:
        for indices in itertools.islice(self._waiting, _DECODED_AHEAD - len(self._decoding)):
            self._decoding.append(self._pool.submit(self._decode, indices))

    def _decode(self, indices: list[int]) -> _Request:
        job = self._job
        file = SampleFile(name=job.samples[indices[0]].name, path=str(job.folder / str(indices[0])))
        tensors.save(file.path, feed := job.make_feed(*indices))
        return _Request(indices=indices, feed=feed, file=file)

    def _score(self, request: _Request) -> Iterator[ChangedSample]:
        job, outputs = self._job, tensors.load(request.file.answer)
        request.answers["value"] = read_answers(
            job.task, job.model, request.feed, outputs, len(request.indices)
        )
        for row, index in enumerate(request.indices):
            answers = {source: each[row] for source, each in request.answers.items()}
            label = label_of(job.task, job.samples, index)
            if changed := self._scorer.add(index, job.samples[index].name, label, answers):
                yield changed

    def _result(self, *, final: bool) -> AccuracyResult:
        return replace(
            self._job.result,
            samples=self._scorer.samples,
            metrics=self._scorer.metrics(final=final),
            uninformative=self._job.task.uninformative(),
            changed=len(self._changed),
            worst=self._worst,
        )


@contextlib.contextmanager
def _naming(sample: str) -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        raise RefusedError(
            *(replace(f, message=f"on {sample}, {f.message}") for f in error.findings)
        ) from None
