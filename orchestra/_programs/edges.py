"""The lengths past which a decoder does something new, and a generation that crosses them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from orchestra._base.machine import memory_limit_bytes
from orchestra._graph.walk import attribute
from orchestra._programs.cache import Cache
from orchestra._programs.drafts import Draft
from orchestra._programs.forms.layout import Export, Stage
from orchestra._protocol import tensors
from orchestra._protocol.answers import Feed
from orchestra._protocol.programs import PROMPT, Edge, Program
from orchestra._protocol.traces import Crossing
from orchestra._result.steps import EdgeResult
from orchestra.plugin import Finding

_STEPS = 24  # Enough for a window's buffer, with its usual slack, to fill up and evict.
_MOST_PROMPT_TOKENS = 1536
_NAMES = {
    "window": "its window of {:,} positions",
    "chunk": "the end of its prompt's first chunk of {:,} tokens",
    "wrap": "the wrap of its cache at {:,} positions",
}


def find_edges(export: Export, stages: Sequence[Stage], cache: Cache, chunk: int | None) -> tuple[Edge, ...]:
    """A window that the export states counts too: the graph may build it into a mask, or have lost it."""
    indexes = filter(None, (stage.model.index for stage in stages))
    nodes = (node for index in indexes for node in index.producers.values() if "Attention" in node.op_type)
    windows = {attribute(node, "local_window_size", 0) for node in nodes}
    windows |= {export.files.window() or 0, (export.genai and export.genai.window) or 0}
    wraps = {*cache.window_lengths.values(), (cache.is_ring and cache.capacity) or 0}
    edges = [Edge(kind="window", length=size) for size in sorted(windows) if size > 0]
    edges += [Edge(kind="wrap", length=size) for size in sorted(wraps) if size]
    return (*edges, Edge(kind="chunk", length=chunk)) if chunk and chunk > 1 else tuple(edges)


def _beyond(edge: Edge) -> int:
    """Give a length well past the edge. A window that has lost few positions changes little."""
    return edge.length + max(2, edge.length // 4)


def _crosses(edge: Edge, prompt: int, steps: int) -> bool:
    if edge.kind == "chunk":
        return prompt > edge.length
    return prompt + steps - 1 > edge.length


def plan_crossing(draft: Draft, other: Program | None, like: Feed) -> Crossing:
    """Plan one generation past every edge, of this model or the `other`, that the timed ones miss."""
    programs = [draft.program, other] if other else [draft.program]
    assert draft.generation is not None
    timed, steps = max(prompt.cached_tokens for prompt in draft.generation.by_prompt), draft.program.steps
    context = min((each.context for each in programs if each.context), default=1 << 62)
    longest = min((each.longest_prompt for each in programs if each.longest_prompt), default=context)
    # An edge at the context's end is one that no request can meet.
    edges = [
        e
        for e in dict.fromkeys(e for each in programs for e in each.edges)
        if _crosses(e, longest, context - longest)
    ]
    logits_bytes = 4 * draft.generation.batch * (draft.vocabulary or 1)
    affordable = min(_MOST_PROMPT_TOKENS, memory_limit_bytes() // 8 // logits_bytes)
    short = [edge for edge in edges if not _crosses(edge, timed, steps) or timed + steps < _beyond(edge)]
    near = [edge for edge in short if edge.length < affordable]
    crossing = Crossing()
    if near:
        goal = min(max(map(_beyond, near)), affordable)
        prompt = min(goal, longest, max(context - _STEPS, min(goal, context - 1)))
        more = min(max(_STEPS, goal - prompt), context - prompt)
        crossing = Crossing(feed=_write_feed(draft, like, prompt), prompt_tokens=prompt, steps=more)
    found = []
    for edge in edges:
        crossed = _crosses(edge, timed, steps) or _crosses(edge, crossing.prompt_tokens, crossing.steps)
        found.append(EdgeResult(kind=edge.kind, length=edge.length, crossed=crossed))
    missed = [edge for edge, result in zip(edges, found, strict=True) if not result.crossed]
    return replace(crossing, edges=tuple(found), findings=tuple(_unreached(missed, context, longest)))


def _write_feed(draft: Draft, like: Feed, length: int) -> Feed:
    """The user's own prompt is repeated, since random tokens may leave a conversion's range."""
    feed = tensors.load(like.path)
    prompt = np.asarray(feed[PROMPT])
    if draft.synthetic and draft.vocabulary:
        prompt = np.random.default_rng(prompt[0]).integers(draft.vocabulary, size=(len(prompt), length))
    else:
        prompt = np.ascontiguousarray(np.tile(prompt, -(-length // prompt.shape[1]))[:, :length])
    path = Path(like.path).with_name("edges")
    tensors.save(path, {**feed, PROMPT: prompt})
    return Feed(label=f"a prompt of {length:,} tokens", path=str(path))


def _unreached(edges: Sequence[Edge], context: int, longest: int) -> Iterator[Finding]:
    for edge in edges:
        prompt = min(_beyond(edge), longest, context - 1)
        new = min(max(_STEPS, _beyond(edge) - prompt), context - prompt)
        yield Finding(
            code="edge_unreached",
            severity="warning",
            key="generate",
            message=f"no checked generation is long enough to pass {_NAMES[edge.kind].format(edge.length)}",
            hint=f"generate = {{ prompt_tokens = {prompt}, new_tokens = {new} }} would.",
        )
