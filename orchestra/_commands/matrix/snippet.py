"""A case as plain ONNX Runtime code. Users' text reaches it only through `repr`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from orchestra._engine.session import Session
from orchestra._protocol.recipe import Recipe
from orchestra._protocol.sessions import CPU_PROVIDER

ValueSource = Callable[[str, str], str]
"""Gives the Python for the value of a key: a literal, or for a secret the variable that holds it."""


_FIND_DEVICE = """def find_device(provider, kind, place):
    wanted = (provider, getattr(ort.OrtHardwareDeviceType, kind))
    found = [each for each in ort.get_ep_devices() if (each.ep_name, each.device.type) == wanted]
    if place >= len(found):
        raise RuntimeError(f"{provider} lists {len(found)} {kind} devices on this machine")
    return found[place]"""


def as_python(
    case_id: str, sessions: Sequence[tuple[Session, Recipe]], source: ValueSource, folder: Path | None = None
) -> str:
    """`folder` is where the script will lie. It finds a model there by name, so the two can be moved."""
    environment = {key: value for _, recipe in sessions for key, value in recipe.environment.items()}
    libraries = {name: path for _, recipe in sessions for name, path in recipe.libraries.items()}
    imports = dict.fromkeys(module for _, recipe in sessions for module in recipe.imports)
    setting = [f"os.environ[{key!r}] = {source(key, value)}" for key, value in environment.items()]
    blocks = [
        [f"# The sessions of the case {case_id!r}, as they were measured.", "import os"],
        ["os.environ.setdefault('ORT_DISABLE_TELEMETRY', '1')", *setting],
        ["import onnxruntime as ort", *(f"import {module}" for module in imports)],
        ["ort.disable_telemetry_events()  # On Windows the variable has no effect."],
        [f"ort.register_execution_provider_library({name!r}, {path!r})" for name, path in libraries.items()],
        [_FIND_DEVICE] if any(recipe.devices for _, recipe in sessions) else [],
        ["sessions = {}", "run_options = {}"],
        *(list(_session(session, recipe, source, folder)) for session, recipe in sessions),
        ["# outputs = sessions[name].run(None, inputs, run_options[name])"],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _session(session: Session, recipe: Recipe, source: ValueSource, folder: Path | None) -> Iterator[str]:
    plan, name = session.job.plan, repr(session.name)

    def table(entries: Mapping[str, str]) -> str:
        return "{" + ", ".join(f"{key!r}: {source(key, value)}" for key, value in entries.items()) + "}"

    yield from (f"# {note}" for note in _notes(session))
    yield "options = ort.SessionOptions()"
    yield from (f"options.{key} = {value}" for key, value in recipe.attributes.items())
    if session.job.custom_ops:
        yield f"options.register_custom_ops_library({session.job.custom_ops!r})"
    for key, size in plan.settings.fixed_dims.items():
        yield f"options.add_free_dimension_override_by_name({key!r}, {size})"
    for key, value in plan.translation.session_config.items():
        yield f"options.add_session_config_entry({key!r}, {source(key, value)})"
    chain = plan.translation.chain
    if recipe.by_argument:
        yield f"providers = [{', '.join(f'({entry.name!r}, {table(entry.options)})' for entry in chain)}]"
    for entry in () if recipe.by_argument else chain:
        if entry.name in recipe.devices:
            places = recipe.devices[entry.name]
            chosen = ", ".join(f"find_device({entry.name!r}, {kind!r}, {place})" for kind, place in places)
            yield f"options.add_provider_for_devices([{chosen}], {table(entry.options)})"
        elif entry.name != CPU_PROVIDER:
            yield f"options.add_provider({entry.name!r}, {table(entry.options)})"
    if (path := Path(plan.model.path)).parent == folder:
        yield f"model = os.path.join(os.path.dirname(os.path.abspath(__file__)), {path.name!r})"
    else:
        yield f"model = {plan.model.path!r}"
    providers = ", providers=providers" if recipe.by_argument else ""
    yield f"sessions[{name}] = ort.InferenceSession(model, options{providers}, enable_fallback=0)"
    yield f"sessions[{name}].disable_fallback()"
    yield f"run_options[{name}] = ort.RunOptions()"
    for key, value in plan.translation.run_config.items():
        yield f"run_options[{name}].add_run_config_entry({key!r}, {source(key, value)})"


def _notes(session: Session) -> Iterator[str]:
    config, result = session.config, session.result
    interpreter = f" in {config.python!r}" if config.python else ""
    yield f"{session.name!r} ran on ONNX Runtime {result.runtime_version!r}{interpreter}."
    yield f"Threads sending requests: {config.concurrency}. Buffers were bound in {config.memory} memory."
    if result.compile:
        yield "The model is in the compile cache. `orchestra compile best.toml` writes a copy to ship."
    for used, planned in zip(result.chain, session.job.plan.translation.chain, strict=True):
        for key in sorted(used["options"].keys() - planned.options.keys()):
            yield f"The option {key!r} had a value that holds only in the measuring process. Add your own."
