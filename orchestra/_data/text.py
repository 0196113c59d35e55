"""Text as a model's inputs: tokens, or the strings themselves."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from orchestra._base.findings import refusal
from orchestra._config.preprocess import PreprocessConfig
from orchestra._data.convert import numpy_type
from orchestra._data.exporter import CONFIG, Exporter
from orchestra._data.fitting import fixed_size, only_input
from orchestra._data.sample import Arrays, Sample
from orchestra._graph.index import is_integer
from orchestra._models.export_files import TOKENIZER
from orchestra.plugin import Tensor

_IDS = ("input_ids", "input_word_ids", "token_ids", "tokens", "ids")
_MASKS = ("attention_mask", "input_mask", "mask")
_SEGMENTS = ("token_type_ids", "segment_ids", "input_type_ids")
_LIMITS = (
    ("sentence_bert_config.json", "max_seq_length"),
    ("tokenizer_config.json", "model_max_length"),
    (CONFIG, "max_position_embeddings"),
    (CONFIG, "n_positions"),
)
_NO_LIMIT = 1 << 30
"""transformers writes 1e30 for none."""


class StringPreprocessor:
    description = "fed as strings"

    def __init__(self, inputs: Sequence[Tensor]) -> None:
        self._input = only_input([t for t in inputs if t.dtype == "string"], inputs, "text", ("text",))

    def __call__(self, samples: Sequence[Sample]) -> Arrays:
        if samples[0].text_pair is not None:
            raise refusal("data_type", "it holds pairs of texts, and the model takes one string", key="data")
        shape = (-1, *[1] * (len(self._input.shape or (1,)) - 1)) if self._input.shape != () else ()
        return {self._input.name: np.array([sample.text for sample in samples], object).reshape(shape)}


class TextPreprocessor:
    def __init__(self, inputs: Sequence[Tensor], exporter: Exporter, asked: PreprocessConfig) -> None:
        rows = [t for t in inputs if len(t.shape or ()) in (1, 2)]
        fitting = [t for t in rows if is_integer(t.dtype) and _stem(t) not in (*_MASKS, *_SEGMENTS)]
        self._ids = only_input(fitting, inputs, "text", [t.name for t in fitting if _stem(t) in _IDS])
        self._others = [t for t in rows if _stem(t) in (*_MASKS, *_SEGMENTS)]
        path = Path(asked.tokenizer) if asked.tokenizer else exporter.find(TOKENIZER)
        self.tokenizer, self._padding = read_tokenizer(path)
        self._length = fixed_size(self._ids, -1)
        self._most, source = self._limit(exporter, asked)
        settings = exporter.settings("tokenizer_config.json")
        self._pads_left = settings.get("padding_side") == "left"
        self._pad_id = self._find_pad_id(settings.get("pad_token"))
        self.description = f"tokenised by {path.name if path else ''}"
        if self._most:
            self.description += f", cut at {self._most:,} tokens ({source})"
        if self._length:
            self.description += f", padded to {self._length:,}"

    def _limit(self, exporter: Exporter, asked: PreprocessConfig) -> tuple[int | None, str]:
        if asked.tokens and asked.tokens > (self._length or asked.tokens):
            message = f'is {asked.tokens:,}, and "{self._ids.name}" has room for {self._length:,}'
            raise refusal("bad_preprocess", message, key="preprocess.tokens")
        if asked.tokens:
            return asked.tokens, "preprocess.tokens"
        limits = [(self._length, "the model's length")] if self._length else []
        for file, key in _LIMITS:
            if type(limit := exporter.settings(file).get(key)) is int and 0 < limit < _NO_LIMIT:
                if file == CONFIG and "roberta" in str(exporter.settings(file).get("model_type")):
                    limit -= 2  # Its positions start at 2.
                limits.append((limit, f"{key} in {file}"))
        return min(limits) if limits else (None, "")

    def _find_pad_id(self, token: Any) -> int:
        token = token.get("content") if isinstance(token, dict) else token
        if self._padding and not token:
            return int(self._padding.pad_id)
        found = (self.tokenizer.token_to_id(str(each)) for each in (token or "", "[PAD]", "<pad>"))
        return next((each for each in found if each is not None), 0)

    def __call__(self, samples: Sequence[Sample]) -> Arrays:
        encodings = [self._encode(sample) for sample in samples]
        length = self._length or max(map(len, encodings))
        ids = np.full((len(samples), length), self._pad_id, np.int64)
        mask, segments = np.zeros_like(ids), np.zeros_like(ids)
        for row, each in enumerate(encodings):
            place = slice(length - len(each), None) if self._pads_left else slice(len(each))
            ids[row, place], mask[row, place], segments[row, place] = each.ids, 1, each.type_ids
        made = [(self._ids, ids), *((t, mask if _stem(t) in _MASKS else segments) for t in self._others)]
        return {
            tensor.name: (rows if len(tensor.shape or ()) == 2 else rows[0]).astype(numpy_type(tensor.dtype))
            for tensor, rows in made
        }

    def _encode(self, sample: Sample) -> Any:
        from tokenizers import Truncation

        text = sample.text if sample.text_pair is None else (sample.text, sample.text_pair)
        try:
            encoding = self.tokenizer.encode(text, truncation=Truncation(self._most) if self._most else None)
            if not 0 < len(encoding) <= (self._most or _NO_LIMIT):
                raise ValueError(f"it makes {len(encoding)} tokens")
        except Exception as error:  # The library raises nothing narrower.
            raise refusal("bad_preprocess", f"cannot tokenise {sample.name}: {error}", key="data") from error
        return encoding


def _stem(tensor: Tensor) -> str:
    """TensorFlow's names end in ":0"."""
    return tensor.name.partition(":")[0].lower()


@functools.lru_cache(maxsize=4)
def read_tokenizer(path: Path | None) -> tuple[Any, Any]:
    """Give a tokenizer that neither pads nor cuts, and the padding that its file asks for."""
    if path is None:
        message = f"text needs a {TOKENIZER} beside the model, and there is none"
        hint = "Copy it from the model's source, or name one in preprocess.tokenizer."
        raise refusal("no_tokenizer", message, key="data", hint=hint)
    try:
        from tokenizers import Tokenizer

        found = Tokenizer.from_str(path.read_text(encoding="utf-8-sig"))
        padding, found.padding, found.truncation = found.padding, None, None
        return found.compile(), padding
    except ImportError:
        message, hint = "text needs the tokenizers package", 'pip install "orchestra-ort[text]"'
        raise refusal("no_tokenizer", message, key="data", hint=hint) from None
    except Exception as error:  # The library raises nothing narrower.
        raise refusal("no_tokenizer", f"cannot read {path}: {error}", key="data") from None
