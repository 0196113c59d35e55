"""Pictures as a model's inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import numpy_helper
from PIL import Image, ImageOps

from orchestra._base.findings import refusal
from orchestra._config.preprocess import PreprocessConfig
from orchestra._data.convert import numpy_type
from orchestra._data.exporter import Exporter
from orchestra._data.fitting import only_input
from orchestra._data.picture_recipes import FILTERS, TABLE, Recipe, Sides, read_recipe
from orchestra._data.pictures import MOST_PIXELS, read_picture
from orchestra._data.sample import Arrays, Sample
from orchestra._graph.index import is_integer
from orchestra._graph.model import Model
from orchestra.plugin import Tensor

_MASK = "pixel_mask"


class PicturePreprocessor:
    def __init__(
        self, model: Model, inputs: Sequence[Tensor], exporter: Exporter, asked: PreprocessConfig
    ) -> None:
        fitting = [t for t in inputs if t.name != _MASK and len(t.shape or ()) in (3, 4) and _layout(t)]
        self._input = tensor = only_input(fitting, inputs, "pictures", ("pixel_values",))
        self._mask = next((t for t in inputs if t.name == _MASK), None)
        self._layout = _layout(tensor)
        sizes = dict(zip(self._layout, tensor.shape or (), strict=True))
        height, width = sizes["H"], sizes["W"]
        size = (height, width) if isinstance(height, int) and isinstance(width, int) else None
        self._channels = 1 if sizes.get("C", 1) == 1 else 3
        recipe = read_recipe(exporter, asked, size)
        if recipe.resize is None and recipe.crop is None and isinstance(height, int):
            message = f'"{tensor.name}" has a fixed height and a free width, and nothing says how to resize'
            raise refusal("no_preprocess", message, key="preprocess", hint=TABLE)
        quantiser = _quantiser(model, tensor)
        if is_integer(tensor.dtype) and quantiser is None and asked.scale is None:
            recipe = replace(recipe, scale=1.0, mean=(0.0,), deviation=(1.0,))  # It takes the pixels.
        self._recipe = recipe
        self._levels = self._level_table(quantiser)
        self.description = self._describe()

    def _level_table(self, quantiser: tuple[float, int] | None) -> NDArray[Any]:
        """Give what each of the 256 levels becomes, for each channel."""
        recipe, tensor = self._recipe, self._input
        if recipe.scale is None:
            message = f'nothing says how pixels are scaled and normalised for "{tensor.name}"'
            raise refusal("no_preprocess", message, key="preprocess", hint=TABLE)
        if not {len(recipe.mean), len(recipe.deviation)} <= {1, self._channels}:
            message = f'mean and deviation need 1 number, or {self._channels}, for "{tensor.name}"'
            raise refusal("bad_preprocess", message, key="preprocess")
        levels = np.tile((np.arange(256) * recipe.scale).astype(np.float32), (self._channels, 1))
        levels -= np.array(recipe.mean, np.float32)[:, None]
        levels /= np.array(recipe.deviation, np.float32)[:, None]
        dtype = numpy_type(tensor.dtype)
        if not is_integer(tensor.dtype):
            return levels.astype(dtype)
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        if quantiser:
            levels = np.clip(np.rint(levels / quantiser[0]) + quantiser[1], low, high)
        elif levels.min() < low or levels.max() > high or np.ptp(levels) < 16:
            message = f"values of {levels.min():g} to {levels.max():g} do not suit an input of {tensor.dtype}"
            raise refusal("bad_preprocess", message, key="preprocess", hint="Set scale, mean and deviation.")
        return np.rint(levels).astype(dtype)

    def __call__(self, samples: Sequence[Sample]) -> Arrays:
        pictures = [np.atleast_3d(np.asarray(self._resized(sample))) for sample in samples]
        height, width = (max(each.shape[axis] for each in pictures) for axis in (0, 1))
        if self._mask is None and len({each.shape for each in pictures}) > 1:
            message = "pictures of different sizes cannot share a batch"
            raise refusal("bad_preprocess", message, key="preprocess", hint="Set resize = [height, width].")
        batch = np.zeros((len(pictures), self._channels, height, width), self._levels.dtype)
        for row, pixels in zip(batch, pictures, strict=True):
            pixels = pixels[..., ::-1] if self._recipe.channels == "bgr" else pixels
            for channel, levels in enumerate(self._levels):
                row[channel, : pixels.shape[0], : pixels.shape[1]] = levels.take(pixels[..., channel])
        absent = [axis for axis, letter in enumerate("NCHW") if letter not in self._layout]
        ordered = batch.transpose([*absent, *map("NCHW".index, self._layout)])
        made = {self._input.name: np.ascontiguousarray(ordered[0] if absent else ordered)}
        if self._mask:
            made[_MASK] = self._mask_of(self._mask, [each.shape[:2] for each in pictures], (height, width))
        return made

    def _mask_of(self, tensor: Tensor, sizes: Sequence[tuple[int, ...]], whole: Sides) -> NDArray[Any]:
        """DETR's export fixes its mask at 64x64, which the graph stretches over the picture."""
        declared = (tensor.shape or (None,) * 3)[1:]
        height, width = (
            own if isinstance(own, int) else full for own, full in zip(declared, whole, strict=True)
        )
        mask = np.zeros((len(sizes), height, width), numpy_type(tensor.dtype))
        for row, size in zip(mask, sizes, strict=True):
            row[: round(size[0] * height / whole[0]), : round(size[1] * width / whole[1])] = 1
        return mask

    def _resized(self, sample: Sample) -> Image.Image:
        recipe, image = self._recipe, read_picture(sample.file)
        if self._channels == 1:
            image = image.convert("L")
        method = Image.Resampling(FILTERS.index(recipe.interpolation))
        height, width = _resized_sides(recipe, image.height, image.width)
        if height * width > MOST_PIXELS:
            message = f"{sample.file} is so narrow that resizing it makes over {MOST_PIXELS:,} pixels"
            raise refusal("data_too_large", message, key="data", hint="Crop it, or take it out.")
        if recipe.letterbox is not None:
            return ImageOps.pad(image, (width, height), method, (recipe.letterbox,) * self._channels)
        image = image.resize((width, height), method)
        if recipe.crop is None:
            return image
        margins = (height - recipe.crop[0], width - recipe.crop[1])
        top, left = (round(margin / 2) if recipe.rounds_crop else margin // 2 for margin in margins)
        return image.crop((left, top, left + recipe.crop[1], top + recipe.crop[0]))

    def _describe(self) -> str:
        recipe, steps = self._recipe, []
        if isinstance(recipe.resize, int):
            steps.append(f"shorter side resized to {recipe.resize} ({recipe.interpolation})")
        elif recipe.resize:
            how = "resized to" if recipe.letterbox is None else "letterboxed to"
            if recipe.keeps_proportions:
                how = "resized to cover"
            steps.append(f"{how} {recipe.resize[0]}x{recipe.resize[1]} ({recipe.interpolation})")
        if recipe.crop:
            steps.append(f"centre {recipe.crop[0]}x{recipe.crop[1]} kept")
        scale = recipe.scale or 1
        steps.append("grey" if self._channels == 1 else recipe.channels.upper())
        steps.append("pixels of 0 to 255" if scale == 1 else f"scaled by 1/{1 / scale:g}")
        for name, values, neutral in (("mean", recipe.mean, 0), ("deviation", recipe.deviation, 1)):
            if set(values) != {neutral}:
                steps.append(f"{name} {' '.join(f'{value:.4g}' for value in values)}")
        return ", ".join(steps) + (f", as in {recipe.source}" if recipe.source else "")


def _resized_sides(recipe: Recipe, height: int, width: int) -> Sides:
    if isinstance(recipe.resize, tuple) and recipe.keeps_proportions:
        shrink = min(height / recipe.resize[0], width / recipe.resize[1])
        return round(height / shrink), round(width / shrink)
    if not isinstance(recipe.resize, int):
        return recipe.resize or (height, width)
    short, long = sorted((height, width))
    side: float = recipe.resize
    if recipe.longest and side * long / short > recipe.longest:
        side = recipe.longest * short / long
    sides = max(1, round(side)), int(side * long / short)
    return sides if height <= width else (sides[1], sides[0])


def _layout(tensor: Tensor) -> str:
    """Name the axes, or give "" for a tensor that cannot hold a picture."""
    shape = tensor.shape or ()
    if len(shape) == 4:
        if shape[1] in (1, 3):
            return "NCHW"
        if shape[3] in (1, 3):
            return "NHWC"
        return "" if isinstance(shape[1], int) else "NCHW"
    if shape[0] == 3:
        return "CHW"
    return "HWC" if shape[2] == 3 else "NHW"


def _quantiser(model: Model, tensor: Tensor) -> tuple[float, int] | None:
    """Give the scale and zero point of an input that arrives quantised."""
    if model.proto is None or not is_integer(tensor.dtype):
        return None
    graph = model.proto.graph
    weights = {weight.name: weight for weight in graph.initializer}
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] == tensor.name:
            found = [numpy_helper.to_array(weights[name]) for name in node.input[1:] if name in weights]
            if found and found[0].size == 1:
                return float(found[0].item()), int(found[1].item()) if found[1:] else 0
    return None
