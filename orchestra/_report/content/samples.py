"""Accuracy on the user's samples: whose loss it is, and which samples changed."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import PureWindowsPath

from orchestra._base.units import format_duration, format_size
from orchestra._judge.accuracy import drop_text
from orchestra._report.content import phrases
from orchestra._report.content.labels import prefixed, sessions
from orchestra._report.document import Block, Gallery, Notes, Picture, Section, Table, section
from orchestra._result.accuracy import ACCURACY_METRICS, SOURCES, AccuracyResult, ChangedSample, Source
from orchestra._result.run import Result
from orchestra._result.session import SessionResult

_MOST_NAMED = 3
_LONGEST_WORDS = 40


def summary(result: Result) -> list[Block]:
    blocks: list[Block] = []
    several = len(list(sessions(result))) > 1
    for label, session, accuracy in _measured(result):
        caption = _caption(accuracy)
        blocks.append(_figures(session, accuracy, prefixed(label, caption) if several else caption))
        blocks.append(Notes([*_losses(session, accuracy), *_caveats(accuracy), *_worst(accuracy)]))
    return blocks


def details(result: Result) -> Section:
    blocks: list[Block] = []
    for label, session, accuracy in _measured(result):
        caption = prefixed(label, _caption(accuracy))
        blocks.append(_figures(session, accuracy, caption, intervals=True))
        titles, worst = _titles(session, accuracy), accuracy.worst
        blocks.append(Gallery([Picture(each.thumbnail, _change(each)) for each in worst if each.thumbnail]))
        rows = [[each.name, each.label, *(each.answers.get(s, "") for s in titles)] for each in worst]
        caption = "The samples that changed, worst first"
        if len(worst) < accuracy.changed:
            caption = f"The worst {len(worst):,} of the {accuracy.changed:,} samples that changed"
        blocks.append(Table(["sample", "label", *titles.values()], rows, caption))
        blocks.append(Notes([f"data: {path}" for path in accuracy.data]))
        blocks.append(Table(["model", "SHA-256"], _hashes(session)))
    return section("Accuracy", *blocks)


def in_sentences(session: SessionResult) -> Iterator[str]:
    """Give the same facts for a format that has no tables."""
    if not (session.accuracy and session.accuracy.metrics):
        return
    table = _figures(session, session.accuracy, _caption(session.accuracy), intervals=True)
    yield table.caption
    for title, *cells in table.rows:
        yield f"{title}: " + ", ".join(f"{a} {b}" for a, b in zip(table.header[1:], cells, strict=True) if b)
    yield from (f"{model}: SHA-256 {digest}" for model, digest in _hashes(session))


def _hashes(session: SessionResult) -> list[tuple[str, str]]:
    original = [(session.original.model, session.original.sha256)] if session.original else []
    return [*original, (session.model, session.model_sha256 or "")]


def _measured(result: Result) -> Iterator[tuple[str, SessionResult, AccuracyResult]]:
    for label, _, session in sessions(result):
        if session.accuracy and session.accuracy.metrics:
            yield label, session, session.accuracy


def _name(path: str) -> str:
    return PureWindowsPath(path).name or path  # Windows paths split at either kind of slash.


def _caption(accuracy: AccuracyResult) -> str:
    if accuracy.samples < accuracy.available:
        return f"{accuracy.samples:,}, taken at random, of {accuracy.description}"
    return accuracy.description


def _titles(session: SessionResult, accuracy: AccuracyResult) -> dict[Source, str]:
    own, original = _name(session.model), _name(session.original.model) if session.original else ""
    if own == original:
        original = "the original"
    titles: dict[Source, str] = {
        "original": f"{original} on the reference",
        "on_cpu": f"{own} on the reference",
        "value": f"{own} on {phrases.ran_on(session)}",
    }
    main = next(iter(accuracy.metrics.values()))
    return {source: titles[source] for source in SOURCES if getattr(main, source) is not None}


def _figures(
    session: SessionResult, accuracy: AccuracyResult, caption: str, *, intervals: bool = False
) -> Table:
    header = ["model", "size", *(ACCURACY_METRICS[name].title for name in accuracy.metrics)]
    timed = bool(session.latency_s) and not session.simulated
    rows: list[list[str]] = []
    for source, title in _titles(session, accuracy).items():
        size = (
            session.original.size_bytes if session.original and source == "original" else session.model_bytes
        )
        row = [title, format_size(size) if size else phrases.NONE]
        for name, metric in accuracy.metrics.items():
            spell, interval = ACCURACY_METRICS[name].format, getattr(metric, f"{source}_interval")
            ends = f" ({' to '.join(map(spell, interval))})" if intervals and interval else ""
            if not rows and metric.drop is not None and _is_agreement(name, accuracy):
                ends = ""  # The first row agrees with itself for certain.
            row.append(spell(getattr(metric, source)) + ends)
        if timed:
            speed = [phrases.latency(session, "p50"), phrases.rate(session.throughput_per_s)]
            row += speed if source == "value" else ["", ""]
        rows.append(row)
    return Table([*header, "p50", "requests/s"] if timed else header, rows, caption)


def _is_agreement(metric: str, accuracy: AccuracyResult) -> bool:
    return metric == "same_class" or not (accuracy.labelled or metric in ("perplexity", "score"))


def _losses(session: SessionResult, accuracy: AccuracyResult) -> Iterator[str]:
    name, main = next(iter(accuracy.metrics.items()))
    parts = [
        f"{whose} {'gains' if drop < 0 else 'loses'} {drop_text(name, drop, interval)}"
        for whose, drop, interval in (
            ("the conversion", main.conversion_drop, main.conversion_drop_interval),
            (phrases.ran_on(session), main.provider_drop, main.provider_drop_interval),
        )
        if drop is not None
    ]
    if not parts and main.drop is not None:
        way = "gain" if main.drop < 0 else "lose"
        amount = drop_text(name, main.drop, main.drop_interval)
        parts = [f"the conversion and {phrases.ran_on(session)} together {way} {amount}"]
    intervals = ", with 95% intervals" if main.drop_interval else ""
    if parts:
        yield f"In {ACCURACY_METRICS[name].title}, {', and '.join(parts)}{intervals}."


def _caveats(accuracy: AccuracyResult) -> Iterator[str]:
    if not accuracy.labelled and accuracy.metrics.keys() & {"top1", "wer"}:
        yield "With no labels, the first row's answers stand in for them. A changed answer may be no worse."
    if len(accuracy.machines) > 1:
        yield (
            "Shared out: "
            + phrases.listed([f"{n:,} on {name}" for name, n in accuracy.machines.items()])
            + "."
        )
    if accuracy.time_limit_s:
        yield f"No more samples fitted in {format_duration(accuracy.time_limit_s)} (verify.max_duration)."


def _worst(accuracy: AccuracyResult) -> Iterator[str]:
    if not accuracy.worst:
        return
    named = "; ".join(map(_change, accuracy.worst[:_MOST_NAMED]))
    count = "1 answer" if accuracy.changed == 1 else f"{accuracy.changed:,} answers"
    yield f"{count} changed ({accuracy.changed_file}). Worst: {named}"


def _change(sample: ChangedSample) -> str:
    before, *_, after = sample.answers.values()
    if max(len(before), len(after)) > _LONGEST_WORDS:  # Show two transcripts from where they part.
        alike = os.path.commonprefix([before, after]).rfind(" ") + 1  # noqa: RUF071 - they are no paths
        before, after = ("..." * bool(alike) + text[alike:] for text in (before, after))
    return f"{sample.name} ({_shortened(before)}, now {_shortened(after)})"


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_WORDS else text[: _LONGEST_WORDS - 3] + "..."
