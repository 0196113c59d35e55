"""What the layer check proved."""

from __future__ import annotations

import math

from orchestra._report.content.phrases import counted
from orchestra._result.outputs import VerifyResult


def layer_notes(verify: VerifyResult) -> list[str]:
    check = verify.layer_check
    if check is None or check.verdict != "pass" or not check.layers:
        return []
    limits = []
    if check.steps is not None:  # From the nearest integer, which is half a step from the unrounded value.
        limits.append(counted(max(1, math.floor(check.steps + 0.5)), "step"))
    if check.share is not None:
        limits.append("float rounding" if check.share < 1e-4 else f"{100 * check.share:.2g}%")
    which = f"every one of {check.layers:,} layers" if check.layers > 1 else "its one layer"
    within = ", or if not quantised ".join(limits)
    note = f"{which} within {within}, on {counted(check.inputs, 'input')}"
    if not check.same_outputs:
        note += ", but only in a copy whose outputs are not the session's"
    elif check.fewer_cuts:
        note += f", in a copy; the session's own within their noise, at {check.fewer_cuts:,} cuts"
    return [note]
