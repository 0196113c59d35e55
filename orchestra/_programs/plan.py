"""Planning a session whose requests have several steps."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from orchestra._base.findings import RefusedError, errors, refusal, suggest, under
from orchestra._base.machine import memory_limit_bytes
from orchestra._base.units import format_size
from orchestra._config.programs import GenerateConfig
from orchestra._config.schema import SessionConfig
from orchestra._config.verification import selects
from orchestra._graph.model import Model
from orchestra._inputs.plan import InputPlan
from orchestra._judge.checks import coarsest
from orchestra._planning.session import plan_session
from orchestra._programs.drafts import Bounds, Draft
from orchestra._programs.generation import draft_generation
from orchestra._programs.stream import draft_stream
from orchestra._protocol import tensors
from orchestra._protocol.answers import Feed, Feeds
from orchestra._protocol.programs import Program, part_session
from orchestra._protocol.sessions import Opened, OpenRequest, Planned
from orchestra._providers.discovery import find_plugin
from orchestra._providers.provider import load_provider
from orchestra._result.session import TensorResult
from orchestra.plugin import Finding, Memory, Plan, Settings

Reader = Callable[[str], Model]

_CPU = "cpu"
_SEEDS = 1 << 64
_MOST_FEEDS = 256
_TRACE_COPIES = 4  # The reference's logits and the provider's, with room to compare them.


def draft_program(read: Reader, config: SessionConfig, bounds: Bounds) -> Draft:
    if config.generate:
        return draft_generation(read, config, bounds)
    return draft_stream(read(config.model), config, bounds)


def plan_program(
    read: Reader, config: SessionConfig, request: OpenRequest, opened: Opened
) -> tuple[Planned, Draft]:
    """Each model goes through the plugin's hooks as a plain session's does, with the shapes of its calls."""
    drafts: list[Draft] = []

    def inputs_within(bounds: Bounds) -> InputPlan:
        drafts[:] = [draft_program(read, config, bounds)]  # The last is for the provider's own bounds.
        return drafts[0].inputs("")

    plain = config.model_copy(update={"verify": None, "inputs": {}})
    # The limits of outputs are checked below, since the logits may be another stage's.
    checks = config.checks.model_copy(update={"samples": None, "outputs": {}})
    own = config.model_copy(update={"verify": checks})
    planned, _ = plan_session(read(config.model), own, request, opened, inputs_within)
    (draft,) = drafts
    _check_limits(draft, config, planned.plan)
    parts = {part: _plan_part(draft, part, plain, request, opened) for part in draft.models if part}
    unjudged = _unjudged_outputs(draft, config)
    every = [planned, *parts.values()]
    memory, notes = _state_memory(config, request, planned.plan, draft)
    whole = replace(
        planned,
        findings=(
            *dict.fromkeys(f for each in every for f in each.findings),
            *draft.findings,
            *notes,
            *unjudged,
        ),
        model_files=tuple(file for each in every for file in each.model_files),
        precision=coarsest(*(each.precision for each in every)),
        tensors={
            name: _as_bound(name, each, draft.program, memory) for name, each in planned.tensors.items()
        },
        program=replace(draft.program, state_memory=memory),
        parts=parts,
        generation=draft.generation,
        stream=draft.stream,
    )
    return whole, draft


def _plan_part(draft: Draft, part: str, config: SessionConfig, owner: OpenRequest, opened: Opened) -> Planned:
    request = replace(owner, settings=replace(owner.settings, name=part_session(owner.settings.name, part)))
    if part in draft.on_cpu:
        request = _on_cpu(request)
        keys = {"provider": _CPU, "cpu_nodes": "allow", "compile": False, "session_config": {}}
        config = config.model_copy(update=keys)
    try:
        planned, _ = plan_session(draft.models[part], config, request, opened, lambda _: draft.inputs(part))
    except RefusedError as error:
        first, *others = under(f"generate.{part}", error.findings)
        if request.settings.provider != _CPU:
            first = replace(
                first, hint=f'{first.hint}\ngenerate.on_cpu = ["{part}"] leaves it on the CPU.'.strip()
            )
        raise RefusedError(first, *others) from None
    return planned


def _on_cpu(request: OpenRequest) -> OpenRequest:
    """Keep only the settings that are no provider's own."""
    asked = request.settings
    settings = Settings(
        name=asked.name,
        provider=_CPU,
        threads=asked.threads,
        dims=asked.dims,
        fixed_dims=asked.fixed_dims,
        concurrency=asked.concurrency,
        base_dir=asked.base_dir,
    )
    return replace(request, plugin=find_plugin(_CPU), settings=settings)


