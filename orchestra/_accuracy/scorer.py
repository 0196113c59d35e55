"""Adding up a task's scores, sample by sample."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from orchestra._accuracy.task import Label, Score, Task, first
from orchestra._result.accuracy import SOURCES, ChangedSample, MetricResult, Source
from orchestra._stats import paired


class Scorer:
    """Give it each sample's answers, as `task.read` makes them. It keeps sums, and what changed.

    To score a candidate against an original: `add(0, name, label, {"original": one, "value": other})`.
    """

    def __init__(self, task: Task[Any]) -> None:
        self.task = task
        self.samples = 0
        self._sums: dict[str, dict[str, float]] = {metric: {} for metric in task.METRICS}

    def add(self, index: int, name: str, label: Label, answers: Mapping[Source, Any]) -> ChangedSample | None:
        """Score a sample, and describe it if its answer as run is not the first source's."""
        task, answers = self.task, {source: answers[source] for source in SOURCES if source in answers}
        self._take(task.score(answers, label))
        self.samples += 1
        before = first(answers)
        harm = task.harm(before, answers["value"], label) if len(answers) > 1 else None
        if harm is None:
            return None
        words: dict[str, str] = {source: task.in_words(each, before) for source, each in answers.items()}
        return ChangedSample(
            name=name, index=index, harm=harm, label=task.label_in_words(label), answers=words
        )

    def metrics(self, *, final: bool = True) -> dict[str, MetricResult]:
        """Give the figures so far. The first is the task's main one."""
        if final:
            self._take(self.task.remaining())
        return {metric: paired.summarise(metric, sums) for metric, sums in self._sums.items() if sums}

    def _take(self, scores: Iterable[Score]) -> None:
        for score in scores:
            paired.add_sample(self._sums[score.metric], score.values, score.weight)
