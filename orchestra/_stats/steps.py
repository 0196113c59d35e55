"""The figures of generations and streams, from the histograms of their steps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import fmean

from orchestra._result.session import SessionResult
from orchestra._result.steps import GenerationResult, SpanResult, StreamResult, part_name, spans, stage_name
from orchestra._stats.histogram import Histogram


def fill_steps(session: SessionResult, parts: Mapping[str, Histogram], elapsed_s: float) -> None:
    """Take the histograms of steps out of `parts`, for a session that has any."""
    if not (session.generation or session.stream):
        return
    names = _names(session)
    own = {name: parts[name] for group in names.values() for name in group if name in parts}
    session.step_histograms = {name: histogram.to_json() for name, histogram in own.items()}
    if session.generation:
        _fill_generation(session.generation, own, elapsed_s)
        _fill_stages(session.generation, parts)
        session.generation.first_token_s = timing(session, "first_token").summary()
        session.generation.next_token_s = timing(session, "next_token").summary()
    elif session.stream:
        _fill_stream(session.stream, own, elapsed_s)


def timing(session: SessionResult, name: str) -> Histogram:
    """Give the histogram of `first_token`, `next_token` or `step`. It is empty if the session has none."""
    stored = (session.step_histograms.get(part) for part in _names(session).get(name, ()))
    return Histogram.merged(Histogram.from_json(data) for data in stored if data)


def _names(session: SessionResult) -> dict[str, list[str]]:
    if generation := session.generation:
        labels = [prompt.label for prompt in generation.by_prompt]
        later = [part_name(label, span.start) for label in labels for span in spans(1, generation.steps)]
        return {"first_token": [part_name(label, 0) for label in labels], "next_token": later}
    if stream := session.stream:
        every = spans(0, stream.steps)
        return {"step": [part_name(label, span.start) for label in stream.labels for span in every]}
    return {}


def _by_span(
    parts: Mapping[str, Histogram], labels: Sequence[str], start: int, stop: int
) -> dict[range, Histogram]:
    return {
        span: Histogram.merged(parts.get(part_name(label, span.start), Histogram()) for label in labels)
        for span in spans(start, stop)
    }


def _course(by_span: Mapping[range, Histogram], offset: int) -> list[SpanResult]:
    return [
        SpanResult(position=fmean(span) + offset, p50_s=times.percentile(50), p90_s=times.percentile(90))
        for span, times in by_span.items()
        if times.count
    ]


def _fill_generation(generation: GenerationResult, parts: Mapping[str, Histogram], elapsed_s: float) -> None:
    generation.prompt_tokens = generation.new_tokens = 0
    for prompt in generation.by_prompt:
        first = parts.get(part_name(prompt.label, 0), Histogram())
        by_span = _by_span(parts, [prompt.label], 1, generation.steps)
        later = Histogram.merged(by_span.values())
        made = first.count * generation.steps * generation.batch
        prompt.generations, prompt.first_token_s = first.count, first.summary()
        prompt.next_token_s = later.summary()
        prompt.tokens_per_s = made / (first.sum_s + later.sum_s) if made else None
        prompt.by_cache_length = _course(by_span, prompt.cached_tokens - 1)
        generation.prompt_tokens += first.count * prompt.prompt_tokens * generation.batch
        generation.new_tokens += made
    generation.tokens_per_s = generation.new_tokens / elapsed_s if generation.new_tokens else None


def _fill_stages(generation: GenerationResult, parts: Mapping[str, Histogram]) -> None:
    for stage in generation.stages:
        if (first := parts.get(stage_name(stage.part, later=False))) and first.count:
            stage.first_token_s = first.sum_s / first.count
        if (later := parts.get(stage_name(stage.part, later=True))) and later.count:
            stage.next_token_s = later.sum_s / later.count / (generation.steps - 1)


def _fill_stream(stream: StreamResult, parts: Mapping[str, Histogram], elapsed_s: float) -> None:
    by_span = _by_span(parts, stream.labels, 0, stream.steps)
    every = Histogram.merged(by_span.values())
    stream.step_s, stream.by_step = every.summary(), _course(by_span, 1)
    stream.steps_per_s = every.count / elapsed_s if every.count else None
