"""Refusing a load that cannot fit in the machine's memory."""

from __future__ import annotations

from typing import cast

from orchestra._base.findings import refusal
from orchestra._base.machine import memory_limit_bytes
from orchestra._base.units import format_size
from orchestra._protocol.tensors import size_bytes
from orchestra._providers.shapes import resolve
from orchestra.plugin import ModelInfo


def check_buffers(model: ModelInfo, lanes: int) -> None:
    """Every lane has its own buffers for every set of inputs."""
    tensors = (
        tensor for shapes in model.feeds for tensor in resolve([*model.inputs, *model.outputs], shapes)
    )
    needed = lanes * sum(size_bytes(t.dtype, cast(tuple[int, ...], t.shape)) for t in tensors if t.static)
    total = memory_limit_bytes()
    if needed > total // 2:
        raise refusal(
            "too_large",
            f"buffers for {lanes} lane(s) and {len(model.feeds)} set(s) of inputs take "
            f"{format_size(needed)}, over half of this machine's {format_size(total)}",
            hint="Use smaller or fewer shapes, or fewer lanes.",
        )
