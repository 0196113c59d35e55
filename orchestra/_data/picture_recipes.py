"""How pictures are resized and normalised, as transformers' or timm's files or the user's table say."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from orchestra._base.findings import RefusedError, refusal
from orchestra._config.preprocess import PreprocessConfig
from orchestra._data.exporter import CONFIG, PROCESSOR, Exporter

Sides = tuple[int, int]
"""Height, and then width."""

TABLE_KEYS = ("resize", "crop", "letterbox", "interpolation", "scale", "mean", "deviation", "channels")
FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")
"""In the order of Pillow's numbers."""
_BICUBIC_BY_DEFAULT = ("clip", "bit", "deit", "beit", "siglip", "blip", "dinov2")
_SQUARE_BEFORE_CROP = ("deit", "beit")
_UNUSUAL_KINDS = ("levit", "poolformer", "efficientnet", "donut", "nougat")
_KNOWN_STEPS = {
    *("do_resize", "do_center_crop", "do_rescale", "do_normalize", "do_convert_rgb"),
    *("do_flip_channel_order", "do_convert_annotations", "do_reduce_labels"),
}
_UNKNOWN_SETTINGS = ("keep_aspect_ratio", "size_divisor", "pad_size", "rescale_offset")
TABLE = """\
Put preprocessor_config.json beside the model, or fill this in as your application does it:
  [defaults.preprocess]
  resize = 256  # the shorter side, or [height, width]
  crop = 224
  scale = "1/255"
  mean = [0.485, 0.456, 0.406]
  deviation = [0.229, 0.224, 0.225]
  channels = "rgb"
Each is also a flag, as in --set preprocess.scale=1/255. Or set preprocess = "file.py:function"."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    source: str = ""
    resize: int | Sides | None = None
    """A number is the shorter side."""
    keeps_proportions: bool = False
    """Whether a picture covers the two sides of `resize`, as against being stretched to them."""
    longest: int | None = None
    crop: Sides | None = None
    rounds_crop: bool = True
    """Where the margin is odd, torchvision rounds its half, and transformers rounds it down."""
    letterbox: int | None = None
    interpolation: str = "bilinear"
    scale: float | None = None
    mean: tuple[float, ...] = (0.0,)
    deviation: tuple[float, ...] = (1.0,)
    channels: str = "rgb"


def read_recipe(exporter: Exporter, asked: PreprocessConfig, size: Sides | None) -> Recipe:
    """`size` is the model's, if it has a fixed one."""
    given = {key: getattr(asked, key) for key in TABLE_KEYS if getattr(asked, key) is not None}
    given = {key: tuple(value) if isinstance(value, list) else value for key, value in given.items()}
    if isinstance(asked.crop, int):
        given["crop"] = (asked.crop, asked.crop)
    has_geometry = bool(given.keys() & {"resize", "crop", "letterbox"})
    try:
        recipe = _fitted(_exported(exporter), size)
    except RefusedError:
        if asked.scale is None:
            raise
        recipe = Recipe()  # The refusal asks for this table.
    if has_geometry:
        recipe = replace(
            recipe, resize=None, keeps_proportions=False, longest=None, crop=None, rounds_crop=True
        )
    if given:
        recipe = replace(recipe, source=" and ".join(filter(None, ["preprocess", recipe.source])), **given)
    if size and recipe.crop is None:
        if recipe.resize is None:
            recipe = replace(recipe, resize=size)
        elif isinstance(recipe.resize, int) and recipe.letterbox is None:
            recipe = replace(recipe, crop=size)
    if recipe.letterbox is not None and isinstance(recipe.resize, int):
        recipe = replace(recipe, resize=(recipe.resize, recipe.resize))
    if recipe.letterbox is not None and recipe.resize is None:
        message = "needs a size, and the model's is free"
        raise refusal("bad_preprocess", message, key="preprocess.letterbox", hint="Set preprocess.resize.")
    made = recipe.crop or recipe.resize
    if size and isinstance(made, tuple) and made != size:
        message = f"it makes pictures of {made[0]}x{made[1]}, and the model takes {size[0]}x{size[1]}"
        raise refusal("bad_preprocess", message, key="preprocess", hint="Sizes are [height, width].")
    return recipe


