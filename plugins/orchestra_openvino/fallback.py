"""The ways in which OpenVINO serves a model from the CPU while its nodes still count as OpenVINO's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from orchestra.plugin import Explanation, Finding, LogLine, Settings
from orchestra_openvino.devices import Target
from orchestra_openvino.load_config import Config
from orchestra_openvino.options import as_text

_MOVED = "Falling back to OV CPU"
_AUTO_FALLBACKS = ("ENABLE_STARTUP_FALLBACK", "ENABLE_RUNTIME_FALLBACK")
_OFF = ("no", "false", "0", "off")


def with_auto_kept_in_place(target: Target, config: Config) -> Config:
    """By default, AUTO answers from the CPU while another device compiles, and again after a failure.

    With both turned off, OpenVINO does not use the CPU at all.
    """
    if not _may_fall_back(target):
        return config
    return {**config, "AUTO": {**dict.fromkeys(_AUTO_FALLBACKS, "NO"), **config.get("AUTO", {})}}


def check(target: Target, config: Config) -> Iterator[Finding]:
    if _may_fall_back(target) and (unset := [n for n in _AUTO_FALLBACKS if n not in config.get("AUTO", {})]):
        yield Finding(
            code="auto_fallback_off",
            severity="info",
            key="device",
            message=f"AUTO is given NO for {' and '.join(unset)}, so that the CPU serves no request",
            hint="It does not say which of the other devices it chose. Name one device to be sure.",
        )


def session_config(settings: Settings, target: Target) -> dict[str, str]:
    """This entry also refuses any node on the CPU provider, so it cannot be set always."""
    moves = target.built_in and "NPU" in target.kinds
    return {"session.disable_cpu_ep_fallback": "1"} if moves and settings.forbids_cpu else {}


def explain(target: Target, config: Config, log: Sequence[LogLine]) -> Explanation:
    if any(_MOVED in line.text for line in log):
        finding = Finding(
            code="moved_to_cpu",
            key="device",
            message="the NPU could not compile the model, and OpenVINO moved it to its CPU device, "
            "so any figure would be the CPU's",
            hint='With cpu_nodes = "forbid", the load fails with the compiler\'s own error.',
        )
        return Explanation(findings=(finding,))
    own = config.get("AUTO", {}) if _may_fall_back(target) else {}
    turned_on = [name for name in _AUTO_FALLBACKS if as_text(own.get(name, "NO")).lower() not in _OFF]
    if turned_on:
        return Explanation(unproved=f"with {turned_on[0]}, AUTO may answer from the CPU")
    return Explanation()


def _may_fall_back(target: Target) -> bool:
    """A list that starts with the CPU asks for it."""
    return target.mode == "AUTO" and target.kinds[0] != "CPU" and len(target.members) > 1
