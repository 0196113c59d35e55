"""The commands that the preparer answers. Each stands alone, since a reference run may kill the process."""

from __future__ import annotations

import functools
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestra._protocol import gauges, traces
from orchestra._protocol import preparer as asked
from orchestra._protocol.answers import Feed, Feeds, Reference, Standard
from orchestra._protocol.channel import Channel
from orchestra._protocol.command import answers
from orchestra._protocol.contract import Examined
from orchestra._protocol.placement import Assignment, Division
from orchestra._protocol.probes import Step
from orchestra._protocol.sessions import (
    Described,
    Planned,
    Signature,
)
from orchestra._providers.presence import host_findings
from orchestra._providers.provider import load_provider, named
from orchestra._result.outputs import Layer, OutputCheck
from orchestra._result.steps import Continuation
from orchestra.plugin import Finding, ModelInfo, Plan

if TYPE_CHECKING:
    from orchestra._config.schema import SessionConfig
    from orchestra._preparer.gauges import Panel
    from orchestra._preparer.model.graph import Model
    from orchestra._preparer.programs.examiner import TraceExaminer
    from orchestra._preparer.reference.examiner import Examiner

AHEAD = (
    "orchestra._preparer.plan",
    "orchestra._preparer.model.sources",
    "orchestra._preparer.reference.examiner",
    "orchestra._preparer.reference.vacuity",
    "numpy.random",
)
"""What nearly every run needs, for a preparer that starts early."""
_TRIED_KEYS = ("model", "dims", "inputs", "data", "custom_ops")


