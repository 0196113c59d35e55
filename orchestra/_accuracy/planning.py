"""Deciding what accuracy a session has, and refusing a limit that it could not give."""

from __future__ import annotations

import contextlib
import math
import random
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from orchestra._accuracy import transcribing
from orchestra._accuracy.choosing import choose_task, label_of
from orchestra._accuracy.kept import KeptAnswers
from orchestra._accuracy.perplexity import Perplexity
from orchestra._accuracy.references import Answerer, OnReference, Original, paired_outputs
from orchestra._accuracy.scoring import Scoring, ScoringJob
from orchestra._accuracy.speech import Transcripts
from orchestra._accuracy.task import Task
from orchestra._base.findings import FindingsError, RefusedError, refusal
from orchestra._config.schema import SessionConfig
from orchestra._config.verification import original_model
from orchestra._data.samples import Samples
from orchestra._graph.model import Model
from orchestra._inputs.sample_feeds import SampleFeeds
from orchestra._programs.drafts import Draft
from orchestra._protocol.accuracy import AccuracyPlan, Transcription
from orchestra._result.accuracy import AccuracyResult, Share, Source
from orchestra._runtime.values import error_text
from orchestra.plugin import Finding

_OWN_METRIC = 'For a metric of your own, set verify.metric = "file.py:function" and limit accuracy.score.'
_LEAST_IN_SHARE = 4
_GIVE_SAMPLES = "Give pictures, sound, text or an array: --data PATH"


