"""Faults to plant: in a model's weights, and in the answers that a provider gave."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from gauntlet import answers
from gauntlet.entrants import PROVIDERS

CPU = PROVIDERS[0]


def _shuffled(value, other, random):
    return value[..., random.permutation(value.shape[-1])]


def _unwritten_tail(value, other, random):
    """The last sixteenth still holds the answer to another input."""
    flat, count = value.flatten(), max(1, value.size // 16)
    flat[-count:] = np.resize(other, value.size)[-count:]
    return flat.reshape(value.shape)


def _one_bad_element(value, other, random):
    flat = value.flatten()
    flat[random.integers(flat.size)] += np.ptp(value)
    return flat.reshape(value.shape)


def _one_nan(value, other, random):
    flat = value.flatten()
    flat[random.integers(flat.size)] = np.nan
    return flat.reshape(value.shape)


OF_ONE_ANSWER = {
    "crossed": lambda value, other, random: other,
    "shuffled": _shuffled,
    "scaled by 0.8": lambda value, other, random: value * 0.8,
    "scaled by 1.02": lambda value, other, random: value * 1.02,
    "shifted in value": lambda value, other, random: value + 0.25 * value.std(),
    "shifted by one place": lambda value, other, random: np.roll(value, 1),
    "unwritten tail": _unwritten_tail,
    "one NaN": _one_nan,
    "one bad element": _one_bad_element,
    "saturation": lambda value, other, random: np.clip(value, *np.percentile(value, [2, 98])),
}
"""Each spoils one output of one of a seed's answers, and leaves the rest right."""


def _drop_bias(graph, weights):
    """Zero what a node in the middle of the model adds to each channel."""
    readers = ("Add", "Conv", "Gemm", "DequantizeLinear")
    names = [
        node.input[0] if node.op_type == readers[-1] else name
        for node in graph.node
        if node.op_type in readers
        for name in node.input
    ]
    biases = [
        weights[name]
        for name in dict.fromkeys(names)
        if name in weights and len(weights[name].dims) == 1 and weights[name].dims[0] > 16
    ]
    bias = biases[len(biases) // 2]
    return bias, np.zeros_like(numpy_helper.to_array(bias))


def _swap_channels(graph, weights):
    """Swap the first eight channels of a weight in the middle of the model with the next eight."""
    names = dict.fromkeys(name for node in graph.node for name in node.input if name in weights)
    kernels = [weights[name] for name in names if len(weights[name].dims) > 1 and weights[name].dims[0] >= 64]
    kernel = kernels[len(kernels) // 2]
    values = numpy_helper.to_array(kernel).copy()
    values[:16] = np.roll(values[:16], 8, axis=0)
    return kernel, values


OF_WEIGHTS = {"dropped bias": _drop_bias, "swapped channels": _swap_channels}


def compute(entrant, seeds):
    """Run each spoilt model on the CPU provider."""
    for kind, spoil in OF_WEIGHTS.items():
        if all(answers.stored(entrant, kind, seed, CPU.samples) for seed in seeds):
            continue
        model = onnx.load(entrant.path)
        weight, values = spoil(model.graph, {tensor.name: tensor for tensor in model.graph.initializer})
        weight.CopyFrom(numpy_helper.from_array(values, weight.name))
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(model, path := str(Path(folder, "spoilt.onnx")))
            answers.compute(entrant, CPU, kind, path, seeds)


def planted(entrant, seed, right):
    """Give each kind of fault, with a provider's `right` answers as it would leave them."""
    random = np.random.default_rng(seed)
    yield "stale", [right[0]] * len(right)
    for kind, spoil in OF_ONE_ANSWER.items():
        name = list(right[-1])[seed % len(right[-1])]
        value = right[-1][name]
        spoilt = spoil(value, right[0][name], random).astype(value.dtype, order="C")
        yield kind, [*right[:-1], right[-1] | {name: spoilt}]
    sound = answers.stored(entrant, CPU.name, seed, len(right))
    for kind in OF_WEIGHTS:
        yield kind, list(map(_moved, right, sound, answers.stored(entrant, kind, seed, len(right))))


def _moved(right, sound, spoilt):
    """Add to a provider's answer what the fault changed on the CPU, which spares the slow ones a run."""
    return {
        name: value + (spoilt[name] - sound[name])
        if value.shape == spoilt[name].shape == sound[name].shape
        else spoilt[name]
        for name, value in right.items()
    }
