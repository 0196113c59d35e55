"""From a model and a config to a plan, with its inputs, its placement and its compiled form."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestra._preparer.services.base import Models, Service, session_config
from orchestra._protocol import preparer as asked
from orchestra._protocol.answers import Feeds
from orchestra._protocol.channel import Channel
from orchestra._protocol.command import answers
from orchestra._protocol.placement import Assignment, Division
from orchestra._protocol.sessions import (
    Planned,
    Signature,
)
from orchestra._providers.provider import load_provider
from orchestra.plugin import Plan

if TYPE_CHECKING:
    pass

_TRIED_KEYS = ("model", "dims", "inputs", "data", "custom_ops")


class Planning(Service):
    def __init__(self, channel: Channel, models: Models) -> None:
        super().__init__(channel, models)
        self._tried: dict[str, dict[str, int]] = {}

    @answers(asked.ReadModel)
    def read(self, command: asked.ReadModel) -> None:
        self._models.get(command.source)

    @answers(asked.ListFiles)
    def list_files(self, command: asked.ListFiles) -> list[str]:
        from orchestra._models.companions import files_of

        model = self._models.read(command.source)
        return [*map(str, files_of(model, self._models.read, generates=command.generates))]

    @answers(asked.ReadSignature)
    def signature(self, command: asked.ReadSignature) -> Signature:
        from orchestra._inputs.signature import read_signature

        return read_signature(self._models.get(command.source), command.data)

    @answers(asked.PlanSession)
    def plan(self, command: asked.PlanSession) -> Planned:
        from orchestra._planning.session import plan_session
        from orchestra._programs.offers import offers

        model = self._models.get(command.config["model"])
        self._channel.phase("planning", command.request.settings.name)
        config = session_config(command.config)
        if config.generate or config.stream:
            from orchestra._programs.plan import plan_program

            return plan_program(self._models.get, config, command.request, command.opened)
        planned = plan_session(model, config, command.request, command.opened)
        return replace(planned, findings=(*planned.findings, *offers(model)))

    @answers(asked.TryInputs)
    def try_inputs(self, command: asked.TryInputs) -> dict[str, int]:
        from orchestra._inputs.trial import try_inputs

        model, shapes = self._models.get(command.config["model"]), command.translation.input_shapes
        # The cases of a matrix mostly differ in settings that the trial does not depend on.
        asked_of = repr([shapes, *(command.config[key] for key in _TRIED_KEYS)])
        if asked_of not in self._tried:
            config = session_config(command.config)
            self._tried[asked_of] = try_inputs(model, config, shapes, command.session, self._channel)
        return self._tried[asked_of]

    @answers(asked.TrySent)
    def try_sent(self, command: asked.TrySent) -> None:
        from orchestra._inputs.trial import try_sent

        model, shapes = self._models.get(command.config["model"]), command.translation.input_shapes
        try_sent(model, session_config(command.config), shapes, command.feeds, command.session, self._channel)

    @answers(asked.InferInputs)
    def inferred(self, command: asked.InferInputs) -> dict[str, Any]:
        from orchestra._inputs.plan import plan_inputs

        config, shapes = session_config(command.config), command.translation.input_shapes
        if config.generate or config.stream:
            from orchestra._programs.plan import draft_program

            return dict(draft_program(self._models.get, config, shapes).tables)
        return plan_inputs(self._models.get(config.model), config, shapes).as_config()

    @answers(asked.WriteFeeds)
    def feeds(self, command: asked.WriteFeeds) -> Feeds:
        from orchestra._inputs.feeds import write_feeds

        self._channel.phase("making inputs")
        if (config := session_config(command.config)).generate or config.stream:
            from orchestra._programs.plan import draft_program, write_program_feeds

            draft = draft_program(self._models.get, config, command.translation.input_shapes)
            return write_program_feeds(draft, config, command.seed, Path(command.folder))
        return write_feeds(
            self._models.get(command.config["model"]),
            config,
            command.translation,
            command.seed,
            Path(command.folder),
        )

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