@dataclass(frozen=True, kw_only=True)
class AccuracyPlanner:
    config: SessionConfig
    model: Model
    draft: Draft | None
    samples: Samples | None
    feeds: SampleFeeds | None
    original: str | None
    metrics: Collection[str]
    """Those that the user limits, without "accuracy."."""
    read: Callable[[str], Model]

    def plan(self, *, always: bool = False) -> AccuracyPlan:
        samples, task = self.samples, self._task
        asked = [*self.metrics, *(["score"] if self.config.checks.metric else [])]
        for metric in asked:
            self._check(metric)
        if self.draft and task is None and original_model(self.config.checks.against):
            message = f"with {self.draft.program.kind}, only transcripts are compared with a model"
            hint = "Give the original a session of its own, and name that. Perplexity needs no generate."
            raise refusal("original_unfit", message, key="verify.against", hint=hint)
        if samples is None or (samples.kind == "tensors" and not asked):
            return AccuracyPlan(result=None)
        if task is None:
            message = f"the model fits no known task, so no accuracy is measured on {samples.description}"
            note = Finding(
                code="accuracy_unmeasured", severity="warning", key="data", message=message, hint=_OWN_METRIC
            )
            return AccuracyPlan(result=None, findings=(note,) if samples.labelled or self.original else ())
        if self.original and not self.draft:
            paired_outputs(task, self.model, self.read(self.original))
        if not (asked or self.original or self._stands_alone or (always and not self.model.info.contexts)):
            return AccuracyPlan(result=None)
        notes = []
        if samples.labelled and not task.USES_LABELS:
            message = f"its labels are not used, since the model gives {task.NAME}"
            notes.append(
                Finding(code="not_used", severity="warning", key="data", message=message, hint=_OWN_METRIC)
            )
        return AccuracyPlan(
            result=self._result,
            outputs=task.outputs,
            transcription=self._transcription,
            findings=tuple(notes),
        )

    def most_shares(self, *, always: bool) -> int:
        if (result := self.plan(always=always).result) is None:
            return 0
        return min(math.ceil(result.available / self._unit), result.available // _LEAST_IN_SHARE)

    def begin(
        self, seed: int, share: Share, folder: Path, changed_file: Path, kept: KeptAnswers | None
    ) -> Scoring:
        assert self._task and self.samples and self.feeds
        # A folder is sorted by class, so only a random order makes any part of it a fair sample.
        order = list(range(len(self.samples)))
        random.Random(seed).shuffle(order)
        job = ScoringJob(
            task=self._task,
            model=self.model,
            samples=self.samples,
            make_feed=transcribing.clip_feeds(self.draft, self.feeds) if self.draft else self.feeds,
            references=self._references(kept),
            result=self._result,
            folder=folder,
            changed_file=changed_file,
            order=order[share.of(len(order), self._unit)],
        )
        return Scoring(job)

    @property
    def _unit(self) -> int:
        """A share of whole batches and groups has the figures that one pass over all would give it."""
        assert self._task and self.samples
        return math.lcm(self._task.GROUP, self.samples.batch)

    @cached_property
    def _transcription(self) -> Transcription | None:
        return transcribing.transcription(self.draft, self.samples) if self.draft and self.samples else None

    @cached_property
    def _task(self) -> Task[Any] | None:
        if self.samples is None:
            return None
        if self.draft:
            return transcribing.transcripts(self.samples) if self._transcription else None
        return choose_task(self.model, self.samples, self.config, self.metrics)

    @cached_property
    def _result(self) -> AccuracyResult:
        """An unknown label is refused here."""
        assert self._task and self.samples
        return AccuracyResult(
            task=self._task.NAME,
            data=list(self.config.data),
            description=f"{self.samples.description}; {self.samples.preprocessing}",
            labelled=label_of(self._task, self.samples, 0) is not None,
            available=len(self.samples),
        )

    def _check(self, metric: str) -> None:
        samples, task = self.samples, self._task
        if self.draft and task is None:
            hint = "Remove it. A language model's perplexity is measured without generate."
            raise _unfit(metric, f"with {self.draft.program.kind} only transcripts are scored", hint)
        if samples is None:
            raise _unfit(metric, "there are no samples", _GIVE_SAMPLES)
        if task is None:
            raise _unfit(metric, "the model fits no known task", _OWN_METRIC)
        if metric != "drop" and metric not in task.METRICS:
            known = ", ".join(f"accuracy.{name}" for name in (*task.METRICS, "drop"))
            raise _unfit(metric, f"the model gives {task.NAME}", f"It has {known}.")
        if samples.kind == "tensors" and any(a.ndim and len(a) > 1 for a in samples.arrays(0).values()):
            hint = "Save one sample in each set, or all of them in one array."
            raise _unfit(metric, "a set of tensors holds a batch", hint)

    def _references(self, kept: KeptAnswers | None) -> dict[Source, Answerer]:
        """A model that the reference cannot load, such as a compiled one, has no `on_cpu` row."""
        references: dict[Source, Answerer] = {}
        try:
            if self.original:
                references["original"] = self._on_reference(self.original, kept)
        except FindingsError:
            raise
        except Exception as error:  # The runtime's exceptions share no narrower base.
            message = f"the reference cannot load {self.original}: {error_text(error)}"
            raise refusal("original_unfit", message, key="verify.against") from error
        if not self.model.info.contexts:
            with contextlib.suppress(Exception):  # The check of outputs has said why.
                references["on_cpu"] = self._on_reference(None, kept)
        if not references and not self._stands_alone:
            hint = "Give labels, or the original: --against MODEL"
            raise _unfit("drop", "there are no labels, and the reference cannot run the model", hint)
        return references

    @property
    def _stands_alone(self) -> bool:
        """Whether its figure means something with no other answers beside it."""
        return self._result.labelled or isinstance(self._task, Perplexity)

    def _on_reference(self, original: str | None, kept: KeptAnswers | None) -> Answerer:
        task, config = self._task, self.config
        assert task and self.samples
        if self.draft and self._transcription and isinstance(task, Transcripts):
            draft = transcribing.original_draft(self.read, config, original) if original else self.draft
            return transcribing.ProgramOnReference(task, draft, self._transcription, config.custom_ops, kept)
        if original:
            return Original(task, original, self.read(original), self.model, config, self.samples, kept)
        return OnReference(task, self.model, config.custom_ops, kept)


def _unfit(metric: str, why: str, hint: str) -> RefusedError:
    return refusal(
        "metric_unfit", f"accuracy.{metric} cannot be measured, since {why}", key="require", hint=hint
    )
