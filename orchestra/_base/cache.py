"""Where Orchestra keeps what it can make again."""

from __future__ import annotations

import os
from pathlib import Path

import platformdirs


def cache_dir() -> Path:
    return Path(
        os.environ.get("ORCHESTRA_CACHE_DIR") or platformdirs.user_cache_dir("orchestra-ort")
    ).absolute()
