"""The process that does one job on a machine: `python -m orchestra._lab.runner ACTION FOLDER FILES`.

It is the core of an ordinary run, and never imports Dask.
"""

from __future__ import annotations

import gc
import os
import sys
from pathlib import Path

from orchestra._link.launch import start_early


def main(action: str, folder: Path, files: Path) -> None:
    # On Windows, loading a library waits for whoever is reading the standard input.
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    start_early()
    gc.disable()
    from orchestra._lab import work

    gc.freeze()
    gc.enable()
    work.carry_out(action, folder, files, lifeline)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