class Preparer:
    """Imports late, so that describing a plugin does not wait for onnx."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._tried: dict[str, dict[str, int]] = {}
        self._model = functools.cache(self._read_model)
        self._panels: dict[str, Panel] = {}
        self._examiners: dict[str, Examiner] = {}

    @answers(asked.Describe)
    def describe(self, command: asked.Describe) -> Described:
        self._channel.phase(f"importing {named(command.plugin)}")
        return Described(plugin=command.plugin, info=load_provider(command.plugin).info)

    @answers(asked.CheckPresence)
    def presence(self, command: asked.CheckPresence) -> list[Finding]:
        return host_findings(
            load_provider(command.request.plugin), command.request.settings, ModelInfo(), command.opened
        )

    @answers(gauges.OpenGauges)
    def open_gauges(self, command: gauges.OpenGauges) -> gauges.Readings:
        from orchestra._preparer.gauges import Panel

        self._panels[command.case] = Panel(command.sessions)
        return self._panels[command.case].read()

    @answers(gauges.ReadGauges)
    def read_gauges(self, command: gauges.ReadGauges) -> gauges.Readings:
        return self._panels[command.case].read()

    @answers(gauges.CloseGauges)
    def close_gauges(self, command: gauges.CloseGauges) -> None:
        self._panels.pop(command.case).close()

    @answers(asked.Examine)
    def examine(self, command: asked.Examine) -> Examined:
        from orchestra._preparer.contract.pure import examine

        return examine(command.trial, self._channel)

    @answers(asked.OpenAndLeave)
    def open_and_leave(self, command: asked.OpenAndLeave) -> Examined:
        from orchestra._preparer.contract.release import open_and_leave

        return open_and_leave(command.trial, self._channel)

    @answers(asked.WriteModels)
    def write_models(self, command: asked.WriteModels) -> None:
        from orchestra._preparer.contract.models import write_models

        write_models(command.graphs)

    @answers(asked.ReadModel)
    def read(self, command: asked.ReadModel) -> None:
        self._model(command.source)

    @answers(asked.ListFiles)
    def list_files(self, command: asked.ListFiles) -> list[str]:
        from orchestra._preparer.programs.companions import files_of

        model = self._read_model(command.source)
        return [*map(str, files_of(model, self._read_model, generates=command.generates))]

    @answers(asked.ReadSignature)
    def signature(self, command: asked.ReadSignature) -> Signature:
        from orchestra._preparer.inputs.signature import read_signature

        return read_signature(self._model(command.source), command.data)

    @answers(asked.PlanSession)
    def plan(self, command: asked.PlanSession) -> Planned:
        from orchestra._preparer.plan import plan_session
        from orchestra._preparer.programs.offers import offers

        model = self._model(command.config["model"])
        self._channel.phase("planning", command.request.settings.name)
        config = _session(command.config)
        if config.generate or config.stream:
            from orchestra._preparer.programs.plan import plan_program

            return plan_program(self._model, config, command.request, command.opened)
        planned = plan_session(model, config, command.request, command.opened)
        return replace(planned, findings=(*planned.findings, *offers(model)))

    @answers(asked.TryInputs)
    def try_inputs(self, command: asked.TryInputs) -> dict[str, int]:
        from orchestra._preparer.trial import try_inputs

        model, shapes = self._model(command.config["model"]), command.translation.input_shapes
        # The cases of a matrix mostly differ in settings that the trial does not depend on.
        asked_of = repr([shapes, *(command.config[key] for key in _TRIED_KEYS)])
        if asked_of not in self._tried:
            config = _session(command.config)
            self._tried[asked_of] = try_inputs(model, config, shapes, command.session, self._channel)
        return self._tried[asked_of]

    @answers(asked.TrySent)
    def try_sent(self, command: asked.TrySent) -> None:
        from orchestra._preparer.trial import try_sent

        model, shapes = self._model(command.config["model"]), command.translation.input_shapes
        try_sent(model, _session(command.config), shapes, command.feeds, command.session, self._channel)

    @answers(asked.DivideWork)
    def divide_work(self, command: asked.DivideWork) -> Division:
        from orchestra._preparer.placement.division import divide

        return divide(self._model(command.source), command.shapes, command.assignment, command.provider)

    @answers(asked.Seal)
    def seal(self, command: asked.Seal) -> None:
        from orchestra._preparer.model.contexts import write_seal

        write_seal(Path(command.path), command.original, command.translation, command.precision)

    @answers(asked.ListCompiledNodes)
    def compiled_nodes(self, command: asked.ListCompiledNodes) -> Assignment:
        from orchestra._preparer.model.contexts import compiled_nodes

        return compiled_nodes(self._model(command.path), command.provider)

    @answers(asked.PlanCompiled)
    def plan_compiled(self, command: asked.PlanCompiled) -> Plan:
        from orchestra._preparer.plan import plan_compiled

        return plan_compiled(load_provider(command.plugin), command.plan, self._read_model(command.path))

    @answers(asked.WriteFeeds)
    def feeds(self, command: asked.WriteFeeds) -> Feeds:
        from orchestra._preparer.inputs.feeds import write_feeds

        self._channel.phase("making inputs")
        if (config := _session(command.config)).generate or config.stream:
            from orchestra._preparer.programs.plan import draft_program, write_program_feeds

            draft = draft_program(self._model, config, command.translation.input_shapes)
            return write_program_feeds(draft, config, command.seed, Path(command.folder))
        return write_feeds(
            self._model(command.config["model"]),
            config,
            command.translation,
            command.seed,
            Path(command.folder),
        )

    @answers(asked.MakeReferences)
    def references(self, command: asked.MakeReferences) -> list[Reference]:
        from orchestra._preparer.reference.outputs import make_references

        return make_references(
            self._model(command.source), command.feeds, command.session, self._channel, command.custom_ops
        )

    @answers(asked.CheckOutputs)
    def check(self, command: asked.CheckOutputs) -> dict[str, OutputCheck]:
        from orchestra._preparer.reference.outputs import check_outputs
        from orchestra._protocol import tensors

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
        from orchestra._preparer.reference.conversion import convert_inputs

        standard = command.standard
        return convert_inputs(
            command.path, self._model(standard.model), self._model(standard.reference_model)
        )

    @answers(asked.FindVacuous)
    def find_vacuous(self, command: asked.FindVacuous) -> dict[str, str]:
        from orchestra._preparer.reference.vacuity import vacuous_outputs

        model, names = self._model(command.standard.reference_model), command.standard.tolerances
        return vacuous_outputs(model, names, command.feeds, command.references)

    @answers(asked.WriteBolderFeeds)
    def bolder_feeds(self, command: asked.WriteBolderFeeds) -> list[Feed]:
        from orchestra._preparer.reference.vacuity import bolder_feeds

        self._channel.phase("making other inputs")
        model = self._model(command.config["model"])
        return list(bolder_feeds(model, _session(command.config), command.translation, command.like))

    @functools.cached_property
    def _traces(self) -> TraceExaminer:
        from orchestra._preparer.programs.examiner import TraceExaminer

        return TraceExaminer(self._model, functools.partial(self._channel.phase, "running the reference"))

    @answers(traces.MakeTraces)
    def make_traces(self, command: traces.MakeTraces) -> list[Reference]:
        return self._traces.references(command)

    @answers(traces.JudgeTrace)
    def judge_trace(self, command: traces.JudgeTrace) -> traces.Judged:
        return self._traces.judge(command)

    @answers(traces.JudgeTokens)
    def judge_tokens(self, command: traces.JudgeTokens) -> OutputCheck:
        return self._traces.judge_tokens(command)

    @answers(traces.ReadContinuation)
    def continuation(self, command: traces.ReadContinuation) -> Continuation:
        return self._traces.continuation(command)

    @answers(traces.SaveTraces)
    def save_traces(self, command: traces.SaveTraces) -> None:
        self._traces.save(command)

    @answers(asked.SaveEvidence)
    def save_evidence(self, command: asked.SaveEvidence) -> None:
        from orchestra._preparer.inputs.convert import signature, write_data_set
        from orchestra._protocol import tensors

        model, folder = self._model(command.source), Path(command.folder, "test_data_set_0")
        proto = model.proto or signature(model.info)
        write_data_set(folder, proto, tensors.load(command.inputs), {})
        write_data_set(folder, proto, {}, tensors.load(command.expected))
        write_data_set(Path(command.folder, "actual"), proto, {}, tensors.load(command.actual))

    @answers(asked.InferInputs)
    def inferred(self, command: asked.InferInputs) -> dict[str, Any]:
        from orchestra._preparer.inputs.plan import plan_inputs

        config, shapes = _session(command.config), command.translation.input_shapes
        if config.generate or config.stream:
            from orchestra._preparer.programs.plan import draft_program

            return dict(draft_program(self._model, config, shapes).tables)
        return plan_inputs(self._model(config.model), config, shapes).as_config()

    @answers(asked.Locate)
    def locate(self, command: asked.Locate) -> Step:
        from orchestra._preparer.locate.bench import Bench
        from orchestra._preparer.locate.search import advance, search

        progress = functools.partial(self._channel.phase, "looking for the node at fault", command.job.name)
        bench = Bench(
            self._model(command.config["model"]),
            _session(command.config),
            command.job,
            command.standard,
            Path(command.scratch),
            progress,
        )
        self._search = search(bench, Path(command.folder))
        return advance(self._search, None)

    @answers(asked.ChartLayers)
    def chart_layers(self, command: asked.ChartLayers) -> list[Layer]:
        from orchestra._preparer.locate.layers import chart_layers

        standard = command.standard
        progress = functools.partial(self._channel.phase, "comparing the layers", standard.session)
        models = self._model(standard.model), self._model(standard.reference_model)
        return chart_layers(*models, command.feeds, standard.custom_ops, progress)

    @answers(asked.LocateNext)
    def locate_next(self, command: asked.LocateNext) -> Step:
        from orchestra._preparer.locate.search import advance

        return advance(self._search, command.error)

    @answers(asked.WriteBlankModel)
    def write_blank_model(self, command: asked.WriteBlankModel) -> None:
        from orchestra._preparer.conformance import write_blank_model

        write_blank_model(command.path)

    @answers(asked.PrepareTests)
    def prepare_tests(self, command: asked.PrepareTests) -> None:
        from orchestra._preparer.conformance import prepare_cases

        prepare_cases(command.tests, _session(command.config), command.request, command.opened, self._channel)

    @answers(asked.CompareTests)
    def compare_tests(self, command: asked.CompareTests) -> None:
        from orchestra._preparer.conformance import compare_cases

        compare_cases(command.comparisons, command.tolerance, self._channel)

    def _examiner(self, standard: Standard) -> Examiner:
        """Keep one for each session's name, so that a matrix does not hold a twin for each of its cases."""
        from orchestra._preparer.reference.examiner import Examiner

        if (kept := self._examiners.get(standard.session)) is None or kept.standard != standard:
            progress = functools.partial(self._channel.phase, "measuring the model's noise", standard.session)
            models = self._model(standard.model), self._model(standard.reference_model)
            self._examiners[standard.session] = kept = Examiner(standard, *models, progress)
        return kept

    def _read_model(self, source: str) -> Model:
        from orchestra._preparer.model.graph import read_model
        from orchestra._preparer.model.sources import fetch

        self._channel.phase(f"reading {source}")
        return read_model(fetch(source))


def _session(config: dict[str, Any]) -> SessionConfig:
    from orchestra._config.fitted import FittedConfig

    return FittedConfig.model_validate(config)


def main() -> None:
    channel = Channel()
    channel.serve(Preparer(channel))
