"""Planning a session through the pure hooks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from orchestra._base.findings import RefusedError, errors, refusal, suggest
from orchestra._config.schema import SessionConfig
from orchestra._config.verification import selects
from orchestra._graph.model import Model
from orchestra._inputs.feeds import SessionInputs, plan_check_only
from orchestra._inputs.guesses import Implied
from orchestra._inputs.limits import check_buffers
from orchestra._inputs.plan import InputPlan, plan_inputs
from orchestra._inputs.samples import count_samples, unused_samples
from orchestra._judge.checks import coarsest
from orchestra._models import hub
from orchestra._models.contexts import check_context, read_seal
from orchestra._planning import idle_settings
from orchestra._protocol.sessions import (
    COMPILER_ENTRIES,
    CPU_PROVIDER,
    Opened,
    OpenRequest,
    Planned,
    context_entries,
)
from orchestra._providers.presence import host_findings
from orchestra._providers.provider import Provider, load_provider
from orchestra._providers.shapes import resolve
from orchestra._result.session import TensorResult
from orchestra.plugin import ABSENT, Finding, Host, ModelInfo, Plan, Settings, Translation


def plan_session(
    model: Model,
    config: SessionConfig,
    request: OpenRequest,
    opened: Opened,
    inputs_within: Callable[[Implied], InputPlan] | None = None,
) -> tuple[Planned, SessionInputs]:
    """Give the plan that the core is sent, and the plan of the inputs, which stays in the preparer.

    `inputs_within` plans the inputs for the shapes that a provider allows, if they are not the config's.
    """
    inputs_within = inputs_within or partial(plan_inputs, model, config)
    provider, host = load_provider(request.plugin), opened.host
    settings = _with_placement_entries(request.settings, config, opened, provider)
    findings = [*_check_output_names(model.info, config), *idle_settings.check_written_files(model, config)]
    seal = read_seal(model)
    compiled_shapes = seal.input_shapes if seal else {}
    if model.info.contexts:
        settings = replace(settings, fixed_dims={})  # It runs as compiled; `dims` only shapes the inputs.
    if model.proto is None and settings.fixed_dims:
        message = "the runtime cannot fix a dimension of a .ort model, so dims only shapes the inputs"
        findings.append(Finding(code="dims_not_fixed", severity="info", key="dims", message=message))
        settings = replace(settings, fixed_dims={})
    try:
        timed = inputs_within(compiled_shapes)
    except RefusedError as error:
        raise RefusedError(*error.findings, *findings) from None
    info = _with_feeds(model.info, timed)
    findings += host_findings(provider, settings, info, opened)
    if config.compile and not errors(findings):
        findings += _compile_findings(provider, settings, info, host)
    _refuse_errors(findings)

    translation = translate(provider, settings, info, host)
    if translation.input_shapes:
        timed = inputs_within(translation.input_shapes)
        info = _with_feeds(model.info, timed)
        translation = translate(provider, settings, info, host)
    route = translation.compile
    if settings.purpose == "compile" and route and route.method == "model_compiler":
        settings = replace(settings, session_config={**settings.session_config, **COMPILER_ENTRIES})
        translation = translate(provider, settings, info, host)
    translation = replace(translation, input_shapes=translation.input_shapes or compiled_shapes)
    findings += check_context(model, translation)
    _refuse_errors(findings)
    _check_translation(model, config, translation, opened)

    inputs = SessionInputs(timed, plan_check_only(model, config, translation), translation.replays_buffers)
    findings += [
        *idle_settings.check_provider(config, translation),
        *idle_settings.check_recorded(config, timed),
        *unused_samples(config, timed, inputs.checked),
    ]
    tensors, memory_findings = _plan_tensors(provider, settings, info, host)
    check_buffers(info, settings.concurrency)
    for each in (timed, inputs.checked):
        count_samples(info, each, config)  # It refuses too many.
    if revision := hub.commit_of(config.model, model.info.path):
        message = f"the model is from the Hub's commit {revision}"
        findings.append(Finding(code="model_revision", severity="info", key="model", message=message))
    planned = Planned(
        plan=Plan(settings=settings, model=info, host=host, translation=translation),
        findings=(*findings, *memory_findings, *timed.assumptions),
        tensors=tensors,
        model_files=tuple(map(str, model.files)),
        model_version=model.version,
        precision=coarsest(
            model.precision,
            translation.precision,
            seal.precision if seal else "fp32",
            config.checks.precision or "fp32",
        ),
        synthetic=inputs.checked.synthetic,
        revision=revision,
        guessed_sizes=bool(timed.guessed_sizes),
    )
    return planned, inputs


def _refuse_errors(findings: list[Finding]) -> None:
    if found := errors(findings):
        raise RefusedError(*found)


def _check_translation(model: Model, config: SessionConfig, translation: Translation, opened: Opened) -> None:
    """Refuse what cannot be done on the provider that the plugin chose."""
    first = translation.chain[0].name
    if translation.replays_buffers and config.checks.inputs:
        message = "a captured graph replays one set of buffers, so it cannot be given other inputs"
        raise refusal("replayed_buffers", message, key="verify.inputs")
    if config.cpu_nodes == "forbid" and first == CPU_PROVIDER:
        raise refusal("cpu_forbidden", "the provider is the CPU, so no node could run", key="cpu_nodes")
    if model.proto is None and opened.counts_nodes and first != CPU_PROVIDER:
        message = (
            "the runtime does not say where the nodes of a .ort model run, "
            f"so nothing could prove that a figure is {first}'s"
        )
        raise refusal(
            "placement_unknown", message, key="model", hint="Use the .onnx model that it came from."
        )


def plan_compiled(provider: Provider, original: Plan, compiled: Model) -> Plan:
    """The plan for running what `original` compiled to, on the same inputs."""
    settings, info = (
        replace(original.settings, fixed_dims={}),
        replace(compiled.info, feeds=original.model.feeds),
    )
    return replace(
        original,
        settings=settings,
        model=info,
        translation=translate(provider, settings, info, original.host),
    )


def _compile_findings(provider: Provider, settings: Settings, model: ModelInfo, host: Host) -> list[Finding]:
    """Whatever would stop a compile, found before anything is loaded."""

    def cannot(reason: str, key: str = "compile") -> list[Finding]:
        return [Finding(code="nothing_compiled", key=key, message=f"nothing was compiled: {reason}")]

    if settings.purpose == "compile":
        return []
    if model.contexts:
        return cannot("the model is compiled already")
    if given := sorted(settings.session_config.keys() & context_entries("", embed=False).keys()):
        return cannot("Orchestra sets this entry when it compiles", f"session_config.{given[0]}")
    entries = {
        **settings.session_config,
        **context_entries(f"{settings.base_dir}/model_ctx.onnx", embed=False),
    }
    settings = replace(settings, purpose="compile", session_config=entries)
    if found := errors(provider.validate(settings, model, host)):
        return [finding for finding in found if finding.code != ABSENT]
    if provider.translate(settings, model, host).compile is None:
        return cannot(f'the provider "{settings.provider}" does not compile models')
    return []


def translate(provider: Provider, settings: Settings, model: ModelInfo, host: Host) -> Translation:
    """The plugin's translation, with the user's raw options and config entries merged in."""
    translation = provider.translate(settings, model, host)
    first = translation.chain[0]
    conflicts = [
        Finding(
            code="set_twice",
            key=f"{table}.{key}",
            message="the other settings already give this another value",
            hint="Set it in one place.",
        )
        for table, ours in (
            ("raw_options", first.options),
            ("session_config", translation.session_config),
            ("run_config", translation.run_config),
        )
        for key, value in getattr(settings, table).items()
        if ours.get(key, value) != value
    ]
    if conflicts:
        raise RefusedError(*conflicts)
    return replace(
        translation,
        chain=(replace(first, options={**first.options, **settings.raw_options}), *translation.chain[1:]),
        session_config={**settings.session_config, **translation.session_config},
        run_config={**settings.run_config, **translation.run_config},
    )


def _with_feeds(info: ModelInfo, inputs: InputPlan) -> ModelInfo:
    return replace(info, feeds=tuple(feed.shapes for feed in inputs.feeds))


def _with_placement_entries(
    settings: Settings, config: SessionConfig, opened: Opened, provider: Provider
) -> Settings:
    """Added before any hook runs, since a plugin may have to forward every entry."""
    entries = {}
    if opened.counts_nodes:
        entries["session.record_ep_graph_assignment_info"] = "1"
    elif config.cpu_nodes == "forbid" and provider.info.runtime_name != CPU_PROVIDER:
        entries["session.disable_cpu_ep_fallback"] = "1"
    for key, value in entries.items():
        if settings.session_config.get(key, value) != value:
            message = "Orchestra needs this on, to prove where the nodes run"
            raise refusal("reserved_entry", message, key=f"session_config.{key}")
    return replace(settings, session_config={**settings.session_config, **entries})


def _check_output_names(model: ModelInfo, config: SessionConfig) -> list[Finding]:
    names = [tensor.name for tensor in model.outputs]
    if all(map(config.checks.leaves_out, names)):
        message, hint = "leaves out every output", "To check nothing, set verify = false."
        return [Finding(code="nothing_to_verify", key="verify.outputs", message=message, hint=hint)]
    return [
        Finding(
            code="unknown_output",
            key=f"verify.outputs.{name}",
            message=f'the model has no output named "{name}"',
            hint=suggest(name, names),
        )
        for name in config.checks.outputs
        if not any(selects(name, output) for output in names)
    ]


def _plan_tensors(
    provider: Provider, settings: Settings, model: ModelInfo, host: Host
) -> tuple[dict[str, TensorResult], list[Finding]]:
    tensors = resolve([*model.inputs, *model.outputs], model.feeds[0])
    planned = {
        t.name: TensorResult(shape=None if t.shape is None else list(t.shape), dtype=t.dtype, role=t.role)
        for t in tensors
    }
    if unbindable := [tensor.name for tensor in tensors if not tensor.bindable]:
        if settings.memory == "host":
            return planned, []
        message = (
            f'"{unbindable[0]}" is a string, sequence, map or optional, which cannot be bound, '
            f"so the whole session uses host memory and not {settings.memory} memory"
        )
        return planned, [Finding(code="memory_unused", severity="warning", key="memory", message=message)]
    allocation = provider.plan_allocation(settings, tensors, host)
    for name, placement in allocation.inputs.items():
        planned[name].memory, planned[name].preallocated = placement.memory, True
    for name, placement in allocation.outputs.items():
        planned[name].memory, planned[name].preallocated = placement.memory, placement.preallocate
    return planned, []
