"""Language models: the perplexity of each text, with every token scored from those before it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from orchestra._accuracy.task import Label, Score, Task, Tensors, first
from orchestra._base.findings import refusal
from orchestra._result.accuracy import Source

_MOST_NATS = 100.0  # What a token costs if its logits are not numbers.
_CHANGED_NATS = 0.05


@dataclass(frozen=True)
class Loss:
    nats: float
    tokens: int

    @property
    def mean(self) -> float:
        return self.nats / max(self.tokens, 1)


class Perplexity(Task[Loss]):
    NAME = "next tokens"
    METRICS = ("perplexity",)

    def __init__(self, output: str, ids: str, mask: str | None = None) -> None:
        self.outputs = (output,)
        self._ids = ids
        self._mask = mask

    @np.errstate(all="ignore")
    def read(self, inputs: Tensors, outputs: Tensors) -> Loss:
        ids, logits = np.asarray(inputs[self._ids])[0], np.asarray(outputs[self.outputs[0]])[0]
        real = np.asarray(inputs[self._mask])[0] != 0 if self._mask else np.ones(len(ids), bool)
        if not len(ids) == len(logits) == len(real):
            message = (
                f"perplexity needs logits and a mask for each of a text's {len(ids)} tokens and no other"
            )
            hint = f"There are {len(logits)} rows of logits, and the mask covers {len(real)} tokens."
            raise refusal("metric_unfit", message, key="data", hint=hint)
        places, nats = np.flatnonzero(real[:-1] & real[1:]), 0.0
        for place in places:
            row = logits[place].astype(np.float32)
            row -= row.max()
            nats += float(np.fmin(np.log(np.exp(row).sum()) - row[ids[place + 1]], _MOST_NATS))
        return Loss(nats, len(places))

    def score(self, answers: Mapping[Source, Loss], label: Label) -> Iterator[Score]:
        if any(each.tokens != first(answers).tokens for each in answers.values()):
            message = (
                "the two models cut or tokenise a text differently, so their perplexities do not compare"
            )
            raise refusal("original_unfit", message, key="verify.against", hint="Set preprocess.tokens.")
        if tokens := first(answers).tokens:
            yield Score("perplexity", {source: each.nats for source, each in answers.items()}, tokens)

    def harm(self, before: Loss, after: Loss, label: Label) -> float | None:
        rise = after.mean - before.mean
        return rise if abs(rise) > _CHANGED_NATS else None

    def in_words(self, answer: Loss, before: Loss) -> str:
        return f"perplexity {np.exp(answer.mean):.4g}"
