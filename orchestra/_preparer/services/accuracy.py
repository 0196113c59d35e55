"""Measuring accuracy on a session's samples. One pass is under way at a time."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from orchestra._base.digests import file_digest, joined_digest
from orchestra._base.findings import RefusedError
from orchestra._config.schema import SessionConfig
from orchestra._preparer.services.base import Service, Sessions
from orchestra._protocol import accuracy as asked
from orchestra._protocol.channel import Channel
from orchestra._protocol.command import answers
from orchestra._result.accuracy import AccuracyResult, OriginalModel

if TYPE_CHECKING:
    from orchestra._accuracy.kept import KeptAnswers
    from orchestra._accuracy.planning import AccuracyPlanner
    from orchestra._accuracy.scoring import Scoring
    from orchestra._graph.model import Model
    from orchestra._programs.drafts import Draft


class Accuracy(Service):
    def __init__(self, channel: Channel, sessions: Sessions) -> None:
        super().__init__(channel, sessions)
        self._pass: Scoring | None = None
        self._session = ""
        self._kept: KeptAnswers | None = None

    @answers(asked.IdentifyOriginal)
    def identify(self, command: asked.IdentifyOriginal) -> OriginalModel:
        try:
            files = self._models.get(command.source).files
        except RefusedError as error:
            raise RefusedError(*(replace(each, key="verify.against") for each in error.findings)) from None
        return OriginalModel(
            model=command.source,
            sha256=joined_digest([file_digest(file) for file in files]),
            size_bytes=sum(file.stat().st_size for file in files),
        )

    @answers(asked.PlanAccuracy)
    def plan(self, command: asked.PlanAccuracy) -> asked.AccuracyPlan:
        return self._planner(command).plan(always=command.always)

    @answers(asked.CountShares)
    def count_shares(self, command: asked.CountShares) -> int:
        from orchestra._accuracy.planning import AccuracyPlanner
        from orchestra._data.samples import open_samples
        from orchestra._programs.plan import draft_program

        config = SessionConfig.model_validate(command.config)
        if config.stream:
            return 0
        model = self._models.read(config.model)
        draft = draft_program(self._models.get, config, {}) if config.generate else None
        fed = _fed_samples(model, draft)
        planner = AccuracyPlanner(
            config=config,
            model=model,
            draft=draft,
            samples=open_samples(fed, config) if fed else None,
            feeds=None,
            original=command.original,
            metrics=command.metrics,
            read=self._models.get,
        )
        return planner.most_shares(always=command.always)

    @answers(asked.BeginScoring)
    def begin(self, command: asked.BeginScoring) -> int:
        from orchestra._accuracy.kept import KeptAnswers

        if command.kept_in and not self._kept:
            self._kept = KeptAnswers(Path(command.kept_in))
        if self._pass:  # Its case was stopped.
            self._pass.close()
        planner, self._session = self._planner(command.plan), command.plan.session.name
        self._channel.phase("loading the reference", self._session)
        self._pass = planner.begin(
            command.seed, command.share, Path(command.folder), Path(command.changed_file), self._kept
        )
        return self._pass.count

    @answers(asked.WriteSamples)
    def write(self, command: asked.WriteSamples) -> list[asked.SampleFile]:
        self._progress()
        return self._scoring.write(command.count)

    @answers(asked.RunReferences)
    def run_references(self, command: asked.RunReferences) -> None:
        self._scoring.run_references(self._progress)

    @answers(asked.ScoreSamples)
    def score(self, command: asked.ScoreSamples) -> AccuracyResult:
        return self._scoring.score()

    @answers(asked.EndScoring)
    def end(self, command: asked.EndScoring) -> AccuracyResult:
        scoring, self._pass = self._scoring, None
        return scoring.finish()

    @property
    def _scoring(self) -> Scoring:
        assert self._pass is not None
        return self._pass

    def _progress(self) -> None:
        self._channel.phase("measuring accuracy", self._session, "request")

    def _planner(self, command: asked.PlanAccuracy) -> AccuracyPlanner:
        from orchestra._accuracy.planning import AccuracyPlanner

        session = self._sessions.get(command.session)
        has_samples = _fed_samples(session.model, session.draft) is not None
        return AccuracyPlanner(
            config=session.config,
            model=session.model,
            draft=session.draft,
            samples=session.samples if has_samples else None,
            feeds=session.sample_feeds if has_samples else None,
            original=command.original,
            metrics=command.metrics,
            read=self._models.get,
        )


def _fed_samples(model: Model, draft: Draft | None) -> Model | None:
    """Give the model that takes the samples. A stream's recordings and a generation's prompts are none."""
    from orchestra._programs.encoder import PART, reads_text

    if draft is None:
        return model
    encoder = draft.models.get(PART)
    return encoder if encoder and not reads_text(encoder) else None
