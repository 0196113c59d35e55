"""Scoring conversions against their original, all on the reference."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from orchestra._accuracy.choosing import choose_task, label_of
from orchestra._accuracy.references import Answerer, OnReference, Original
from orchestra._accuracy.scorer import Scorer
from orchestra._accuracy.task import Task
from orchestra._adapt.parts import in_batches
from orchestra._base.findings import refusal
from orchestra._config.schema import SessionConfig
from orchestra._data.samples import Samples
from orchestra._graph.model import Model
from orchestra._inputs.sample_feeds import SampleFeeds
from orchestra._result.accuracy import MetricResult


class ConversionScorer:
    """`model` is the original once it has been rewritten, whose inputs every conversion has."""

    def __init__(
        self, original: Model, model: Model, config: SessionConfig, samples: Samples, indices: list[int]
    ) -> None:
        self._original, self._model, self._config = original, model, config
        self._samples, self._indices = samples, indices
        self._feeds = SampleFeeds(model, config, samples)
        label_of(self._new_task(), samples, 0)  # Refuse an unknown task or label before the long work.

    def score(self, conversion: Model) -> tuple[str, MetricResult]:
        """Give the task's main metric."""
        task = self._new_task()
        answers = self._answers(OnReference(task, conversion, self._config.custom_ops))
        scorer = Scorer(task)
        for index, before, after in zip(self._indices, self._originals, answers, strict=True):
            label = label_of(task, self._samples, index)
            scorer.add(index, self._samples[index].name, label, {"original": before, "value": after})
        return next(iter(scorer.metrics().items()))

    @cached_property
    def _originals(self) -> list[Any]:
        source = str(self._config.checks.against)
        task = self._new_task()
        return self._answers(Original(task, source, self._original, self._model, self._config, self._samples))

    def _answers(self, reference: Answerer) -> list[Any]:
        answers = []
        for batch in in_batches(self._indices, self._samples.batch):
            answers += reference.answers(batch, self._feeds(*batch))
        return answers

    def _new_task(self) -> Task[Any]:
        if task := choose_task(self._model, self._samples, self._config):
            return task
        message = "no conversion can be scored, since the model fits no known task"
        hint = 'Give a metric of your own: --set verify.metric="file.py:function"'
        raise refusal("metric_unfit", message, key="model", hint=hint)