def _state_memory(
    config: SessionConfig, request: OpenRequest, plan: Plan, draft: Draft
) -> tuple[Memory, list[Finding]]:
    """A cache stays on the device whatever `memory` says, since no application would copy it out."""
    provider, asked = load_provider(request.plugin), config.generate

    def problems(memory: Memory) -> list[Finding]:
        return errors(provider.validate(replace(plan.settings, memory=memory), plan.model, plan.host))

    readers = {c.part for c in draft.program.calls if any(s.role == "carried" for s in c.inputs.values())}
    if draft.program.encoder:
        readers.add(draft.program.encoder.part)
    memory: Memory
    if on_cpu := sorted(readers & draft.on_cpu):
        if isinstance(asked, GenerateConfig) and asked.cache_memory not in (None, "host"):
            message = f'the stage "{on_cpu[0]}" uses the cache, and runs on the CPU'
            raise refusal("conflict", message, key="generate.cache_memory", hint="Remove it.")
        memory = "host"
    elif isinstance(asked, GenerateConfig) and asked.cache_memory:
        if found := problems(asked.cache_memory):
            raise RefusedError(*(replace(finding, key="generate.cache_memory") for finding in found))
        memory = asked.cache_memory
    elif asked and config.memory == "host" and not problems("device"):
        memory = "device"
    else:
        memory = config.memory
    message = (
        "applies only to what is carried from step to step; the other inputs and outputs are on the host"
    )
    note = Finding(code="memory_unused", severity="info", key="memory", message=message)
    return memory, [] if config.memory == "host" else [note]


def _as_bound(name: str, tensor: TensorResult, program: Program, memory: Memory) -> TensorResult:
    """Only a shared cache has a buffer of its own."""
    state = next((s for own, s in program.states.items() if name in (own, s.name)), None)
    stays = state is not None and state.update != "appended"
    return replace(
        tensor, memory=memory if stays else "host", preallocated=bool(state and state.update == "shared")
    )


def _unjudged_outputs(draft: Draft, config: SessionConfig) -> list[Finding]:
    answers, checks = draft.program.answers, config.checks
    made = [tensor.name for model in draft.models.values() for tensor in model.info.outputs]
    for pattern in checks.outputs:
        if not any(selects(pattern, name) for name in made):
            message, hint = f'the model has no output named "{pattern}"', suggest(pattern, made)
            raise refusal("unknown_output", message, key=f"verify.outputs.{pattern}", hint=hint)
    if all(map(checks.leaves_out, answers)):
        message = f"leaves out all that {draft.program.kind} judges: {', '.join(answers)}"
        raise refusal("nothing_to_verify", message, key="verify.outputs", hint="Or set verify = false.")
    message = "selects only what is carried from step to step, which is judged by its effect on the answers"
    return [
        Finding(code="not_used", severity="warning", key=f"verify.outputs.{pattern}", message=message)
        for pattern, limits in checks.outputs.items()
        if limits is not False and not any(selects(pattern, name) for name in answers)
    ]


def _check_limits(draft: Draft, config: SessionConfig, plan: Plan) -> None:
    program = draft.program
    if plan.translation.replays_buffers:
        message = "a captured graph replays one set of buffers, and each step binds others"
        raise refusal("replayed_buffers", message, key=program.kind)
    if key := plan.translation.keeps_state:
        message = (
            f"makes the provider keep one cache of its own, which {program.kind} can neither bind nor check"
        )
        raise refusal("state_kept", message, key=key, hint="Remove it. The cache is then bound at each step.")
    if config.compile and (route := plan.translation.compile) and route.needs_request:
        message = f"this provider compiles for single requests, which {program.kind} does not send"
        hint = (
            "Compile with a config of one step that gives the range of shapes, and name the result in model."
        )
        raise refusal("nothing_compiled", message, key="compile", hint=hint)
    if (count := len(draft.labels) * ((draft.synthetic and config.checks.samples) or 1)) > _MOST_FEEDS:
        message = f"this makes {count:,} sets of inputs, and the limit with {program.kind} is {_MOST_FEEDS}"
        raise refusal("too_many_feeds", message, key=program.kind)
    shapes = {name: shape for calls in draft.shapes.values() if calls for name, shape in calls[-1].items()}
    needed = sum(tensors.size_bytes(s.dtype, shapes[name]) for name, s in program.states.items())
    if draft.generation and config.verify is not False and draft.vocabulary:
        logits = (program.steps, draft.generation.batch, draft.vocabulary)
        needed += _TRACE_COPIES * tensors.size_bytes("float", logits)
    if needed * config.concurrency > memory_limit_bytes() // 2:
        message = (
            f"the caches and checked answers of {config.concurrency} lane(s) take "
            f"{format_size(needed * config.concurrency)}, over half of this machine's memory"
        )
        raise refusal("too_large", message, key=program.kind, hint="Use fewer tokens, steps or lanes.")


def write_program_feeds(draft: Draft, config: SessionConfig, seed: int, folder: Path) -> Feeds:
    """A stream's steps differ from each other, which shows a stale answer. A prompt's step needs a second."""
    folder.mkdir(parents=True, exist_ok=True)
    feeds: list[Feed] = []
    count = config.checks.samples or (2 if config.generate else 1)
    samples = range(count if draft.synthetic else 1)
    for sample, (place, label) in itertools.product(samples, enumerate(draft.labels)):
        path = folder / f"timed-{len(feeds)}"
        tensors.save(path, draft.make_feed(place, seed + sample * _SEEDS))
        feeds.append(Feed(label=label, path=str(path), sample=sample))
    return Feeds(timed=tuple(feeds))
