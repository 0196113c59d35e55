"""Preparing ONNX test cases, and comparing their answers."""

from __future__ import annotations

import contextlib
from collections import defaultdict

from orchestra._base.findings import RefusedError
from orchestra._preparer.services.base import Service, session_config
from orchestra._protocol import optests as asked
from orchestra._protocol.command import answers
from orchestra._protocol.probes import SearchStep


class OperatorTests(Service):
    @answers(asked.WriteBlankModel)
    def write_blank_model(self, command: asked.WriteBlankModel) -> None:
        from orchestra._optests.tests import write_blank_model

        write_blank_model(command.path)

    @answers(asked.PrepareTests)
    def prepare_tests(self, command: asked.PrepareTests) -> None:
        from orchestra._optests.tests import prepare_cases

        prepare_cases(
            command.tests,
            session_config(command.config),
            command.request,
            command.opened,
            command.suite,
            self._channel,
        )

    @answers(asked.CompareTests)
    def compare_tests(self, command: asked.CompareTests) -> None:
        from orchestra._optests.comparing import compare

        self._channel.phase("comparing outputs")
        for comparison in command.comparisons:
            self._channel.item(compare(comparison))

    @answers(asked.WriteSuite)
    def write_suite(self, command: asked.WriteSuite) -> None:
        from orchestra._optests.suites import write_suite

        self._channel.phase("writing the tests")
        for test in write_suite(command):
            self._channel.item(test)

    @answers(asked.ListOperators)
    def list_operators(self, command: asked.ListOperators) -> list[list[str]]:
        found: list[list[str]] = []
        for path in command.models:
            found.append([])
            with contextlib.suppress(RefusedError):  # The test says so itself, if it is run.
                found[-1] += self._models.read(path).info.operators
        return found

    @answers(asked.WeighOperators)
    def weigh_operators(self, command: asked.WeighOperators) -> dict[str, float]:
        from orchestra._placement.work import steps

        proto = self._models.get(command.model).proto
        work: defaultdict[str, float] = defaultdict(float)
        for step in steps(proto, command.shapes) if proto else ():
            work[step.operator] += step.work
        total = sum(work.values()) or 1.0
        return {operator: amount / total for operator, amount in work.items()}

    @answers(asked.Shrink)
    def shrink(self, command: asked.Shrink) -> SearchStep:
        from orchestra._locate.search import advance
        from orchestra._optests.bug_report import report

        self._channel.phase("shrinking a failure")
        self._shrinking = report(command)
        return advance(self._shrinking, None)

    @answers(asked.ShrinkNext)
    def shrink_next(self, command: asked.ShrinkNext) -> SearchStep:
        from orchestra._locate.search import advance

        return advance(self._shrinking, command.error)
