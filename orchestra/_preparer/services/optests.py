"""Preparing ONNX test cases, and comparing their answers."""

from __future__ import annotations

from orchestra._preparer.services.base import Service, session_config
from orchestra._protocol import optests as asked
from orchestra._protocol.command import answers


class OperatorTests(Service):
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
