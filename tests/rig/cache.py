"""Make a folder once, however many processes ask for it."""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

CACHE = Path(__file__).resolve().parents[2] / ".cache" / "rig"


class Unavailable(Exception):
    """This machine lacks the platform or a tool. A build that fails is a RuntimeError instead."""


def require_linux_x86_64():
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise Unavailable("the test rig needs Linux on x86-64")


def find_tool(*names, purpose):
    """The first of `names` that is on PATH."""
    for name in names:
        if path := shutil.which(name):
            return path
    raise Unavailable(f"{' or '.join(names)} must be on PATH to {purpose}")


def run(*command, cwd=None):
    """What the command printed."""
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=cwd, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def ahead_of(variable, folder):
    return os.pathsep.join([str(folder), *filter(None, os.environ.get(variable, "").split(os.pathsep))])


def cached(name, key, build):
    """The folder that `build(folder)` filled. Strings in `key` count as written, paths by their content."""
    digest = hashlib.sha256()
    for part in key:
        digest.update(part.read_bytes() if isinstance(part, Path) else part.encode())
        digest.update(b"\0")
    folder = CACHE / f"{name}-{digest.hexdigest()[:12]}"
    # A marker, since a virtual environment cannot be built elsewhere and renamed into place.
    complete = folder / ".complete"
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not complete.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder)
            complete.touch()
    return folder


def debian_package(package, name=None):
    """The folder of a package's files. It is unpacked, and never installed."""

    def unpack(folder):
        apt_get, dpkg_deb = (find_tool(tool, purpose=f"fetch {package}") for tool in ("apt-get", "dpkg-deb"))
        try:
            run(apt_get, "download", package, cwd=folder)
        except RuntimeError as error:
            raise Unavailable(f"cannot fetch {package}; try `apt-get update` first: {error}") from None
        (archive,) = folder.glob("*.deb")
        run(dpkg_deb, "--extract", archive, folder)
        archive.unlink()

    return cached(name or package, [package], unpack)
