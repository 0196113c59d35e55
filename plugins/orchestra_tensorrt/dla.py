"""Whether the DLA has the whole model. TensorRT moves layers to the GPU, and says so only as it builds."""

from __future__ import annotations

from collections.abc import Sequence

from orchestra.plugin import Explanation, Finding, LogLine

_MOST_NAMED = 3


def explain(log: Sequence[LogLine]) -> Explanation:
    on_dla, on_gpu = (
        [line.text.partition(mark)[2].strip() for line in log if mark in line.text]
        for mark in ("[DlaLayer]", "[GpuLayer]")
    )
    if not on_dla and not on_gpu:
        return Explanation(
            unproved="TensorRT says which layers are the DLA's only while it builds an engine, with "
            "trt_detailed_build_log = true, fixed shapes and no cached engine"
        )
    if not on_dla:
        message = "TensorRT gave the DLA no layer, so any figure would be the GPU's"
        return Explanation(
            findings=(Finding(code="dla_unused", key="options.trt_dla_enable", message=message),)
        )
    if on_gpu:
        named = "; ".join(on_gpu[:_MOST_NAMED])
        return Explanation(unproved=f"TensorRT moved {len(on_gpu)} layer(s) from the DLA to the GPU: {named}")
    return Explanation()
