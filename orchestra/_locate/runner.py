"""Running pieces of one model: on the CPU provider here, and on the provider by asking the core."""

from __future__ import annotations

import functools
import itertools
import re
import shutil
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnx

from orchestra._base.findings import refusal
from orchestra._config.schema import SessionConfig
from orchestra._data.convert import to_numpy, write_data_set
from orchestra._graph.model import Model, parse_type, read_model
from orchestra._graph.pieces import Cutter, Piece, save
from orchestra._graph.walk import fed_inputs
from orchestra._inputs.plan import plan_inputs
from orchestra._inputs.values import expected_outputs, make_feed
from orchestra._judge.checks import coarsest
from orchestra._planning.session import translate
from orchestra._protocol import tensors
from orchestra._protocol.answers import Feed, Reference, Tolerance, VerifySettings
from orchestra._protocol.probes import Probe
from orchestra._protocol.sessions import SessionJob
from orchestra._protocol.tensors import Packed, Value
from orchestra._providers.provider import load_provider
from orchestra._reference.estimates import NoiseEstimate, NoiseEstimator, estimate_noise, load_arrays
from orchestra._reference.rounding import rounding
from orchestra._reference.session import reference_session
from orchestra._runtime.values import error_text, run_unbound
from orchestra._verify.expected import Estimator, Expected
from orchestra._verify.requests import ReferenceModel
from orchestra._verify.verifier import Checks, Verifier, failures
from orchestra.plugin import Finding, Plan, Precision

T = TypeVar("T")
Values = Mapping[str, Value]
Probing = Generator[Probe, Finding | None, T]
"""Yields each probe, and is sent why it gave no answer, or nothing."""


class NoAnswerError(Exception):
    """A piece did not load or run."""


