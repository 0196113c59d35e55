"""One item of a user's data, and what turns such items into tensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from numpy.typing import NDArray

from orchestra._base.findings import refusal
from orchestra._data.strays import listed
from orchestra.plugin import Finding

Kind = Literal["pictures", "sound", "text", "arrays", "tensors"]
"""An "arrays" sample is a row of one array. A "tensors" sample is a whole set of inputs, of any batch."""
Arrays = dict[str, NDArray[Any]]
MOST_SAMPLES = 1_000_000

_PICTURES = ".jpg .jpeg .jfif .png .bmp .gif .tif .tiff .webp .avif .ppm .pgm .heic .heif"
_SOUND = ".wav .flac .mp3 .ogg .opus .aif .aiff .au .m4a .aac .wma"
MEDIA: dict[str, Kind] = {
    **dict.fromkeys(_PICTURES.split(), "pictures"),
    **dict.fromkeys(_SOUND.split(), "sound"),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Sample:
    name: str
    """What the user knows it by: "cat/3.jpg", or "reviews.csv:12"."""
    file: Path
    """The picture or the clip, or else the file that holds the sample among others."""
    label: str | None = None
    """Its class as the user wrote it, or its transcript."""
    text: str | None = None
    text_pair: str | None = None
    row: int = 0
    """Its place in an array, or among the sets of tensors."""


@dataclass(kw_only=True)
class Listing:
    """The samples that `data` names. None has been decoded."""

    kind: Kind
    samples: list[Sample] = field(default_factory=list)
    tables: list[Path] = field(default_factory=list)
    """The other files that were read, such as those of labels."""
    notes: list[Finding] = field(default_factory=list)
    by_folder: bool = False
    """Whether any labels are the names of folders."""


class Preprocessor(Protocol):
    description: str
    """What is done to a sample, and who said so."""

    def __call__(self, samples: Sequence[Sample]) -> Arrays:
        """Give the inputs for a batch of samples. Several threads may call this at once."""


def one_kind(files: Sequence[Path]) -> Kind:
    examples = {MEDIA[file.suffix.lower()]: file for file in files}
    if len(examples) > 1:
        message = f"it mixes pictures and sound: {listed(list(examples.values()))}"
        raise refusal("data_format", message, key="data", hint="Give one kind.")
    return next(iter(examples))


def sample_name(folder: Path, file: Path) -> str:
    """A name that is not UTF-8 could not be written to a report."""
    name = file.relative_to(folder) if file.is_relative_to(folder) else file
    return name.as_posix().encode(errors="replace").decode()
