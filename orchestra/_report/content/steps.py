"""What a report says of generations and streams."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from orchestra._report.content import phrases
from orchestra._report.content.labels import prefixed
from orchestra._report.document import (
    Block,
    Chart,
    ChartAxis,
    Charts,
    Notes,
    Section,
    Series,
    Table,
    TableRow,
    section,
)
from orchestra._result.run import CaseResult
from orchestra._result.session import SessionResult
from orchestra._result.steps import Continuation, GenerationResult, SpanResult, StageResult
from orchestra.plugin import CPU_PROVIDER

_STEP_TIME = ChartAxis(title="time of a step", unit="s")
_STAGE_HEADER = ("session", "stage", "provider", "nodes", "load", "of first token", "of next token")
_MOST_LINES = 6
_SHOWN_CHARACTERS = 240
_CACHES = {
    "growing": "a cache that grows",
    "shared": "one buffer as past and present",
    "fixed": "a cache of fixed length",
    "windowed": "a cache the size of its window",
}
_EDGES = {"window": "its window of {:,}", "chunk": "its chunk of {:,}", "wrap": "its cache's wrap at {:,}"}
_COVERS = [
    "The first token's time runs from the request's start, or under a rate from its arrival, through any "
    "encoder and the whole prompt, to the choice of that token. It leaves out tokenizing.",
    "A further token's time runs from the choice of the one before to its own: making and binding the "
    "inputs, the call, and finding the best logit on the host.",
    "Tokens a second are those of one generation, over its whole time, with the first token's.",
]
_STEP_COVERS = "A step's time covers binding its chunk and the state, the call, and reading its outputs."


def _sessions(cases: Sequence[CaseResult]) -> Iterator[tuple[str, SessionResult]]:
    return ((prefixed(case.id, name), session) for case in cases for name, session in case.sessions.items())


def summary(cases: Sequence[CaseResult]) -> list[Block]:
    """Give the figures that a screen shows under the table of sessions."""
    prompts: list[TableRow] = []
    streams: list[TableRow] = []
    stages: list[TableRow] = []
    notes: list[str] = []
    for label, session in _sessions(cases):
        if generation := session.generation:
            stages += _stage_rows(label, session, generation)
            prompts += _prompt_rows(label, generation)
            notes += [prefixed(label, line) for line in _generation_notes(generation)]
        for name, part in session.parts.items():
            if part.compile:
                notes.append(prefixed(label, name, f"compiled: {part.compile.path}"))
        if (stream := session.stream) and stream.step_s:
            count = session.requests * stream.steps
            times = (phrases.statistic(stream.step_s, name, count) for name in ("p50", "p99"))
            streams.append([label, f"{stream.steps:,}", *times, phrases.rate(stream.steps_per_s)])
    return [
        Table(["session", "prompt", "first token p50", "next token p50", "p99", "tokens/s"], prompts),
        Table(_STAGE_HEADER, stages).without_empty_columns(),
        Table(["session", "steps a stream", "step p50", "p99", "steps/s"], streams),
        Notes(notes),
    ]


def _stage_rows(label: str, session: SessionResult, generation: GenerationResult) -> Iterator[TableRow]:
    # A run that an earlier release stored has parts, and no stages.
    for stage in generation.stages or [StageResult(name=name, part=name) for name in session.parts]:
        own = replace(session, **vars(session.parts[stage.part])) if stage.part else session
        provider = stage.provider or session.provider
        if provider != session.provider:
            own = replace(own, provider=provider, chain=[{"name": CPU_PROVIDER, "options": {}}])
        times = (phrases.duration(each) for each in (own.load_s, stage.first_token_s, stage.next_token_s))
        yield [label, stage.name, provider, phrases.nodes(own), *times]


def _prompt_rows(label: str, generation: GenerationResult) -> Iterator[TableRow]:
    for prompt in generation.by_prompt:
        if prompt.generations:
            only_length = prompt.label in ("", f"prompt={prompt.prompt_tokens}")
            later = prompt.generations * (generation.steps - 1)
            yield [
                label,
                f"{prompt.prompt_tokens:,} tokens" if only_length else prompt.label,
                phrases.statistic(prompt.first_token_s, "p50", prompt.generations),
                *(phrases.statistic(prompt.next_token_s, name, later) for name in ("p50", "p99")),
                phrases.rate(prompt.tokens_per_s),
            ]


def _generation_notes(generation: GenerationResult) -> Iterator[str]:
    batch = f" in each of {generation.batch} sequences" if generation.batch > 1 else ""
    cache = _CACHES.get(generation.cache, generation.cache)
    line = f"a request generates {phrases.counted(generation.steps, 'token')}{batch}, with {cache}"
    yield (
        f"{line}; {phrases.rate(generation.tokens_per_s)} tokens/s in all"
        if generation.tokens_per_s
        else line
    )
    if crossed := [_EDGES[edge.kind].format(edge.length) for edge in generation.edges if edge.crossed]:
        yield f"the check goes past {' and '.join(crossed)}"
    continuations = generation.continuations[:_MOST_LINES]
    shown = next(
        (each for each in continuations if each.parts_at), continuations[0] if continuations else None
    )
    for each in continuations:
        yield prefixed(each.label, _parting(each))
        if each is shown:
            yield from (prefixed(each.label, line) for line in _texts(each))


def _parting(found: Continuation) -> str:
    if found.parts_at is None:
        return "left to itself, it generates the same tokens as the reference"
    return f"left to itself, it parts from the reference at token {found.parts_at:,}, which is no check"


def _texts(found: Continuation) -> Iterator[str]:
    if found.prompt is not None:
        cut = found.prompt[:-_SHOWN_CHARACTERS]  # The user's words follow what a chat template adds.
        yield f"prompt: {'…' if cut else ''}{_quoted(found.prompt[len(cut) :])}"
    if found.text is None:
        return
    if found.parts_at is None or found.reference_text is None:
        yield f"generated: {_quoted(found.text)}"
        return
    # A token may end inside a character, which the common text then spells otherwise.
    common = os.path.commonprefix([found.common_text or "", found.text, found.reference_text])  # noqa: RUF071 - no paths
    if common:
        yield f"both begin: {_quoted(common)}"
    yield f"generated: {_quoted(found.text[len(common) :])}"
    yield f"reference: {_quoted(found.reference_text[len(common) :])}"


def _quoted(text: str) -> str:
    return json.dumps(text[:_SHOWN_CHARACTERS], ensure_ascii=False) + (
        "…" if text[_SHOWN_CHARACTERS:] else ""
    )


def details(cases: Sequence[CaseResult], leading: Sequence[CaseResult]) -> Section:
    """The summary has the tables of the `leading` cases already."""
    charts: list[Chart] = []
    texts: list[TableRow] = []
    notes: list[str] = []
    for label, session in _sessions(cases):
        if generation := session.generation:
            lines = [_times(p.label or "p50", p.by_cache_length) for p in generation.by_prompt[:_MOST_LINES]]
            charts.append(_chart(f"{label}: step time against cache length", "tokens in the cache", lines))
            texts += [
                [prefixed(label, each.label), each.text, each.reference_text or ""]
                for each in generation.continuations
                if each.text is not None
            ]
            notes += _COVERS if generation.new_tokens else []
        elif stream := session.stream:
            charts.append(
                _chart(f"{label}: step time along the stream", "step", [_times("p50", stream.by_step)])
            )
            notes += [_STEP_COVERS] if stream.step_s else []
        errors = [
            Series(
                name if each.judged else f"{name} (a state)", list(zip(each.steps, each.errors, strict=True))
            )
            for name, each in list(session.step_errors.items())[:_MOST_LINES]
        ]
        wrong = [each.first_wrong_step for each in session.step_errors.values() if each.first_wrong_step]
        chart = Chart(
            title=f"{label}: error against the step",
            x=ChartAxis(title="step"),
            y=ChartAxis(title="largest error", log=True),
            series=[Series(s.label, [(x, y or None) for x, y in s.points]) for s in errors],
            marks=[(min(wrong), "first wrong")] if wrong else [],
        )
        charts.append(chart)
    drawn = [chart for chart in charts if any(y for series in chart.series for _, y in series.points)]
    return section(
        "Step by step",
        *summary([case for case in cases if case not in leading]),
        Charts(drawn),
        Table(["session", "generated", "reference"], texts),
        Notes(list(dict.fromkeys(notes))),
    )


def _times(label: str, spans: Sequence[SpanResult]) -> Series:
    return Series(label, [(span.position, span.p50_s) for span in spans], "dots")


def _chart(title: str, along: str, series: list[Series]) -> Chart:
    return Chart(title=title, x=ChartAxis(title=along), y=_STEP_TIME, series=[s for s in series if s.points])
