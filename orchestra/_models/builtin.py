"""Small models with seeded weights, so that Orchestra can run with no network."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_OPSET = 17
_IR_VERSION = 8
_IMAGE_SIDE = 64
_CLASSES = 10
_VOCABULARY = 1000
_POSITIONS = 512
_WIDTH = 64
_HEADS = 4
_LAYERS = 2


class _Builder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.random = np.random.default_rng(0)

    def node(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        name = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output or name], name, **attributes))
        return output or name

    def constant(self, value: Any, dtype: str = "float32") -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(value, dtype), f"weight_{len(self.weights)}"))
        return self.weights[-1].name

    def integers(self, *values: int) -> str:
        return self.constant(values, "int64")

    def weight(self, *shape: int, deviation: float) -> str:
        return self.constant(self.random.standard_normal(shape) * deviation)

    def conv(self, x: str, channels_in: int, channels_out: int, kernel: int = 3, stride: int = 1) -> str:
        deviation = math.sqrt(1 / (channels_in * kernel * kernel))
        weight = self.weight(channels_out, channels_in, kernel, kernel, deviation=deviation)
        bias = self.weight(channels_out, deviation=0.02)
        geometry: dict[str, Any] = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2}
        return self.node("Conv", x, weight, bias, pads=[kernel // 2] * 4, **geometry)

    def dense(self, x: str, width_in: int, width_out: int, output: str = "") -> str:
        product = self.node("MatMul", x, self.weight(width_in, width_out, deviation=width_in**-0.5))
        return self.node("Add", product, self.weight(width_out, deviation=0.02), output=output)

    def normalise(self, x: str, output: str = "") -> str:
        scale, bias = self.constant(np.ones(_WIDTH)), self.weight(_WIDTH, deviation=0.02)
        return self.node("LayerNormalization", x, scale, bias, output=output)

    def model(
        self, name: str, inputs: list[onnx.ValueInfoProto], *outputs: onnx.ValueInfoProto
    ) -> onnx.ModelProto:
        graph = helper.make_graph(self.nodes, name, inputs, outputs, self.weights)
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="orchestra"
        )


def resnet() -> onnx.ModelProto:
    net = _Builder()
    channels = 16
    x = net.node("Relu", net.conv("input", 3, channels, stride=2))
    for width, stride in ((16, 1), (32, 2), (64, 2)):
        inner = net.conv(net.node("Relu", net.conv(x, channels, width, stride=stride)), width, width)
        shortcut = x if stride == 1 else net.conv(x, channels, width, kernel=1, stride=stride)
        x, channels = net.node("Relu", net.node("Add", inner, shortcut)), width
    # A global average would give nearly the same logits for every random image.
    pooled = net.node("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2])
    net.dense(net.node("Flatten", pooled), channels * (_IMAGE_SIDE // 16) ** 2, _CLASSES, output="logits")
    image = helper.make_tensor_value_info("input", TensorProto.FLOAT, ["batch", 3, _IMAGE_SIDE, _IMAGE_SIDE])
    return net.model(
        "resnet", [image], helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", _CLASSES])
    )


def encoder() -> onnx.ModelProto:
    net = _Builder()
    tokens = net.node("Gather", net.weight(_VOCABULARY, _WIDTH, deviation=1), "input_ids")
    length = net.node("Gather", net.node("Shape", "input_ids"), net.integers(1))
    table = net.weight(_POSITIONS, _WIDTH, deviation=0.5)
    positions = net.node("Slice", table, net.integers(0), length, net.integers(0))
    x = net.normalise(net.node("Add", tokens, positions))
    mask = net.node("Cast", net.node("Unsqueeze", "attention_mask", net.integers(1, 2)), to=TensorProto.FLOAT)
    penalty = net.node("Mul", net.node("Sub", net.constant(1), mask), net.constant(-10000))
    for output in ("", "last_hidden_state"):
        x = net.normalise(net.node("Add", x, _attention(net, x, penalty)))
        hidden = net.node("Relu", net.dense(x, _WIDTH, 4 * _WIDTH))
        x = net.normalise(net.node("Add", x, net.dense(hidden, 4 * _WIDTH, _WIDTH)), output)
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "sequence"])
        for name in ("input_ids", "attention_mask")
    ]
    return net.model(
        "encoder", inputs, helper.make_tensor_value_info(x, TensorProto.FLOAT, ["batch", "sequence", _WIDTH])
    )


def decoder() -> onnx.ModelProto:
    """A language model with a cache, whose inputs and outputs are named as optimum names them."""
    net = _Builder()
    tokens = net.node("Gather", net.weight(_VOCABULARY, _WIDTH, deviation=1), "input_ids")
    x = net.node(
        "Add", tokens, net.node("Gather", net.weight(_POSITIONS, _WIDTH, deviation=1), "position_ids")
    )
    penalty = _causal_penalty(net)
    for layer in range(_LAYERS):
        x = net.node("Add", x, _cached_attention(net, net.normalise(x), penalty, layer))
        hidden = net.node("Relu", net.dense(net.normalise(x), _WIDTH, 4 * _WIDTH))
        x = net.node("Add", x, net.dense(hidden, 4 * _WIDTH, _WIDTH))
    net.dense(net.normalise(x), _WIDTH, _VOCABULARY, output="logits")

    def caches(prefix: str, length: str) -> list[onnx.ValueInfoProto]:
        names = [f"{prefix}.{layer}.{kind}" for layer in range(_LAYERS) for kind in ("key", "value")]
        shape: list[int | str] = ["batch", _HEADS, length, _WIDTH // _HEADS]
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in names]

    lengths = {"input_ids": "sequence", "attention_mask": "past + sequence", "position_ids": "sequence"}
    inputs = [
        helper.make_tensor_value_info(n, TensorProto.INT64, ["batch", size]) for n, size in lengths.items()
    ]
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", "sequence", _VOCABULARY])
    return net.model(
        "decoder", inputs + caches("past_key_values", "past"), logits, *caches("present", "past + sequence")
    )


def _causal_penalty(net: _Builder) -> str:
    """Hide from each new token those after it, and those that the mask leaves out."""
    zero, one = net.constant(0, "int64"), net.constant(1, "int64")
    new, total = (
        net.node("Gather", net.node("Shape", name), one) for name in ("input_ids", "attention_mask")
    )
    queries = net.node(
        "Unsqueeze", net.node("Range", net.node("Sub", total, new), total, one), net.integers(1)
    )
    earlier = net.node("LessOrEqual", net.node("Range", zero, total, one), queries)
    mask = net.node("Cast", net.node("Unsqueeze", "attention_mask", net.integers(1, 2)), to=TensorProto.FLOAT)
    seen = net.node("Mul", mask, net.node("Cast", earlier, to=TensorProto.FLOAT))
    return net.node("Mul", net.node("Sub", net.constant(1), seen), net.constant(-10000))


def _cached_attention(net: _Builder, x: str, penalty: str, layer: int) -> str:
    keys, values = (
        net.node(
            "Concat",
            f"past_key_values.{layer}.{kind}",
            _heads(net, x, [0, 2, 1, 3]),
            axis=2,
            output=f"present.{layer}.{kind}",
        )
        for kind in ("key", "value")
    )
    scores = net.node("MatMul", _heads(net, x, [0, 2, 1, 3]), net.node("Transpose", keys, perm=[0, 1, 3, 2]))
    # Twice the usual scale, so that a few tokens stand out, and a wrong cache shows in the logits.
    scaled = net.node("Mul", scores, net.constant(2 * (_WIDTH // _HEADS) ** -0.5))
    shares = net.node("Softmax", net.node("Add", scaled, penalty), axis=-1)
    mixed = net.node("Transpose", net.node("MatMul", shares, values), perm=[0, 2, 1, 3])
    return net.dense(net.node("Reshape", mixed, net.integers(0, 0, _WIDTH)), _WIDTH, _WIDTH)


def _heads(net: _Builder, x: str, order: list[int]) -> str:
    split = net.node("Reshape", net.dense(x, _WIDTH, _WIDTH), net.integers(0, 0, _HEADS, _WIDTH // _HEADS))
    return net.node("Transpose", split, perm=order)


def _attention(net: _Builder, x: str, penalty: str) -> str:
    heads = partial(_heads, net, x)
    scores = net.node("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1]))
    scaled = net.node("Mul", scores, net.constant((_WIDTH // _HEADS) ** -0.5))
    shares = net.node("Softmax", net.node("Add", scaled, penalty), axis=-1)
    mixed = net.node("Transpose", net.node("MatMul", shares, heads([0, 2, 1, 3])), perm=[0, 2, 1, 3])
    return net.dense(net.node("Reshape", mixed, net.integers(0, 0, _WIDTH)), _WIDTH, _WIDTH)


MODELS: dict[str, Callable[[], onnx.ModelProto]] = {"resnet": resnet, "encoder": encoder, "decoder": decoder}
