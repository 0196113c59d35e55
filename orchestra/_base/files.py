"""Opening what a user names as a file, which may be a folder, a device or a pipe that would never answer."""

from __future__ import annotations

import errno
import stat
from pathlib import Path

from orchestra._system import system

_KINDS = {
    stat.S_IFDIR: "a folder",
    stat.S_IFIFO: "a pipe",
    stat.S_IFCHR: "a device",
    stat.S_IFBLK: "a device",
    stat.S_IFSOCK: "a socket",
}
_SHELL_PIPES = ("/dev/fd/", "/dev/stdin", "/proc/self/fd/")


def require_regular(path: Path) -> None:
    """Raise an `OSError` that says what `path` is, unless it is an ordinary file or a link to one."""
    if kind := _KINDS.get(stat.S_IFMT(path.stat().st_mode)):
        raise OSError(errno.EINVAL, f"it is {kind}, not a regular file", str(path))


def read_file_or_pipe(path: Path, most_bytes: int) -> bytes:
    """Read up to `most_bytes` of a file, or of a pipe that is being written to, such as `<(...)`."""
    if not path.is_fifo():
        require_regular(path)
        with path.open("rb") as file:
            return file.read(most_bytes)
    with system.open_pipe(path) as file:
        data = file.read(most_bytes)
    if not data and not str(path).startswith(_SHELL_PIPES):
        raise OSError(errno.EINVAL, "it is a pipe, and nothing is writing to it", str(path))
    return data
