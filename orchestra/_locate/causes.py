"""Why a quantised model is far from its original. A fault counts only if mending it helps the outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import onnx

from orchestra._graph.index import GraphIndex
from orchestra._graph.model import Model
from orchestra._judge.layers import decibels
from orchestra._locate.faults import FILL, Activation, Fault, weight_faults
from orchestra._locate.layers import MOST_FEEDS, to_db
from orchestra._locate.simulation import Rounding, Simulation
from orchestra._locate.steps import Conversion
from orchestra._protocol import tensors
from orchestra._protocol.answers import Feed
from orchestra._reference.conversion import converted_inputs, dequantised_outputs
from orchestra._reference.estimates import load_arrays
from orchestra._reference.session import reference_session
from orchestra._runtime.values import run_unbound
from orchestra.plugin import Finding

_REMEDIES = {
    "huge_scale": f"Change the mask's fill value to {FILL:g}, and calibrate again",
    "range_clips": "Calibrate on samples like these, preprocessed in the same way",
    "range_too_wide": "Calibrate on samples like these, by percentile",
    "unlike_parts": "Keep such tensors in float, or give each part its own",
    "one_weight_scale": "Quantise with a scale for each channel",
    "too_few_bits": "Keep the activations in float, or give them 16 bits",
}
_LARGEST_BYTES = 1 << 30  # The weights are held three times.
_HELPS = 1.5  # A remedy must divide the error's power by this, which is about 2 dB.
_LEAST_SHARE = 0.1
_MOST_APART = 5
_MOST_SUSPECTS = 5
_SEVEN_BITS = 64


@np.errstate(all="ignore")
def conversion_causes(
    model: Model,
    original: Model,
    feeds: Sequence[Feed],
    custom_ops: str | None,
    progress: Callable[[], object],
) -> list[Finding]:
    graph = original.index
    if graph is None or model.index is None or original.precision != "fp32":
        return []
    if sum(file.stat().st_size for file in original.files) > _LARGEST_BYTES:
        return []
    conversion = Conversion(model, original)
    if not (conversion.activations or conversion.weights):
        return []
    own = [tensors.load(feed.path) for feed in feeds[:MOST_FEEDS]]
    inputs = [feed | converted_inputs(feed, model, original) for feed in own]
    simulation = Simulation(original, conversion, inputs, custom_ops, progress)
    rounding, faults = _survey(graph, conversion, simulation)

    def error(mended: Iterable[Fault]) -> float:
        return simulation.error({**rounding, **{fault.tensor: fault.mended for fault in mended}})

    session, like = reference_session(model.info.path, custom_ops), simulation.outputs(inputs[0], {})
    real = [dequantised_outputs(model, load_arrays(run_unbound(session, feed)), like) for feed in own]
    before, seen = error([]), simulation.error_of(real)
    if not min(1.0, seen) / _MOST_APART < min(1.0, before) < seen * _MOST_APART:
        return []  # The conversion does something that the simulation does not.
    named = [fault for fault in faults if fault.code != "too_few_bits"]
    for groups in (_harmful(named, error), [[fault for fault in faults if fault.code == "too_few_bits"]]):
        mended = [fault for group in groups for fault in group]
        if mended and (after := error(mended)) * _HELPS < before:
            found = [_finding(_culprit(graph, group, mended, error), len(group)) for group in groups]
            tried = _tried(len(groups), before, after)
            return [*found[:-1], replace(found[-1], hint=f"{found[-1].hint}\n{tried}")]
    return []


def _tried(remedies: int, before: float, after: float) -> str:
    what = "That was" if remedies == 1 else f"These {remedies} remedies were"
    change = f"from {decibels(to_db(before))} to {decibels(to_db(after))}"
    return f"{what} tried in a simulation, and the outputs' signal-to-noise ratio went {change}."


def _survey(
    graph: GraphIndex, conversion: Conversion, simulation: Simulation
) -> tuple[Rounding, list[Fault]]:
    """Judge each quantiser on the original's own values, so that no earlier error is laid at its door."""
    seen = [Activation(name, each.steps) for name, each in sorted(conversion.activations.items())]
    for feed in simulation.feeds:
        values = simulation.exact(feed)
        for activation in seen:
            activation.add(graph, np.asarray(values[activation.name]))
    faults = []
    for activation in seen:
        if dynamic := conversion.activations[activation.name].dynamic:
            activation.steps = activation.steps.covering(activation.low, activation.high)
            activation.clipping = 0.0
        faults.append(activation.fault(graph, dynamic=dynamic))
    for name, weight in sorted(conversion.weights.items()):
        faults += weight_faults(graph, name, weight)
    weights = {name: weight.rounded for name, weight in conversion.weights.items()}
    return {**weights, **{each.name: each.steps for each in seen}}, faults


def _harmful(faults: list[Fault], error: Callable[[Iterable[Fault]], float]) -> list[list[Fault]]:
    """Group by kind, the worst first. Each is tried with all others mended, since one can hide another."""
    codes = dict.fromkeys(fault.code for fault in faults)
    least = error(faults) if faults else 0.0
    alone = {code: error(fault for fault in faults if fault.code != code) for code in codes}
    limit = max(_HELPS * least, _LEAST_SHARE * min(1.0, max(alone.values(), default=0.0)))
    worst_first = sorted((code for code in codes if alone[code] > limit), key=lambda code: -alone[code])
    return [[fault for fault in faults if fault.code == code] for code in worst_first]


def _culprit(
    graph: GraphIndex, group: list[Fault], mended: list[Fault], error: Callable[[Iterable[Fault]], float]
) -> Fault:
    """Give the fault that does most harm by itself, or a clipped input, which explains those after it."""
    suspects = sorted(group, key=lambda fault: (fault.tensor not in graph.inputs, -fault.size))
    first = suspects[0]
    if len(suspects) == 1:
        return first
    harm = [error(each for each in mended if each is not suspect) for suspect in suspects[:_MOST_SUSPECTS]]
    if first.code == "range_clips" and first.tensor in graph.inputs and harm[0] > _LEAST_SHARE * max(harm):
        return first
    return suspects[harm.index(max(harm))]


def _finding(fault: Fault, count: int) -> Finding:
    more = f" (and {count - 1:,} more like it)" if count > 1 and fault.code != "too_few_bits" else ""
    hint = f"{_REMEDIES[fault.code]}. Or let orchestra adapt convert the original."
    return Finding(code=fault.code, severity="warning", message=f"cause: {fault.message}{more}", hint=hint)


def has_full_range_weights(model: Model) -> bool:
    """Tell whether an int8 weight needs all 8 bits. Only then can a pair of its products pass 16 bits."""
    weights = model.index.weights.values() if model.index else ()
    for tensor in (
        each for each in weights if each.data_type == onnx.TensorProto.INT8 and len(each.dims) > 1
    ):
        if tensor.external_data:
            return True
        if (np.abs(onnx.numpy_helper.to_array(tensor).astype(np.int16)) > _SEVEN_BITS).any():
            return True
    return False
