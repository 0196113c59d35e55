"""What the layer check, or the lack of it, means for a session's verdict."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

from orchestra._protocol.answers import Tolerance, VerifySettings
from orchestra._result.outputs import LayerCheck, OutputCheck, VerifyResult
from orchestra.plugin import Finding

_TOO_LOOSE = 0.25
_SOURCE = "If it is compiled, name a session of its source on the same provider in verify.against."
_SHARPER = 'Real inputs raise the signal: data = "FOLDER". Or set a limit of your own: verify.cosine = 0.99'


def layers_could_decide(settings: VerifySettings, checks: Mapping[str, OutputCheck]) -> bool:
    """Tell whether rounding that the model magnifies could be what keeps an output from passing.

    At full precision the measured noise covers all that a provider does, so a failure stands.
    """
    open_verdicts = ("inconclusive",) if settings.precision == "fp32" else ("inconclusive", "fail")
    return not settings.against and any(
        check.verdict in open_verdicts and settings.tolerances[name] == Tolerance()
        for name, check in checks.items()
    )


def unless_too_loose(settings: VerifySettings, check: OutputCheck, layers: LayerCheck | None) -> OutputCheck:
    """Withhold a quantised model's pass that rests on a wide limit on its outputs alone."""
    signal = check.signal or math.sqrt(check.variance or 0.0)  # With one input, its own spread stands in.
    if settings.precision != "quantised" or check.verdict != "pass" or not (check.rms_limit and signal):
        return check
    share = check.rms_limit / signal
    if share < _TOO_LOOSE or (layers and layers.verdict == "fail"):
        return check
    why, remedy = "its layers were not checked", _SHARPER
    if settings.against and not (layers and layers.layers):
        remedy = f"{_SOURCE}\n{_SHARPER}"
    if layers and layers.verdict == "pass":
        why = "this answer is not the one that the provider gave with its layers exposed"
    reason = f"an error of {share:.0%} of the signal could pass, and {why}"
    return replace(check, verdict="inconclusive", reason=reason, remedy=remedy)


def wrong_layer(check: LayerCheck) -> Finding:
    message = f"{_layer(check)} {check.reason}"
    lines = [f'It was redone on the reference from the provider\'s own inputs, up to "{check.tensor}".']
    if check.wrong_layers > 1:
        lines.append(f"It is the first of {check.wrong_layers} wrong layers, among {check.layers}.")
    if not check.same_outputs:
        lines.append("Exposing the layers changed the outputs, so the session may compute it otherwise.")
    if check.folder:
        lines.append(f"Its test case is in the run folder, under {check.folder}.")
    return Finding(code="layer_differs", message=message, hint="\n".join(lines))


def layer_findings(result: VerifyResult) -> list[Finding]:
    check = result.layer_check
    if check is None or check.verdict == "pass":
        return []
    if check.verdict == "fail":
        return [wrong_layer(check)]
    message = f"the layers were not checked: {check.reason}"
    if check.node:
        message = f"the layer check could not decide: {_layer(check)} {check.reason}"
    return [Finding(code="layers_not_checked", severity="warning", message=message)]


def _layer(check: LayerCheck) -> str:
    return " ".join(filter(None, ["the layer of", check.operator, f'"{check.node}"']))
