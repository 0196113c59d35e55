"""From a model and a config to a plan, with its inputs, its placement and its compiled form."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from orchestra._config.schema import SessionConfig
from orchestra._preparer.services.base import Service, Sessions
from orchestra._protocol import preparer as asked
from orchestra._protocol.answers import Feeds
from orchestra._protocol.channel import Channel
from orchestra._protocol.command import answers
from orchestra._protocol.placement import Assignment, Division
from orchestra._protocol.sessions import Planned, Signature
from orchestra._providers.provider import load_provider
from orchestra.plugin import Plan

_TRIED_KEYS = ("model", "dims", "inputs", "data", "preprocess", "custom_ops")


class Planning(Service):
    def __init__(self, channel: Channel, sessions: Sessions) -> None:
        super().__init__(channel, sessions)
        self._tried: dict[str, dict[str, int]] = {}

    @answers(asked.ReadModel)
    def read(self, command: asked.ReadModel) -> None:
        self._models.get(command.source)

    @answers(asked.ListFiles)
    def list_files(self, command: asked.ListFiles) -> list[str]:
        from orchestra._models.companions import files_of

        return [*map(str, files_of(command.source, self._models.read, command.generate, command.for_samples))]

    @answers(asked.ListData)
    def list_data(self, command: asked.ListData) -> asked.DataFiles:
        from orchestra._inputs.data import list_files

        config = SessionConfig.model_validate(command.config)
        model = self._models.read(config.model)
        if config.generate:  # Its data is prompts, or else the encoder's.
            from orchestra._programs.encoder import PART, reads_text
            from orchestra._programs.plan import draft_program
            from orchestra._programs.prompts import list_prompt_files

            encoder = draft_program(self._models.get, config, {}).models.get(PART)
            if encoder is None or reads_text(encoder):
                return list_prompt_files(config)
            model = encoder
        return list_files(model, config)

    @answers(asked.ReadSignature)
    def signature(self, command: asked.ReadSignature) -> Signature:
        from orchestra._inputs.signature import read_signature

        return read_signature(self._models.get(command.source), command.data)

    @answers(asked.PlanSession)
    def plan(self, command: asked.PlanSession) -> Planned:
        return self._sessions.get(command.session).planned

    @answers(asked.TryInputs)
    def try_inputs(self, command: asked.TryInputs) -> dict[str, int]:
        from orchestra._inputs.trial import try_inputs

        session = self._sessions.get(command.session)
        shapes = session.planned.plan.translation.input_shapes
        # The cases of a matrix mostly differ in settings that the trial does not depend on.
        trial = repr([shapes, *(command.session.config[key] for key in _TRIED_KEYS)])
        if trial not in self._tried:
            self._tried[trial] = try_inputs(
                session.model,
                session.config,
                session.inputs.timed,
                shapes,
                command.session.name,
                self._channel,
            )
        return self._tried[trial]

    @answers(asked.TrySent)
    def try_sent(self, command: asked.TrySent) -> None:
        from orchestra._inputs.trial import try_sent

        session, name = self._sessions.get(command.session), command.session.name
        try_sent(session.model, session.config, session.inputs.timed, command.feeds, name, self._channel)

    @answers(asked.InferInputs)
    def inferred(self, command: asked.InferInputs) -> dict[str, Any]:
        return self._sessions.get(command.session).assumed_tables()

    @answers(asked.WriteFeeds)
    def feeds(self, command: asked.WriteFeeds) -> Feeds:
        session = self._sessions.get(command.session)
        self._channel.phase("making inputs")
        return session.write_feeds(command.seed, Path(command.folder), one_sample=command.one_sample)

    @answers(asked.DivideWork)
    def divide_work(self, command: asked.DivideWork) -> Division:
        from orchestra._placement.division import divide

        return divide(self._models.get(command.source), command.shapes, command.assignment, command.provider)

    @answers(asked.Seal)
    def seal(self, command: asked.Seal) -> None:
        from orchestra._models.contexts import write_seal

        write_seal(Path(command.path), command.original, command.translation, command.precision)

    @answers(asked.ListCompiledNodes)
    def compiled_nodes(self, command: asked.ListCompiledNodes) -> Assignment:
        from orchestra._models.contexts import compiled_nodes

        return compiled_nodes(self._models.get(command.path), command.provider)

    @answers(asked.PlanCompiled)
    def plan_compiled(self, command: asked.PlanCompiled) -> Plan:
        from orchestra._planning.session import plan_compiled

        return plan_compiled(load_provider(command.plugin), command.plan, self._models.read(command.path))
