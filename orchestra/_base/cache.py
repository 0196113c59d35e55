"""Where Orchestra keeps what it can make again."""

from __future__ import annotations

import os
from pathlib import Path


def cache_dir() -> Path:
    import platformdirs

    return Path(
        os.environ.get("ORCHESTRA_CACHE_DIR") or platformdirs.user_cache_dir("orchestra-ort")
    ).absolute()
