"""The JSON that Polygraphy's `--save-inputs` writes: sets of inputs, with each array a base64 `.npy`."""

from __future__ import annotations

import base64
import json
from pathlib import Path
from typing import Any

from orchestra._base.findings import refusal

MOST_BYTES = 256 << 20
_HINT = "Save it with `polygraphy run MODEL --save-inputs FILE.json`, from numpy arrays."


def read_feeds(path: Path, key: str) -> list[dict[str, bytes]]:
    """Give each set's arrays by name, as the content of `.npy` files."""
    if (size := path.stat().st_size) > MOST_BYTES:
        message = f"{path} has {size >> 20:,} MiB, and the limit for JSON is {MOST_BYTES >> 20} MiB"
        raise refusal("data_too_large", message, key=key, hint="Save the arrays as .npz files.")
    content = json.loads(path.read_bytes())
    feeds = content if isinstance(content, list) else [content]
    if not feeds or not all(isinstance(feed, dict) and "polygraphy_class" not in feed for feed in feeds):
        raise refusal("data_format", f"{path} is not a list of Polygraphy's inputs", key=key, hint=_HINT)
    return [{name: _array(path, key, name, entry) for name, entry in feed.items()} for feed in feeds]


def _array(path: Path, key: str, name: str, entry: Any) -> bytes:
    if isinstance(entry, dict) and "tensor" in entry:
        message = f'{path} holds a pickled PyTorch tensor for "{name}", which is never loaded'
        raise refusal("data_pickled", message, key=key, hint=_HINT)
    if not (isinstance(entry, dict) and isinstance(entry.get("array"), str)):
        raise refusal(
            "data_format", f'"{name}" in {path} is not one of Polygraphy\'s arrays', key=key, hint=_HINT
        )
    return base64.b64decode(entry["array"], validate=True)
