"""Making references, and judging single answers against them."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import TYPE_CHECKING

from orchestra._preparer.services.base import Service, Sessions, session_config
from orchestra._protocol import preparer as asked
from orchestra._protocol.answers import Feed, Reference, VerifySettings
from orchestra._protocol.channel import Channel
from orchestra._protocol.command import answers
from orchestra._result.outputs import OutputCheck

if TYPE_CHECKING:
    from orchestra._verify.verifier import Verifier


class Checking(Service):
    def __init__(self, channel: Channel, sessions: Sessions) -> None:
        super().__init__(channel, sessions)
        self._examiners: dict[str, Verifier] = {}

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

    @answers(asked.CheckOutputs)
    def check(self, command: asked.CheckOutputs) -> dict[str, OutputCheck]:
        from orchestra._protocol import tensors
        from orchestra._verify.references import check_outputs

        return check_outputs(
            tensors.load(command.path), command.reference, command.tolerances, command.precision
        )

    @answers(asked.JudgeAnswer)
    def judge(self, command: asked.JudgeAnswer) -> dict[str, OutputCheck]:
        return self._examiner(command.standard).judge(
            command.path, command.feed, command.reference, command.others
        )

    @answers(asked.ConvertInputs)
    def convert_inputs(self, command: asked.ConvertInputs) -> str | None:
        from orchestra._reference.conversion import convert_inputs

        standard = command.standard
        return convert_inputs(
            command.path, self._models.get(standard.model), self._models.get(standard.reference_model)
        )

    @answers(asked.FindVacuous)
    def find_vacuous(self, command: asked.FindVacuous) -> dict[str, str]:
        from orchestra._verify.uninformative import vacuous_outputs

        model, names = self._models.get(command.standard.reference_model), command.standard.tolerances
        return vacuous_outputs(model, names, command.feeds, command.references)

    @answers(asked.WriteBolderFeeds)
    def bolder_feeds(self, command: asked.WriteBolderFeeds) -> list[Feed]:
        from orchestra._verify.uninformative import bolder_feeds

        session = self._sessions.get(command.session)
        self._channel.phase("making other inputs")
        return list(bolder_feeds(session.model, session.config, session.inputs.checked, command.like))

    @answers(asked.SaveEvidence)
    def save_evidence(self, command: asked.SaveEvidence) -> None:
        from orchestra._data.convert import signature, write_data_set
        from orchestra._protocol import tensors

        model, folder = self._models.get(command.source), Path(command.folder, "test_data_set_0")
        proto = model.proto or signature(model.info)
        write_data_set(folder, proto, tensors.load(command.inputs), {})
        write_data_set(folder, proto, {}, tensors.load(command.expected))
        write_data_set(Path(command.folder, "actual"), proto, {}, tensors.load(command.actual))

    @answers(asked.WriteBlankModel)
    def write_blank_model(self, command: asked.WriteBlankModel) -> None:
        from orchestra._optests.tests import write_blank_model

        write_blank_model(command.path)

    @answers(asked.PrepareTests)
    def prepare_tests(self, command: asked.PrepareTests) -> None:
        from orchestra._optests.tests import prepare_cases

        prepare_cases(
            command.tests, session_config(command.config), command.request, command.opened, self._channel
        )

    @answers(asked.CompareTests)
    def compare_tests(self, command: asked.CompareTests) -> None:
        from orchestra._optests.tests import compare_cases

        compare_cases(command.comparisons, command.tolerance, self._channel)

    def _examiner(self, standard: VerifySettings) -> Verifier:
        """Keep one for each session's name, so that a matrix does not hold a twin for each of its cases."""
        from orchestra._verify.verifier import Verifier

        if (kept := self._examiners.get(standard.session)) is None or kept.standard != standard:
            progress = functools.partial(self._channel.phase, "measuring the model's noise", standard.session)
            models = self._models.get(standard.model), self._models.get(standard.reference_model)
            self._examiners[standard.session] = kept = Verifier(standard, *models, progress)
        return kept
