"""Transcribing clips with an encoder and a decoder, such as Whisper's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from orchestra._accuracy.kept import Answer, KeptAnswers
from orchestra._accuracy.references import Feed
from orchestra._accuracy.speech import Transcripts
from orchestra._base.findings import refusal
from orchestra._config.programs import GenerateConfig
from orchestra._config.schema import SessionConfig
from orchestra._data.exporter import CONFIG
from orchestra._data.samples import Samples
from orchestra._data.text import read_tokenizer
from orchestra._graph.model import Model
from orchestra._inputs.sample_feeds import SampleFeeds
from orchestra._models.export_files import TOKENIZER
from orchestra._programs.drafts import Draft
from orchestra._programs.plan import draft_program
from orchestra._programs.reference import open_stepper
from orchestra._protocol.accuracy import Transcription
from orchestra._protocol.programs import PROMPT, TOKENS
from orchestra._reference.session import reference_session
from orchestra._runtime.transcribing import tokens_until

_USUAL_CONTEXT = 448


def transcription(draft: Draft, samples: Samples) -> Transcription | None:
    """Say when a transcript ends, or give None if the program makes none."""
    settings, program = samples.exporter.settings(CONFIG), draft.program
    end = settings.get("eos_token_id")
    if samples.kind != "sound" or not program.encoder or end is None or samples.batch > 1:
        return None
    context = settings.get("max_target_positions") or _USUAL_CONTEXT
    room = program.later.capacity or context
    prompt: Any = draft.make_feed(0, 0)[PROMPT]
    if isinstance(start := settings.get("decoder_start_token_id"), int) and start not in prompt[0]:
        message = f"the decoder would start without the token {start}, which {CONFIG} names"
        hint = f"Put {CONFIG} beside the model, or give its tokens in generate.prompt."
        raise refusal("metric_unfit", message, key="generate", hint=hint)
    return Transcription(steps=room - prompt.shape[1], ends=tuple(end) if isinstance(end, list) else (end,))


def transcripts(samples: Samples) -> Transcripts:
    tokenizer, _ = read_tokenizer(samples.exporter.find(TOKENIZER))
    return Transcripts(TOKENS, lambda tokens: tokenizer.decode(tokens.tolist(), skip_special_tokens=True))


def clip_feeds(draft: Draft, feeds: SampleFeeds) -> Callable[..., Feed]:
    first = draft.make_feed(0, 0)
    return lambda *indices: first | feeds(*indices)


def original_draft(read: Callable[[str], Model], config: SessionConfig, source: str) -> Draft:
    """Its encoder is the one that lies beside it."""
    asked = config.generate
    if isinstance(asked, GenerateConfig):
        asked = asked.model_copy(update={"encoder": None, "prefill": None, "embedding": None})
    return draft_program(read, config.model_copy(update={"model": source, "generate": asked}), {})


class ProgramOnReference:
    def __init__(
        self,
        task: Transcripts,
        draft: Draft,
        until: Transcription,
        custom_ops: str | None,
        kept: KeptAnswers | None,
    ) -> None:
        self._task = task
        self._program = replace(draft.program, steps=until.steps)
        self._ends = until.ends
        self._sessions = {
            part: reference_session(model.info.path, custom_ops, for_many_samples=True)
            for part, model in draft.models.items()
        }
        self._answer: Answer = self._run
        if kept:
            self._answer = kept.remembering(self._run, [*draft.models.values()], (custom_ops, until))

    def answers(self, indices: Sequence[int], feed: Feed) -> list[Any]:
        return [self._task.read(feed, self._answer(feed))]

    def _run(self, feed: Feed) -> Feed:
        with open_stepper(self._program, self._sessions, feed) as stepper:
            return tokens_until(stepper, feed, self._ends)
