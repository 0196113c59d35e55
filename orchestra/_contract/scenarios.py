"""The sessions that a plugin is asked about."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, get_args

from orchestra._protocol.contract import Trial
from orchestra._protocol.sessions import context_entries
from orchestra._providers.options import check_options
from orchestra.plugin import ContextNode, Host, Memory, ModelInfo, Option, ProviderInfo, Settings, Tensor

UNKNOWN_OPTION = "no_such_option"

_STATIC = ModelInfo(
    path="model.onnx",
    inputs=(Tensor(name="x", role="input", dtype="float", shape=(2, 4)),),
    outputs=(Tensor(name="y", role="output", dtype="float", shape=(2, 4)),),
    operators={"Mul": 1},
    opset=17,
    feeds=({"x": (2, 4)},),
)
_DYNAMIC = replace(
    _STATIC,
    inputs=(Tensor(name="x", role="input", dtype="float", shape=("batch", 4)),),
    outputs=tuple(
        Tensor(name=name, role="output", dtype="float", shape=shape)
        for name, shape in {
            "scalar": (),
            "follows_batch": ("batch", 4),
            "named": ("found", 4),
            "unnamed": (2, None),
            "negative": (-1, 4),
            "rank_unknown": None,
        }.items()
    ),
    feeds=({"x": (1, 4)}, {"x": (3, 4)}),
)
_STRINGS = replace(_STATIC, outputs=(Tensor(name="y", role="output", dtype="string", shape=(2,)),))


@dataclass(frozen=True)
class Scenario:
    label: str
    settings: Settings
    model: ModelInfo
    host: Host
    option: Option | None = None
    """The option that it varies."""


def baseline(trial: Trial) -> Scenario:
    return Scenario("a static model", trial.settings, _STATIC, trial.hosts[0])


def scenarios(trial: Trial, info: ProviderInfo) -> Iterator[Scenario]:
    base = baseline(trial)

    def vary(label: str, model: ModelInfo = _STATIC, **changes: Any) -> Scenario:
        return Scenario(label, replace(base.settings, **changes), model, base.host)

    yield base
    for host in trial.hosts[1:]:
        yield replace(base, label=f"a {host.system} host", host=host)
    for device in info.devices or (base.settings.device,):
        for memory in get_args(Memory):
            where = f"{device} with {memory} memory".strip()
            yield vary(f"a static model, {where}", device=device, memory=memory)
            yield vary(
                f"a dynamic model, {where}", _DYNAMIC, device=device, memory=memory, dims={"batch": (1, 3)}
            )
    fixed = replace(_DYNAMIC, feeds=_DYNAMIC.feeds[1:])
    yield vary("a fixed dimension", fixed, dims={"batch": (3,)}, fixed_dims={"batch": 3})
    yield vary("a string output", _STRINGS)
    yield vary("threads and lanes", threads=2, concurrency=2)
    yield vary("a raw option", raw_options={UNKNOWN_OPTION: "1"})
    yield vary("compiling", purpose="compile", session_config=context_entries("model_ctx.onnx", embed=False))
    yield vary("a compiled model", replace(_STATIC, contexts=(ContextNode(source=info.runtime_name),)))
    for option in info.options:
        for value in _samples(option):
            checked, _ = check_options(info, {option.name: value}, base.settings.base_dir)
            if checked:
                options = {**base.settings.options, **checked}
                yield replace(vary(f"{option.name} = {value!r}", options=options), option=option)


def _samples(option: Option) -> list[Any]:
    if option.type == "any":
        return [{UNKNOWN_OPTION: UNKNOWN_OPTION}]
    if option.type == "bool":
        return [True, False]
    if option.choices:
        return [*option.choices, *([list(option.choices)] if option.type == "list" else [])]
    if option.type in ("int", "size"):
        least = option.minimum or 0
        return [least, least + 1, *([] if option.maximum is None else [option.maximum])]
    return [["a", "b", "c", "d"]] if option.type == "list" else ["sample"]
