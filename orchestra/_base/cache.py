"""Where Orchestra keeps what it can make again."""

from __future__ import annotations

import os
from pathlib import Path


def cache_dir() -> Path:
    import platformdirs

    usual = platformdirs.user_cache_dir("orchestra-ort", appauthor=False)
    return Path(os.environ.get("ORCHESTRA_CACHE_DIR") or usual).absolute()
