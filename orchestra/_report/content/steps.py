"""What a report says of generations and streams."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PureWindowsPath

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
from orchestra._result.session import PartResult, SessionResult
from orchestra._result.steps import Continuation, GenerationResult, SpanResult

_STEP_TIME = ChartAxis(title="time of a step", unit="s")
_MOST_LINES = 6
_SHOWN_CHARACTERS = 240
_CACHES = {
    "growing": "a cache that grows",
    "shared": "one buffer as past and present",
    "fixed": "a cache of fixed length",
}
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
    notes: list[str] = []
    for label, session in _sessions(cases):
        if generation := session.generation:
            prompts += _prompt_rows(label, generation)
            notes += [prefixed(label, line) for line in _generation_notes(generation)]
        notes += [prefixed(label, name, _part_note(part, session)) for name, part in session.parts.items()]
        if (stream := session.stream) and stream.step_s:
            count = session.requests * stream.steps
            times = (phrases.statistic(stream.step_s, name, count) for name in ("p50", "p99"))
            streams.append([label, f"{stream.steps:,}", *times, phrases.rate(stream.steps_per_s)])
    return [
        Table(["session", "prompt", "first token p50", "next token p50", "p99", "tokens/s"], prompts),
        Table(["session", "steps a stream", "step p50", "p99", "steps/s"], streams),
        Notes(notes),
    ]


def _part_note(part: PartResult, owner: SessionResult) -> str:
    nodes = phrases.nodes(replace(owner, **vars(part)))
    compiled = f"; compiled: {part.compile.path}" if part.compile else ""
    return (
        f"{PureWindowsPath(part.model).name}; nodes {nodes}; load {phrases.duration(part.load_s)}{compiled}"
    )


def _prompt_rows(label: str, generation: GenerationResult) -> Iterator[TableRow]:
    for prompt in generation.by_prompt:
        if prompt.generations:
            later = prompt.generations * (generation.steps - 1)
            yield [
                label,
                prompt.label.removeprefix("prompt=") or f"{prompt.prompt_tokens:,}",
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
    for each in generation.continuations[:_MOST_LINES]:
        yield from (prefixed(each.label, line) for line in _continuation(each))


def _continuation(found: Continuation) -> Iterator[str]:
    if found.parts_at is None:
        yield "left to itself, it generates the same tokens as the reference"
    else:
        yield f"left to itself, it parts from the reference at token {found.parts_at:,}, which is no check"
    if found.text is not None:
        yield f"generated: {_quoted(found.text)}"
    if found.reference_text is not None and found.parts_at is not None:
        yield f"reference: {_quoted(found.reference_text)}"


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
