"""Planning tests, several to a command."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import onnx

from orchestra._base.codec import to_json
from orchestra._base.findings import RefusedError
from orchestra._config.schema import SessionConfig
from orchestra._graph.model import Model, read_model
from orchestra._inputs.decoys import write_decoy
from orchestra._inputs.feeds import write_feeds
from orchestra._judge.checks import coarsest
from orchestra._optests.specimen import quantised_outputs
from orchestra._optests.traits import describe, value_traits
from orchestra._planning.session import plan_session
from orchestra._protocol import tensors
from orchestra._protocol.answers import Feed, Reference, Tolerance
from orchestra._protocol.channel import Channel
from orchestra._protocol.conformance import OPERATORS_SUITE, CaseFiles
from orchestra._protocol.optests import CaseJob, Limits, Prepared, Trial
from orchestra._protocol.sessions import CPU_PROVIDER, Opened, OpenRequest
from orchestra._result.tests import SuiteFacts
from orchestra._verify.references import differing, make_references

_READING = "reading the test case"
_BLANK = (
    '<ir_version: 8, opset_import: ["" : 17]> blank () => (float y) { y = Constant<value_float = 0.0>() }'
)


def write_blank_model(path: str) -> None:
    """A model to choose the provider with: whatever is refused for it is refused for every case."""
    Path(path).write_bytes(onnx.parser.parse_model(_BLANK).SerializeToString())


def prepare_cases(
    cases: Mapping[str, CaseFiles],
    config: SessionConfig,
    request: OpenRequest,
    opened: Opened,
    suite: str,
    channel: Channel,
) -> None:
    """`cases` are keyed by the start of the paths of their tensor files."""
    channel.phase(_READING)
    tolerance = config.checks.tolerance("")
    for start, files in cases.items():
        own = config.model_copy(update={"model": files.model, "data": list(files.data)})
        channel.item(_prepare(own, request, opened, suite, tolerance, Path(start), channel))


def _prepare(
    config: SessionConfig,
    request: OpenRequest,
    opened: Opened,
    suite: str,
    tolerance: Tolerance,
    start: Path,
    channel: Channel,
) -> Prepared:
    operators: tuple[str, ...] = ()
    facts = SuiteFacts(suite=suite)
    try:
        model = read_model(config.model)
        operators = tuple(sorted(model.info.operators))
        facts = describe(model, suite)
        planned, inputs = plan_session(model, config, request, opened)
        if gaps := [finding for finding in planned.findings if finding.code == "data_incomplete"]:
            raise RefusedError(*(replace(finding, severity="error") for finding in gaps))
        feeds = write_feeds(model, config, inputs, 0, start.parent, f"{start.name}-")
    except RefusedError as error:
        return Prepared(findings=error.findings, operators=operators, facts=facts)
    references = _references(model, feeds.timed, request.settings.name, channel)
    if model.random_ops or not all(reference.recorded for reference in references):
        channel.phase(_READING)
    if len(feeds.timed) == 1 and planned.plan.translation.chain[0].name != CPU_PROVIDER:
        feeds = replace(feeds, timed=(replace(feeds.timed[0], decoy=write_decoy(feeds.timed[0].path)),))
    job = CaseJob(model=planned.plan.model, translation=planned.plan.translation, feeds=feeds)
    limits = Limits(
        tolerance=tolerance,
        precision=planned.precision,
        arithmetic=coarsest(job.translation.precision, config.checks.precision or "fp32"),
        function_bits=job.translation.function_bits,
    )
    if suite == OPERATORS_SUITE and model.proto:
        limits = replace(limits, quantised=tuple(quantised_outputs(model.proto)))
    if suite and feeds.timed:
        facts.traits += value_traits(tensors.load(feeds.timed[0].path).values())
    return Prepared(
        job=to_json(job),
        translation=job.translation,
        findings=planned.findings,
        operators=operators,
        facts=facts,
        trial=Trial(model=config.model, feeds=feeds.timed, references=tuple(references), limits=limits),
    )


def _references(model: Model, feeds: tuple[Feed, ...], session: str, channel: Channel) -> list[Reference]:
    if not model.random_ops:
        return make_references(model, feeds, session, channel)
    drawn = make_references(model, tuple(replace(feed, recorded=None) for feed in feeds), session, channel)
    return [_unless_random(model, *pair) for pair in zip(feeds, drawn, strict=True)]


def _unless_random(model: Model, feed: Feed, drawn: Reference) -> Reference:
    """A random model's recorded output counts only if the reference gives it too, twice running.

    Two draws of a few bits often agree by chance, so agreeing with itself is not enough.
    """
    if feed.recorded is None:
        return drawn
    recorded = Reference(path=feed.recorded, recorded=tensors.names(feed.recorded))
    computed = tensors.load(drawn.path) if drawn.path else {}
    repeated = computed.keys() - {*differing(computed, tensors.load(feed.recorded)), *drawn.unstable}
    return replace(
        recorded,
        unstable=tuple(name for name in recorded.recorded if name not in repeated),
        spreads=drawn.spreads,
        reason=f"the model is random (it has {', '.join(model.random_ops)}), and the recording is one draw",
    )
