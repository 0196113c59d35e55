"""Reading a picture as a viewer shows it."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from orchestra._base.findings import refusal
from orchestra._data.stored import reading

MOST_PIXELS = 120_000_000
# Pillow goes by the content, and would hand PostScript in a ".jpg" to Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_THUMBNAIL_PIXELS = (128, 96)

warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # Our own limit applies.


def read_picture(path: Path) -> Image.Image:
    """Give it upright, in 8-bit RGB, and on white where it is transparent."""
    with _opened(path) as image:
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):
            levels = np.clip(np.asarray(image), 0, 65535) / 257
            return Image.fromarray(levels.round().astype(np.uint8)).convert("RGB")
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
        return image if image.mode == "RGB" else image.convert("RGB")


def thumbnail(path: Path) -> str:
    """Give a small JPEG file, in base 64."""
    picture, file = read_picture(path), io.BytesIO()
    picture.thumbnail(_THUMBNAIL_PIXELS)
    picture.info.clear()
    picture.save(file, "JPEG", quality=85)
    return base64.b64encode(file.getvalue()).decode()


def check_picture(path: Path) -> None:
    """Refuse a damaged file, at a fraction of the cost of decoding it."""
    with _opened(path) as image:
        if image.format == "PNG":
            image.verify()
        else:
            image.draft(None, (1, 1))
            image.load()


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = f"{path} has over {MOST_PIXELS:,} pixels, which is the limit"
    with reading(path, "data"):
        try:
            with path.open("rb") as file:
                image = Image.open(file, formats=_FORMATS)
                if image.width * image.height > MOST_PIXELS:
                    raise refusal("data_too_large", too_large, key="data", hint="Scale it down.")
                if image.mode == "F":
                    message = f"{path} holds floating-point pixels, whose range is unknown"
                    raise refusal("data_format", message, key="data", hint="Save it with 8 or 16 bits.")
                yield image
        except Image.DecompressionBombError:
            raise refusal("data_too_large", too_large, key="data", hint="Scale it down.") from None
        except UnidentifiedImageError:
            message = f"{path} is damaged, or is not a picture in a format that can be read"
            raise refusal("data_unreadable", message, key="data", hint="Save it as JPEG or PNG.") from None
