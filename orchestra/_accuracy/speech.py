"""Speech recognisers: the word error rate of a CTC model's or a decoder's transcripts."""

from __future__ import annotations

import itertools
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from orchestra._accuracy.task import Label, Score, Task, Tensors, first
from orchestra._base.findings import refusal
from orchestra._result.accuracy import Source


class Transcripts(Task[str]):
    NAME = "transcripts"
    METRICS = ("wer",)
    USES_LABELS = True

    def __init__(self, output: str, decode: Callable[[np.ndarray], str]) -> None:
        try:
            import jiwer
        except ImportError:
            message, hint = "word errors need the jiwer package", 'pip install "orchestra-ort[audio]"'
            raise refusal("metric_unfit", message, key="data", hint=hint) from None
        self.outputs = (output,)
        self._decode = decode
        self._align = jiwer.process_words

    def read(self, inputs: Tensors, outputs: Tensors) -> str:
        return normalised(self._decode(np.asarray(outputs[self.outputs[0]])[0]))

    def score(self, answers: Mapping[Source, str], label: Label) -> Iterator[Score]:
        said = first(answers) if label is None else normalised(str(label))
        yield Score("wer", {s: self._errors(said, heard) for s, heard in answers.items()}, len(said.split()))

    def harm(self, before: str, after: str, label: Label) -> float | None:
        if before == after:
            return None
        said = before if label is None else normalised(str(label))
        return self._errors(said, after) - self._errors(said, before)

    def in_words(self, answer: str, before: str) -> str:
        return answer

    def _errors(self, said: str, heard: str) -> int:
        if not (said and heard):
            return len((said or heard).split())
        found = self._align(said, heard)
        return int(found.substitutions + found.deletions + found.insertions)


def normalised(text: str) -> str:
    """Drop case and punctuation. An apostrophe inside a word stays."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    spaced = "".join(" " if unicodedata.category(c).startswith("P") and c != "'" else c for c in text)
    return " ".join(filter(None, (word.strip("'") for word in spaced.split())))


def ctc_decoder(tokens: Sequence[str], blank: str, delimiter: str) -> Callable[[np.ndarray], str]:
    """Give a greedy decoder of a clip's logits."""

    def decode(logits: np.ndarray) -> str:
        best = [int(index) for index, _ in itertools.groupby(logits.argmax(-1))]
        pieces = [tokens[index] for index in best if index < len(tokens) and tokens[index] != blank]
        text = "".join(piece for piece in pieces if not (piece.startswith("<") and piece.endswith(">")))
        return text.replace(delimiter, " ").replace("\u2581", " ")

    return decode
