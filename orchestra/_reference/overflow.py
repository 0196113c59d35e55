"""Seeing what overflows fp16, which the CPU provider hides by computing it in fp32."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from orchestra._graph.element_types import element_types
from orchestra._graph.model import Model
from orchestra._graph.wiring import MOVES, sorted_nodes
from orchestra._protocol import tensors
from orchestra._reference.estimates import Arrays, is_numeric, load_arrays
from orchestra._reference.rewriting import FLOAT, PREFIX, ModelCopy, set_nodes
from orchestra._runtime.values import run_unbound
from orchestra.plugin import Finding, Precision

_HALF = onnx.TensorProto.FLOAT16
_LARGEST_HALF = 65504.0
_GAIN = f"{PREFIX}gain"
_OVERFLOWING = 2.0**112  # It takes to infinity just those floats that are too large for fp16.
_NOTABLE = 0.01
_HINT = (
    "A device that computes in fp16 gives zeros or NaN there. Keep that part in fp32: see orchestra adapt."
)


def find_overflow(
    model: Model,
    feeds: Sequence[str],
    custom_ops: str | None,
    on_progress: Callable[[], object],
    stored: Precision = "fp16",
) -> list[Finding]:
    """Report an overflow only if it changes an output: that of a mask's fill value does not.

    With a `stored` of fp32, it looks at an fp32 model that is converted to fp16, or computed in it.
    """
    if model.float_precision != stored or model.index is None or model.info.contexts or model.random_ops:
        return []
    on_progress()
    copy = ModelCopy(model)
    peaks = _with_overflow(copy, model.index.varying, _HALF if stored == "fp16" else FLOAT)
    try:
        session = copy.session(custom_ops, [_GAIN], peaks) if peaks else None
        for path in feeds if session else ():
            on_progress()
            if message := _overflow(session, tensors.load(path), peaks):
                return [Finding(code="fp16_overflow", severity="warning", message=message, hint=_HINT)]
    except OSError:
        raise
    except Exception:  # The check of the outputs says so, if the CPU provider cannot run the model.
        return []
    return []


def _overflow(session: Any, inputs: dict[str, tensors.Value], peaks: dict[str, str]) -> str:
    def run(gain: float) -> Arrays:
        return load_arrays(run_unbound(session, {**inputs, _GAIN: np.array(gain, np.float32)}))

    narrow = run(_OVERFLOWING)
    if not (over := [name for name in peaks if narrow[name] > _LARGEST_HALF]):
        return ""
    wide = run(1.0)
    changed = [name for name in wide if name not in peaks and _differs(narrow[name], wide[name])]
    if not changed:
        return ""
    # A mask's fill value lies at the limit by design, and is the cause only if nothing else overflows.
    first = next((name for name in over if narrow[name] > 1.01 * _LARGEST_HALF), over[0])
    size = f"reaches {float(narrow[first]):.3g} and " if np.isfinite(narrow[first]) else ""
    return (
        f"{peaks[first]} {size}overflows fp16, whose limit is 65,504. That changes the output "
        f'"{changed[0]}", though not on a CPU that computes fp16 in fp32, as the reference may'
    )


@np.errstate(all="ignore")
def _differs(got: Any, want: Any) -> bool:
    if not (is_numeric(got) and is_numeric(want)):
        return False
    if got.shape != want.shape:
        return True
    live = np.abs(want.astype(np.float32)) < _LARGEST_HALF
    got, want = got[live].astype(np.float32), want[live].astype(np.float32)
    return not np.abs(got - want).max(initial=0) <= _NOTABLE * np.abs(want).max(initial=0)


def _with_overflow(copy: ModelCopy, varying: set[str], stored: int) -> dict[str, str]:
    """Let each fp16 result overflow. Give the tensors that hold their peaks, each with its node's title."""
    graph, nodes, peaks = copy.proto.graph, list[onnx.NodeProto](), {}
    types = element_types(graph, copy.opset)
    for node in sorted_nodes(graph):
        nodes.append(node)
        name = node.output[0] if node.output else ""
        if node.op_type in MOVES or name not in varying or types.get(name) != stored:
            continue
        node.output[0] = f"{PREFIX}unbounded/{name}"
        wide = copy.add(nodes, "Cast", node.output[0], to=FLOAT)
        peak = copy.add(nodes, "ReduceMax", copy.add(nodes, "Abs", wide), keepdims=0)
        peaks[peak] = f'{node.op_type} "{node.name or name}"'
        copy.add(nodes, "Cast", copy.add(nodes, "Div", copy.add(nodes, "Mul", wide, _GAIN), _GAIN), to=stored)
        nodes[-1].output[0] = name
    set_nodes(graph, nodes)
    return peaks
