"""The commands that the preparer answers. Each stands alone, since a reference run may kill the process."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestra._protocol.answers import Feed, Feeds, Reference, Tolerance
from orchestra._protocol.channel import Channel
from orchestra._protocol.conformance import CaseFiles, Comparison
from orchestra._protocol.contract import Examined, Trial
from orchestra._protocol.probes import Step
from orchestra._protocol.sessions import (
    Described,
    Opened,
    OpenRequest,
    Planned,
    PluginRef,
    SessionJob,
    Signature,
)
from orchestra._providers.presence import host_findings
from orchestra._providers.provider import load_provider, named
from orchestra._result.outputs import OutputCheck
from orchestra.plugin import Finding, ModelInfo, Plan, Precision, Translation

if TYPE_CHECKING:
    from orchestra._config.schema import SessionConfig
    from orchestra._preparer.model.graph import Model


class Preparer:
    """Imports late, so that describing a plugin does not wait for onnx."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._model = functools.cache(self._read_model)

    def describe(self, plugin: PluginRef) -> Described:
        self._channel.phase(f"importing {named(plugin)}")
        return Described(plugin=plugin, info=load_provider(plugin).info)

    def presence(self, request: OpenRequest, opened: Opened) -> list[Finding]:
        return host_findings(load_provider(request.plugin), request.settings, ModelInfo(), opened)

    def examine(self, trial: Trial) -> Examined:
        from orchestra._preparer.contract.pure import examine

        return examine(trial, self._channel)

    def open_and_leave(self, trial: Trial) -> Examined:
        from orchestra._preparer.contract.release import open_and_leave

        return open_and_leave(trial, self._channel)

    def write_models(self, graphs: dict[str, str]) -> None:
        from orchestra._preparer.contract.models import write_models

        write_models(graphs)

    def read(self, source: str) -> None:
        self._model(source)

    def signature(self, source: str, data: tuple[str, ...]) -> Signature:
        from orchestra._preparer.model.signature import read_signature

        return read_signature(self._model(source), data)

    def plan(self, config: dict[str, Any], request: OpenRequest, opened: Opened) -> Planned:
        from orchestra._preparer.plan import plan_session

        model = self._model(config["model"])
        self._channel.phase("planning", request.settings.name)
        return plan_session(model, _session(config), request, opened)

    def seal(self, path: str, translation: Translation, precision: Precision) -> None:
        from orchestra._preparer.model.contexts import write_seal

        write_seal(Path(path), translation, precision)

    def plan_compiled(self, plugin: PluginRef, plan: Plan, path: str) -> Plan:
        from orchestra._preparer.plan import plan_compiled

        return plan_compiled(load_provider(plugin), plan, self._read_model(path))

    def feeds(self, config: dict[str, Any], translation: Translation, seed: int, folder: str) -> Feeds:
        from orchestra._preparer.inputs.feeds import write_feeds

        self._channel.phase("making inputs")
        return write_feeds(self._model(config["model"]), _session(config), translation, seed, Path(folder))

    def references(
        self, source: str, feeds: tuple[Feed, ...], session: str, custom_ops: str | None
    ) -> list[Reference]:
        from orchestra._preparer.reference.outputs import make_references

        return make_references(self._model(source), feeds, session, self._channel, custom_ops)

    def check(
        self, path: str, reference: Reference, tolerances: dict[str, Tolerance], precision: Precision
    ) -> dict[str, OutputCheck]:
        from orchestra._preparer.reference.outputs import check_outputs
        from orchestra._protocol import tensors

        return check_outputs(tensors.load(path), reference, tolerances, precision)

    def save_evidence(self, source: str, inputs: str, expected: str, actual: str, folder: str) -> None:
        from orchestra._preparer.inputs.convert import signature, write_data_set
        from orchestra._protocol import tensors

        model, feed = self._model(source), tensors.load(inputs)
        proto = model.proto or signature(model.info)
        write_data_set(Path(folder, "test_data_set_0"), proto, feed, tensors.load(expected))
        write_data_set(Path(folder, "actual"), proto, {}, tensors.load(actual))

    def inferred(self, config: dict[str, Any], translation: Translation) -> dict[str, Any]:
        from orchestra._preparer.inputs.plan import plan_inputs

        model = self._model(config["model"])
        return plan_inputs(model, _session(config), translation.input_shapes).as_config()

    def locate(
        self, config: dict[str, Any], job: SessionJob, precision: Precision, scratch: str, folder: str
    ) -> Step:
        """Unlike the other commands, this one is continued, by `locate_next`."""
        from orchestra._preparer.locate.bench import Bench
        from orchestra._preparer.locate.search import advance, search

        progress = functools.partial(self._channel.phase, "looking for the node at fault", job.name)
        bench = Bench(self._model(config["model"]), _session(config), job, precision, Path(scratch), progress)
        self._search = search(bench, Path(folder))
        return advance(self._search, None)

    def locate_next(self, error: str) -> Step:
        from orchestra._preparer.locate.search import advance

        return advance(self._search, error)

    def write_blank_model(self, path: str) -> None:
        from orchestra._preparer.conformance import write_blank_model

        write_blank_model(path)

    def prepare_cases(
        self, cases: dict[str, CaseFiles], config: dict[str, Any], request: OpenRequest, opened: Opened
    ) -> None:
        from orchestra._preparer.conformance import prepare_cases

        prepare_cases(cases, _session(config), request, opened, self._channel)

    def compare_cases(self, comparisons: tuple[Comparison, ...], tolerance: Tolerance) -> None:
        from orchestra._preparer.conformance import compare_cases

        compare_cases(comparisons, tolerance, self._channel)

    def _read_model(self, source: str) -> Model:
        from orchestra._preparer.model.graph import read_model
        from orchestra._preparer.model.sources import fetch

        self._channel.phase(f"reading {source}")
        return read_model(fetch(source))


def _session(config: dict[str, Any]) -> SessionConfig:
    from orchestra._config.schema import SessionConfig

    return SessionConfig.model_validate(config)


def main() -> None:
    channel = Channel()
    channel.serve(Preparer(channel))