def _fitted(recipe: Recipe, size: Sides | None) -> Recipe:
    """Keep the share that is cropped away, for a model that was exported at another size."""
    if size is None or recipe.crop == size:
        return recipe
    if recipe.crop is None or recipe.resize is None:
        return replace(recipe, resize=size, longest=None, crop=None)
    down, across = size[0] / recipe.crop[0], size[1] / recipe.crop[1]
    if isinstance(recipe.resize, int):
        return replace(recipe, resize=int(recipe.resize * max(down, across)), crop=size)
    return replace(recipe, resize=(int(recipe.resize[0] * down), int(recipe.resize[1] * across)), crop=size)


def _exported(exporter: Exporter) -> Recipe:
    processor, config = exporter.settings(PROCESSOR), exporter.settings(CONFIG)
    try:
        if processor:
            kind = processor.get("image_processor_type") or processor.get("feature_extractor_type")
            return _from_transformers(processor, str(kind or config.get("model_type")).lower())
        if "pretrained_cfg" in config or "input_size" in config:
            return _from_timm(config.get("pretrained_cfg", config))
    except (KeyError, IndexError, TypeError, ValueError, ZeroDivisionError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        message = f"cannot follow {exporter.read[PROCESSOR if processor else CONFIG]} for pictures: {problem}"
        raise refusal("no_preprocess", message, key="preprocess", hint=TABLE) from error
    return Recipe()


def _from_transformers(table: dict[str, Any], kind: str) -> Recipe:
    # DETR pads only to the largest picture of a batch.
    known = _KNOWN_STEPS | ({"do_pad"} if "detr" in kind else set())
    for key, value in table.items():
        if value and (key in _UNKNOWN_SETTINGS or (key.startswith("do_") and key not in known)):
            raise ValueError(f"Orchestra does not do {key}")
    if kind.startswith(_UNUSUAL_KINDS):
        raise ValueError(f"{kind} has steps of its own")
    resample = table.get("resample", 3 if kind.startswith(_BICUBIC_BY_DEFAULT) else 2)
    recipe = Recipe(
        source=PROCESSOR,
        rounds_crop=False,
        interpolation=FILTERS[resample],
        scale=float(table.get("rescale_factor", 1 / 255)) if table.get("do_rescale", True) else 1.0,
        channels="bgr" if table.get("do_flip_channel_order") else "rgb",
    )
    if table.get("do_normalize", not kind.startswith("mobilevit")):
        recipe = replace(recipe, mean=_numbers(table["image_mean"]), deviation=_numbers(table["image_std"]))
    if table.get("do_center_crop"):
        recipe = replace(recipe, crop=_sides(table["crop_size"]))
    if not table.get("do_resize", True):
        return recipe
    size = table["size"]
    if isinstance(size, int):
        crops = recipe.crop and not kind.startswith(_SQUARE_BEFORE_CROP)
        if crops or table.get("crop_pct") or table.get("max_size"):
            size = {"shortest_edge": size, "longest_edge": table.get("max_size")}
    if not (isinstance(size, dict) and "shortest_edge" in size):
        return replace(recipe, resize=_sides(size))
    side = int(size["shortest_edge"])
    if not (table.get("crop_pct") or kind.startswith("convnext")):
        return replace(recipe, resize=side, longest=size.get("longest_edge"))
    if side >= 384:  # ConvNeXt's processor, which ResNet uses too, crops nothing from this size on.
        return replace(recipe, resize=(side, side))
    return replace(recipe, resize=int(side / (table.get("crop_pct") or 0.875)), crop=(side, side))


def _from_timm(table: dict[str, Any]) -> Recipe:
    crop, mode = _sides(table["input_size"][1:]), table.get("crop_mode", "center")
    if mode not in ("center", "squash"):
        raise ValueError(f'Orchestra does not do the crop_mode "{mode}"')
    height, width = (int(side / (table.get("crop_pct") or 0.875)) for side in crop)
    return Recipe(
        source=f"timm's {CONFIG}",
        resize=height if mode == "center" and height == width else (height, width),
        keeps_proportions=mode == "center",
        crop=crop,
        interpolation=FILTERS[FILTERS.index(table["interpolation"])],
        scale=1 / 255,
        mean=_numbers(table["mean"]),
        deviation=_numbers(table["std"]),
    )


def _sides(size: Any) -> Sides:
    if isinstance(size, dict):
        return int(size["height"]), int(size["width"])
    height, width = (size, size) if isinstance(size, int) else size
    return int(height), int(width)


def _numbers(value: Any) -> tuple[float, ...]:
    return tuple(map(float, value if isinstance(value, list) else [value]))
