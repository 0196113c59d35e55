"""One item of a user's data, and what turns such items into tensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from numpy.typing import NDArray

from orchestra.plugin import Finding

Kind = Literal["pictures", "sound", "text", "arrays", "tensors"]
"""An "arrays" sample is a row of one array. A "tensors" sample is a whole set of inputs, of any batch."""
Arrays = dict[str, NDArray[Any]]
MOST_SAMPLES = 1_000_000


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


class Preprocessor(Protocol):
    description: str
    """What is done to a sample, and who said so."""

    def __call__(self, samples: Sequence[Sample]) -> Arrays:
        """Give the inputs for a batch of samples. Several threads may call this at once."""
