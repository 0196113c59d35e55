"""A session as the preparer knows it: planned once, and then asked about by many commands."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestra._config.fitted import FittedConfig
from orchestra._config.schema import SessionConfig
from orchestra._data.sets import shown
from orchestra._graph.model import Model
from orchestra._inputs.feeds import SessionInputs, write_feeds
from orchestra._models.folders import refuse_one_stage
from orchestra._planning.session import plan_session
from orchestra._programs.offers import offers
from orchestra._protocol.answers import Feeds
from orchestra._protocol.preparer import SessionDescription
from orchestra._protocol.sessions import Planned
from orchestra.plugin import Finding

if TYPE_CHECKING:
    from orchestra._data.samples import Samples
    from orchestra._inputs.sample_feeds import SampleFeeds
    from orchestra._programs.drafts import Draft


@dataclass(frozen=True, kw_only=True)
class PreparedSession:
    description: SessionDescription
    config: SessionConfig
    model: Model
    planned: Planned
    inputs: SessionInputs
    draft: Draft | None = None
    """That of a generation or a stream. It makes their feeds, and `inputs` then holds only shapes."""

    @cached_property
    def samples(self) -> Samples | None:
        """All of the session's data, if it has any. That of a generation is for its encoder, if any."""
        from orchestra._data.samples import open_samples

        return open_samples(self._data_model, self.config)

    @cached_property
    def sample_feeds(self) -> SampleFeeds | None:
        """It gives every input of the model for a sample, including those that are derived or set."""
        from orchestra._inputs.sample_feeds import SampleFeeds

        return SampleFeeds(self._data_model, self.config, self.samples) if self.samples else None

    @property
    def _data_model(self) -> Model:
        return self.draft.models.get("encoder", self.model) if self.draft else self.model

    def write_feeds(self, seed: int, folder: Path, *, one_sample: bool) -> Feeds:
        config = self.config
        if one_sample:
            config = config.model_copy(update={"verify": config.checks.model_copy(update={"samples": 1})})
        if self.draft is None:
            return write_feeds(self.model, config, self.inputs, seed, folder)
        from orchestra._programs.plan import write_program_feeds

        return write_program_feeds(self.draft, config, seed, folder)

    def assumed_tables(self) -> dict[str, Any]:
        """Give the tables of a config that say what was assumed."""
        return dict(self.draft.tables) if self.draft else self.inputs.timed.as_config()


def prepare(description: SessionDescription, read: Callable[[str], Model]) -> PreparedSession:
    config = FittedConfig.model_validate(description.config)
    model, draft = read(config.model), None
    if config.generate or config.stream:
        from orchestra._programs.plan import plan_program

        planned, draft = plan_program(read, config, description.request, description.opened)
        inputs = SessionInputs(draft.inputs(""))
    else:
        refuse_one_stage(config.model)
        planned, inputs = plan_session(model, config, description.request, description.opened)
        planned = replace(planned, findings=(*planned.findings, *offers(model)))
    if config.data and not any(finding.code == "data_used" for finding in planned.findings):
        message = f"the inputs are from {shown(config.data)}"
        used = Finding(code="data_used", severity="info", key="data", message=message)
        planned = replace(planned, findings=(*planned.findings, used))
    return PreparedSession(
        description=description, config=config, model=model, planned=planned, inputs=inputs, draft=draft
    )
