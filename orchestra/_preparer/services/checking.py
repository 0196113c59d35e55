"""Making references, and judging single answers against them."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import TYPE_CHECKING

from orchestra._preparer.services.base import Service, Sessions
from orchestra._protocol import preparer as asked
from orchestra._protocol import verifying
from orchestra._protocol.answers import Feed, Reference, Uninformative, VerifySettings
from orchestra._protocol.channel import Channel
from orchestra._protocol.command import answers
from orchestra._result.outputs import OutputCheck
from orchestra.plugin import Finding

if TYPE_CHECKING:
    from orchestra._verify.requests import ReferenceModel


class Checking(Service):
    def __init__(self, channel: Channel, sessions: Sessions) -> None:
        super().__init__(channel, sessions)
        self._reference_models: dict[str, ReferenceModel] = {}

    @answers(asked.MakeReferences)
    def references(self, command: asked.MakeReferences) -> list[Reference]:
        from orchestra._verify.references import make_references

        return make_references(
            self._models.get(command.source),
            command.feeds,
            command.session,
            self._channel,
            command.custom_ops,
        )

    @answers(verifying.ReferenceFromRuns)
    def reference_from_runs(self, command: verifying.ReferenceFromRuns) -> Reference:
        from orchestra._verify.references import from_two_runs

        return from_two_runs(command.first, command.second, command.session, command.precision)

    @answers(verifying.VerifyAnswer)
    def verify(self, command: verifying.VerifyAnswer) -> dict[str, OutputCheck]:
        model = self._reference_model(command.settings)
        return model.verify(command.path, command.feed, command.reference, command.others)

    @answers(asked.ConvertInputs)
    def convert_inputs(self, command: asked.ConvertInputs) -> str | None:
        from orchestra._protocol import tensors
        from orchestra._reference.conversion import converted_inputs, folded_inputs

        settings = command.settings
        own, other = self._models.get(settings.model), self._models.get(settings.reference_model)
        feed = tensors.load(command.path)
        changed = converted_inputs(feed, own, other)
        if command.own_feed:
            changed |= folded_inputs(feed, tensors.load(command.own_feed), command.given)
        if not (changed or command.always):
            return None
        tensors.save(path := f"{command.path}.converted", feed | changed)
        return path

    @answers(verifying.FindUninformative)
    def find_uninformative(self, command: verifying.FindUninformative) -> Uninformative:
        from orchestra._verify.uninformative import uninformative_outputs

        model, names = self._models.get(command.settings.reference_model), command.settings.tolerances
        return uninformative_outputs(
            model, names, command.feeds, command.references, can_vary=command.can_vary
        )

    @answers(verifying.WriteFallbackInputs)
    def fallback_inputs(self, command: verifying.WriteFallbackInputs) -> list[Feed]:
        from orchestra._verify.uninformative import fallback_inputs

        session = self._sessions.get(command.session)
        self._channel.phase("making other inputs")
        plan = session.inputs.checked
        return list(fallback_inputs(session.model, session.config, plan, command.like, command.numbers))

    @answers(verifying.WriteProbes)
    def probes(self, command: verifying.WriteProbes) -> list[verifying.Probe]:
        from orchestra._inputs.probes import write_probes

        session = self._sessions.get(command.session)
        return write_probes(session.model, session.config, session.inputs.checked, command.like)

    @answers(verifying.FindOverflow)
    def overflow(self, command: verifying.FindOverflow) -> list[Finding]:
        from orchestra._reference.overflow import find_overflow

        settings = command.settings
        progress = functools.partial(
            self._channel.phase, "checking the range of fp16 values", settings.session
        )
        paths = [feed.path for feed in command.feeds]
        return find_overflow(self._models.get(settings.model), paths, settings.custom_ops, progress)

    @answers(asked.SaveEvidence)
    def save_evidence(self, command: asked.SaveEvidence) -> None:
        from orchestra._data.convert import signature, write_data_set
        from orchestra._protocol import tensors

        model, folder = self._models.get(command.source), Path(command.folder, "test_data_set_0")
        proto = model.proto or signature(model.info)
        write_data_set(folder, proto, tensors.load(command.inputs), {})
        write_data_set(folder, proto, {}, tensors.load(command.expected))
        write_data_set(Path(command.folder, "actual"), proto, {}, tensors.load(command.actual))

    def _reference_model(self, settings: VerifySettings) -> ReferenceModel:
        """Keep one for each session's name, so that a matrix does not hold a twin for each of its cases."""
        from orchestra._verify.requests import ReferenceModel

        if (kept := self._reference_models.get(settings.session)) is None or kept.settings != settings:
            progress = functools.partial(self._channel.phase, "measuring the model's noise", settings.session)
            models = self._models.get(settings.model), self._models.get(settings.reference_model)
            self._reference_models[settings.session] = kept = ReferenceModel(settings, *models, progress)
        return kept
