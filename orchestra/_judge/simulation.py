"""Simulators and virtual devices: their outputs and placement are judged, and their speed never is."""

from __future__ import annotations

from orchestra._judge.thresholds import Threshold
from orchestra._result.session import SessionResult, ThresholdResult, place
from orchestra.plugin import Finding, Translation

_ABOUT_ANSWERS = ("errors", "error_rate", "requests")


def is_simulated(translation: Translation) -> bool:
    devices = translation.chain[0].devices
    return translation.simulated or any(device.metadata.get("is_virtual") == "1" for device in devices)


def simulation_findings(session: SessionResult) -> list[Finding]:
    if not session.simulated:
        return []
    message = (
        f"{place(session.provider, session.device)} is simulated on this machine, "
        "so no timing or memory figure is a device's"
    )
    return [Finding(code="simulated", severity="warning", message=message)]


def on_a_simulator(threshold: Threshold, judged: ThresholdResult) -> ThresholdResult:
    if threshold.metric in _ABOUT_ANSWERS:
        return judged
    message = f"{threshold.text}: a simulator's {threshold.metric} says nothing of the device's"
    return ThresholdResult(require=threshold.text, verdict="inconclusive", value=None, message=message)
