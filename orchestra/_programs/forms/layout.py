"""What a form of decoder reads, and what it gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestra._base.findings import RefusedError, refusal
from orchestra._config.programs import GenerateConfig
from orchestra._graph.model import Model
from orchestra._models.export_files import ExportFiles
from orchestra._models.genai import FILE_NAME, read_genai_config
from orchestra._programs.drafts import assumed
from orchestra.plugin import Finding


@dataclass(frozen=True, kw_only=True)
class Stage:
    part: str = ""
    """Its name among the session's parts. The session's own model has none."""
    model: Model
    is_head: bool = False
    on_cpu: bool = False
    forwards: Mapping[str, str] = field(default_factory=dict)
    """By output, the name under which later stages read it."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    later: tuple[Stage, ...]
    """The stages that a generated token goes through, in order."""
    first: tuple[Stage, ...] = ()
    """Those of the prompt, if they differ."""
    first_takes_prompt: bool = False
    chunk: int | None = None
    """The tokens of a prompt that go in at once, if the export says."""
    own_name: str = "decoder"


class Export:
    """A session's model, and what lies beside it."""

    def __init__(
        self, read: Callable[[str], Model], source: str, asked: GenerateConfig, original: str | None
    ) -> None:
        self._read, self._asked = read, asked
        self.model = read(source)
        self.files = ExportFiles(source, self.model, original)
        self.genai = read_genai_config(self.model.files[0])
        self.findings: list[Finding] = []

    def named(self, name: str) -> Model:
        """Read a model that genai_config.json names."""
        if (source := self.files.source_of(name)) is None:
            message = f"{FILE_NAME} names {name}, which is not beside it"
            raise refusal("model_missing", message, key="model", hint="Copy the export's whole folder.")
        return self._read(source)

    def other(self, key: str, stem: str, *, needed: bool, named: str | None = None) -> Model | None:
        """Read the model that `generate.KEY` gives, or else a `needed` one beside the decoder."""
        source = getattr(self._asked, key)
        if not source and needed and named:
            return self.named(named)
        if not source and needed and (source := self.files.sibling(stem)):
            message = f"{key} = {Path(source).name} (it lies beside the model)"
            self.findings.append(assumed(f"generate.{key}", message))
        try:
            return self._read(source) if source else None
        except RefusedError as error:
            raise RefusedError(*(replace(f, key=f"generate.{key}") for f in error.findings)) from None