class PieceRunner:
    def __init__(
        self,
        model: Model,
        config: SessionConfig,
        job: SessionJob,
        settings: VerifySettings,
        scratch: Path,
        on_progress: Callable[[], object],
    ) -> None:
        if model.proto is None or model.info.contexts:
            message = (
                "a compiled or .ort model cannot be cut into pieces; give the ONNX model it was made from"
            )
            raise refusal("not_located", message)
        assert model.index_as_written is not None
        self.cutter = Cutter(model.index_as_written)
        self.feeds = job.feeds.checked
        self.reference: dict[str, Value] = {}
        """Every tensor as the CPU provider computes it, once `trace` has run."""
        self.unstable: set[str] = set()
        self._model = model
        self._config = config
        self._job = job
        self.precision = settings.precision
        self._settings = replace(
            settings, tolerances={n: _each_answer(t) for n, t in settings.tolerances.items()}
        )
        self._whole = ReferenceModel(self._settings, model, model, on_progress)
        self._estimator: Estimator | None = None
        self._scratch = scratch
        self._on_progress = on_progress
        self._types: dict[str, onnx.TypeProto] = {}
        self._numbers = itertools.count()

    def verify(self, actual: Values, expected: Values, rounding_at: Precision | None = None) -> Checks:
        """Judge each tensor as the session would. With `rounding_at`, go only by that precision's noise."""
        limits = {name: Tolerance() for name in actual if name not in self.unstable}
        if not rounding_at:
            limits = {name: _each_answer(self._config.checks.tolerance(name)) for name in limits}
        settings = replace(self._settings, tolerances=limits)
        verifier = Verifier(settings, Expected(values=expected, estimator=self._estimator))
        return verifier.check_with_noise(actual, limits, coarsest(settings.arithmetic, rounding_at or "fp32"))

    def differences(
        self, actual: Values, expected: Values, rounding_at: Precision | None = None
    ) -> dict[str, str]:
        """What is wrong with each tensor that is out of tolerance."""
        return failures(self.verify(actual, expected, rounding_at))

    def wrong_outputs(self, feed: Feed) -> Probing[dict[str, str]]:
        """Of the model as it is."""
        inputs, stem = tensors.load(feed.path), str(self._scratch / f"whole-{next(self._numbers)}")
        expected, again = self._cpu(self._model.info.path, inputs, runs=2)
        self.unstable |= set(self.differences(again, expected))
        reference = Reference(path=f"{stem}.reference", unstable=tuple(self.unstable))
        tensors.save(stem, inputs)
        tensors.save(f"{stem}.reference", expected)
        tensors.save(f"{stem}.answer", (yield from self._ask(self._job.plan, inputs)))
        return failures(self._whole.verify(f"{stem}.answer", Feed(label="", path=stem), reference))

    def trace(self, feed: Feed, nodes: Iterable[int]) -> None:
        inputs = tensors.load(feed.path)
        names = [name for index in nodes for name in self.cutter.index.writes[index]]
        first, again = self._cpu(*self._write(self.cutter.piece(names), inputs), runs=2)
        self.reference = inputs | first
        self.unstable |= set(self.differences(again, first))
        twin = NoiseEstimator(
            self._model,
            self._config.custom_ops,
            names,
            self._on_progress,
            approximations=self._settings.approximations,
        )

        def estimate(precision: Precision, arithmetic: Precision, draws: int) -> NoiseEstimate:
            bits = rounding(arithmetic, self._model, function_bits=self._settings.function_bits)
            run = functools.partial(twin.run, inputs)
            return estimate_noise(run, precision, bits, draws, exact=lambda: load_arrays(first))

        self._estimator = functools.cache(estimate)

    def on_cpu(self, piece: Piece, values: Values) -> dict[str, Value]:
        return self._cpu(*self._write(piece, values), runs=1)[0]

    def on_provider(self, piece: Piece, values: Values) -> Probing[dict[str, Value]]:
        path, inputs = self._write(piece, values)
        return (yield from self._ask(plan_piece(self._job, read_model(path), inputs), inputs))

    def export(self, piece: Piece, values: Values, folder: Path) -> Probing[str]:
        """Write a test case, and run it from its own files. Gives the reason if it does not fail."""
        expected = self.on_cpu(piece, values)
        path, _ = self._write(piece, values, folder / "model.onnx")
        saved = read_model(path)
        assert saved.proto is not None
        write_data_set(folder / "test_data_set_0", saved.proto, values, expected)
        data = plan_inputs(saved, SessionConfig(model=path, data=[str(folder / "test_data_set_0")]))
        inputs = make_feed(saved, data, 0, 0)
        try:
            actual = yield from self._ask(plan_piece(self._job, saved, inputs), inputs, fresh=True)
        except NoAnswerError as error:
            return str(error)
        write_data_set(folder / "actual", saved.proto, {}, actual)
        recorded = expected_outputs(saved, data, 0)
        assert recorded is not None
        return "" if self.differences(actual, recorded) else "its outputs were right"

    def _write(self, piece: Piece, values: Values, path: Path | None = None) -> tuple[str, Values]:
        """Gives the file and its inputs."""
        proto = self.cutter.build(
            piece,
            lambda name: self._declare(name, values.get(name)),
            lambda name: _tensor(name, values[name]),
        )
        # A provider's cache may go by the name of the file or of the graph.
        proto.graph.name = f"{self._scratch.name}_{next(self._numbers)}"
        if path is None:
            shutil.rmtree(self._scratch / "piece", ignore_errors=True)
            path = self._scratch / "piece" / f"{proto.graph.name}.onnx"
        save(proto, path, Path(self._model.info.path).parent)
        return str(path), {value.name: values[value.name] for value in fed_inputs(proto)}

    def _declare(self, name: str, value: Value) -> onnx.ValueInfoProto:
        """As dynamic as it was in the session, since providers compile other code for a fixed shape."""
        declared = onnx.ValueInfoProto(name=name, type=self._model.types.get(name) or self._types.get(name))
        if declared.type.HasField("tensor_type") and isinstance(value, np.ndarray | Packed):
            plan, tensor = self._job.plan, declared.type.tensor_type
            known = list(tensor.shape.dim)
            if len(known) != len(value.shape):
                known = [type(tensor.shape).Dimension()] * len(value.shape)
            sizes: list[int | str | None] = []
            for dim, size in zip(known, value.shape, strict=True):
                fixed = dim.HasField("dim_value") or dim.dim_param in plan.settings.fixed_dims
                if fixed or plan.translation.input_shapes:
                    sizes.append(size)
                else:
                    sizes.append(dim.dim_param or None)
            return onnx.helper.make_tensor_value_info(name, tensor.elem_type, sizes)
        return declared

    def _cpu(self, path: str, inputs: Values, *, runs: int) -> list[dict[str, Value]]:
        self._on_progress()
        try:
            session = reference_session(path, self._config.custom_ops)
            answers = [run_unbound(session, inputs) for _ in range(runs)]
        except Exception as error:  # The runtime's exceptions share no narrower base.
            raise NoAnswerError(f"the CPU provider gives no reference: {error_text(error)}") from None
        for output in session.get_outputs():
            self._types.setdefault(output.name, parse_type(output.type, output.shape))
        return answers

    def _ask(self, plan: Plan, inputs: Values, *, fresh: bool = False) -> Probing[dict[str, Value]]:
        feed, answer = Feed(label="", path=str(self._scratch / "inputs")), self._scratch / "answer"
        tensors.save(feed.path, inputs)
        if error := (yield Probe(plan=plan, feed=feed, answer_path=str(answer), fresh=fresh)):
            raise NoAnswerError(error.message)
        return tensors.load(answer)


def plan_piece(job: SessionJob, piece: Model, inputs: Values) -> Plan:
    """Give the session's own plan, less the options that shape inputs: a piece has those shapes built in."""
    plan = job.plan
    shaped = plan.translation.input_shapes
    options = {key: value for key, value in plan.settings.options.items() if not _names(value, shaped)}
    settings = replace(plan.settings, options=options, dims={}, fixed_dims={})
    shapes = {name: tuple(v.shape) for name, v in inputs.items() if isinstance(v, np.ndarray | Packed)}
    info = replace(piece.info, feeds=(shapes,))
    translation = translate(load_provider(job.plugin), settings, info, plan.host)
    return replace(plan, settings=settings, model=info, translation=translation)


def _each_answer(tolerance: Tolerance) -> Tolerance:
    """Leave out the limits that hold over all the data."""
    return replace(tolerance, top1=None, kl=None)


def _tensor(name: str, value: Value) -> onnx.TensorProto | None:
    array = to_numpy(value)
    return onnx.numpy_helper.from_array(array, name) if isinstance(array, np.ndarray) else None


def _names(option: object, inputs: Iterable[str]) -> bool:
    """Whether an option gives sizes to one of the inputs, as a table or in the runtime's syntax."""
    if isinstance(option, Mapping):
        return any(name in option for name in inputs)
    return any(re.search(rf"(^|,)\W*{re.escape(name)}['\"\s]*[\[:]", str(option)) for name in inputs)
