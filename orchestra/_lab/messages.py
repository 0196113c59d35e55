"""What a client and a machine tell each other. Both have the same version of Orchestra."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from orchestra._base.findings import refusal
from orchestra._commands.command import Job
from orchestra._protocol.sessions import Described
from orchestra._result.providers import ProviderStatus
from orchestra._result.session import place
from orchestra.plugin import Finding

PIECE_BYTES = 4 * 2**20
"""The most that one call carries, which bounds the memory at each hop."""

# What a job's folder holds, on the machine.
JOB, OWN_PATHS, RUN, PROGRESS, OUTCOME, OUTPUT = (
    *("job.json", "own.json", "run"),
    *("progress.json", "outcome.json", "output.txt"),
)

Stage = Literal["absent", "waiting", "ready", "running", "over"]
"""Of a turn on a machine. It is absent before Dask starts it, and again once it has ended."""


@dataclass(frozen=True)
class OwnPaths:
    """What a machine gave when it joined, by provider."""

    python: dict[str, str] = field(default_factory=dict)
    library: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Offer:
    host: dict[str, Any]
    providers: list[ProviderStatus]
    described: dict[str, Described]
    own: OwnPaths
    jobs_folder: str

    @property
    def devices(self) -> list[str]:
        return [place(p.name, device.name) for p in self.providers for device in p.devices if device.present]


@dataclass(frozen=True, kw_only=True)
class PackedConfig:
    source: str
    tables: dict[str, Any]
    """Its paths are relative to the job's folder."""
    warnings: tuple[Finding, ...] = ()


@dataclass(frozen=True, kw_only=True)
class PackedJob:
    """A job as it travels to a machine."""

    command: str
    """The command's class, as `module:name`."""
    options: dict[str, Any]
    """The command's fields."""
    job: Job
    """It has no configs until the machine reads them from `configs`."""
    configs: tuple[PackedConfig, ...]
    files: dict[str, str]
    """Each file's hash, by its name in the job's folder. A folder has none."""
    title: str
    strict: bool = False


@dataclass(frozen=True)
class FilePiece:
    digest: str
    offset: int
    data: bytes
    last: bool


@dataclass(frozen=True, kw_only=True)
class News:
    """What has happened in a job since the client last asked."""

    running: bool
    lines: bytes = b""
    """Whole lines of its journal."""
    phase: str = ""
    done: float | None = None
    outcome: bytes = b""
    """The result of a run that ended before it had a folder."""
    output: str = ""
    """The last that its process printed, which is nothing unless Orchestra failed there."""


def inside(folder: Path, name: str) -> Path:
    """Give the path of a name that came from another machine, and refuse one that would leave `folder`."""
    parts = PurePosixPath(name).parts
    # Here a part may mean more than it did there, as "C:" and "a\b" do on Windows.
    plain = parts and "\0" not in name and all(part != ".." and Path(part).name == part for part in parts)
    if not plain or not folder.joinpath(*parts).resolve().is_relative_to(folder.resolve()):
        raise refusal("bad_name", f"{name!r} cannot be the name of a file inside {folder}")
    return folder.joinpath(*parts)
