"""How to draw the operands of a network's layers: products, windows, norms and resampling."""

from __future__ import annotations

import functools
import itertools
import math

import numpy as np

from orchestra._optests.generated.draft import Draft

_LONGEST_RESIZED = 18
_PAST_THE_END = "a window starts past the end"


def _bias(d: Draft, shape: list[int]) -> None:
    if d.values != "qdq" and d.chance():
        d.tensor(shape, constant=True)


def matmul(d: Draft) -> None:
    left = d.shape(1, 4)
    d.tensor(left)
    right = [*d.broadcastable(left[:-2]), left[-1], d.between(1, 5)]
    d.tensor([left[-1]] if d.chance(0.15) else right, constant=d.chance())


def gemm(d: Draft) -> None:
    rows, depth, columns = d.several(3, 1, 5)
    d.tensor([depth, rows] if d.attributes.get("transA") else [rows, depth])
    d.tensor([columns, depth] if d.attributes.get("transB") else [depth, columns], constant=d.chance(0.7))
    _bias(d, d.broadcastable([rows, columns]))


def einsum(d: Draft) -> None:
    sizes = dict(zip("bijk", d.several(4, 1, 4), strict=True))
    for term in d.attributes["equation"].partition("->")[0].split(","):
        d.tensor([sizes[letter] for letter in term])


def _window(d: Draft, *, transposed: bool = False) -> tuple[list[int], list[int]]:
    """Set a sliding window's attributes. Give the kernel, and sizes that it fits in."""
    rank = d.pick((1, 2, 2, 2, 3))
    kernel, dilations = d.several(rank, 1, 3), [1] * rank
    d.attributes["kernel_shape"] = kernel
    if d.chance(0.8):
        d.attributes["strides"] = d.several(rank, 1, 3)
    if d.chance(0.35):
        d.attributes["auto_pad"] = d.pick(("SAME_UPPER", "SAME_UPPER", "SAME_LOWER", "VALID"))
        d.attributes.pop("ceil_mode", None)  # The specification gives two sizes for the pair.
    else:
        if d.chance(0.7):
            d.attributes["pads"] = [d.between(0, size - 1) for size in kernel * 2]
        if d.chance(0.2):
            dilations = d.attributes["dilations"] = d.several(rank, 1, 2)
    spans = [(size - 1) * step + 1 for size, step in zip(kernel, dilations, strict=True)]
    sizes = [span + d.between(0, 4) for span in spans]
    strides, pads = d.attributes.get("strides", [1] * rank), d.attributes.get("pads", [0] * 2 * rank)
    for axis, (size, span, stride) in enumerate(zip(sizes, spans, strides, strict=True)):
        d.edge("gaps between windows", stride > span)
        if d.attributes.get("auto_pad", "").startswith("SAME"):
            padding = span - stride if transposed else span - 1 - (size - 1) % stride
            if padding < (0 if transposed else -1):  # With -1, a last element is merely not read.
                raise ValueError("the specification does not define negative padding")
            d.edge("uneven padding", padding > 0 and padding % 2 == 1)
            d.edge("an element is not read", padding < 0)
        elif d.attributes.get("ceil_mode"):
            end, padded_end = pads[axis] + size, pads[axis] + size + pads[rank + axis]
            last_start = math.ceil((padded_end - span) / stride) * stride
            d.edge("a window overhangs", last_start + span > padded_end)
            d.edge(_PAST_THE_END, last_start >= end)
    return kernel, sizes


def pool(d: Draft) -> None:
    d.tensor([*d.several(2, 1, 2), *_window(d)[1]])
    if _PAST_THE_END in d.edges and d.chance():
        d.opset = 22
    elif _PAST_THE_END in d.edges:
        d.unspecified = "only from opset 22 does the specification drop a window that starts past the end"


def _convolution(d: Draft, *, transposed: bool) -> None:
    kernel, sizes = _window(d, transposed=transposed)
    groups = d.attributes["group"] = d.pick((1, 1, 2, 3))
    d.edge("grouped", groups > 1)
    reads, writes = d.several(2, 1, 2)
    d.tensor([d.between(1, 2), groups * reads, *sizes])
    channels = [groups * reads, writes] if transposed else [groups * writes, reads]
    d.tensor([*channels, *kernel], constant=True)
    _bias(d, [groups * writes])


def conv(d: Draft) -> None:
    _convolution(d, transposed=False)


def conv_transpose(d: Draft) -> None:
    _convolution(d, transposed=True)
    if "strides" in d.attributes and "auto_pad" not in d.attributes and d.chance(0.3):
        d.attributes["output_padding"] = [d.between(0, step - 1) for step in d.attributes["strides"]]


def channels_first(d: Draft) -> None:
    d.tensor(d.shape(3, 5))


def picture(d: Draft) -> None:
    d.tensor(d.shape(4, 4))


def _norm(d: Draft, channels: int) -> None:
    d.tensor([d.between(1, 2), channels, *d.several(d.between(1, 3), 2, 4)])
    for _ in ("scale", "bias"):
        d.tensor([channels], constant=True)


def instance_norm(d: Draft) -> None:
    _norm(d, d.between(1, 4))


def batch_norm(d: Draft) -> None:
    _norm(d, channels := d.between(1, 4))
    d.tensor([channels], constant=True)
    d.tensor([channels], "positive", constant=True)


def group_norm(d: Draft) -> None:
    groups = d.attributes["num_groups"] = d.between(1, 3)
    _norm(d, groups * d.between(1, 2))


def layer_norm(d: Draft) -> None:
    d.tensor(shape := d.shape(1, 4))
    axis = d.attributes["axis"] = -1 if d.chance() else d.axis(len(shape))
    d.tensor(shape[axis:], constant=True)
    _bias(d, shape[axis:])


def depth_to_space(d: Draft) -> None:
    block = d.attributes["blocksize"] = d.between(1, 3)
    d.tensor([d.between(1, 2), block * block * d.between(1, 2), *d.several(2, 1, 3)])


def space_to_depth(d: Draft) -> None:
    block = d.attributes["blocksize"] = d.between(1, 3)
    d.tensor([*d.several(2, 1, 2), *(block * size for size in d.several(2, 1, 3))])


def resize(d: Draft) -> None:
    attributes, sizes = d.attributes, d.several(2, 2, 8)
    mode = attributes.get("mode", "nearest")
    attributes.pop("antialias" if mode == "nearest" else "nearest_mode", None)
    if mode != "cubic":
        attributes.pop("cubic_coeff_a", None)
        attributes.pop("exclude_outside", None)
    leading, targets = d.several(2, 1, 2), d.several(2, 2, 9)
    by_scales = d.chance(0.35)
    if mode == "nearest" and not by_scales and d.chance(0.7):
        centred = "half_pixel" in attributes.get("coordinate_transformation_mode", "half_pixel")
        rounds = attributes.get("nearest_mode", "round").startswith("round")
        inexact = d.chance()
        pairs = [d.pick(_on_boundaries(0.5 * centred, 0.5 * rounds, inexact=inexact)) for _ in sizes]
        sizes, targets = [size for size, _ in pairs], [target for _, target in pairs]
        d.edges.add("on a boundary that fp32 misses" if inexact else "on a boundary")
    d.tensor([*leading, *sizes])
    d.skip()
    if by_scales:
        d.parameter([1, 1, *(scales := [d.pick((0.5, 0.75, 1, 1.5, 2, 3)) for _ in sizes])], np.float32)
        d.edge("shrinks", mode != "nearest" and min(scales) < 1)
    else:
        d.skip()
        d.parameter([*leading, *targets])
        d.edge("shrinks", mode != "nearest" and any(np.less(targets, sizes)))


@functools.cache
def _on_boundaries(offset: float, boundary: float, *, inexact: bool) -> list[tuple[int, int]]:
    """Give sizes, before and after, for which an element comes from just where its nearest one changes.

    With `inexact`, a division by the scale in fp32 lands beside that place.
    """
    found = []
    for size, target in itertools.permutations(range(2, _LONGEST_RESIZED + 1), 2):
        places = np.arange(1, target) + offset
        exact = places * size / target
        in_fp32 = places.astype(np.float32) / np.float32(target / size)
        if ((exact - offset) % 1 == boundary)[(in_fp32 != exact) == inexact].any():
            found.append((size, target))
    return found


def grid_sample(d: Draft) -> None:
    d.tensor([1, d.between(1, 2), *d.several(2, 2, 4)])
    # Odd 32nds are never half way between two of so few pixels.
    grid = (2 * d.rng.integers(-20, 20, [1, *d.several(2, 1, 3), 2]) + 1) / 32
    d.parameter(grid, d.dtype, constant=False)


def recurrent(d: Draft, gates: int) -> None:
    steps, batch, width, hidden = d.several(4, 1, 3)
    directions = 2 if d.attributes.get("direction") == "bidirectional" else 1
    d.attributes["hidden_size"] = hidden
    d.tensor([steps, batch, width])
    for columns in (width, hidden):
        d.tensor([directions, gates * hidden, columns], constant=True)
    _bias(d, [directions, 2 * gates * hidden])
    d.outputs = 2
