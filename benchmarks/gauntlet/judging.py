"""Judging kept answers with the preparer's own code, and with Polygraphy's default comparison."""

import contextlib
import functools
import hashlib
import inspect
import math
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

from orchestra._graph.model import read_model
from orchestra._judge.checks import coarsest
from orchestra._protocol import tensors
from orchestra._protocol.answers import Tolerance, VerifySettings
from orchestra._reference.twin import Twin
from orchestra._result.verdicts import worst
from orchestra._verify.references import make_references
from orchestra._verify.requests import ReferenceModel
from orchestra._verify.uninformative import uninformative_outputs

_SILENT = SimpleNamespace(phase=lambda *_, **__: None)


class Judged(NamedTuple):
    verdict: str
    noises: float
    """The largest error of any output, in units of its noise."""
    signals: float
    reason: str


class Judge:
    """For one model, under default settings."""

    def __init__(self, entrant, seeds, scratch):
        self._model, self._scratch, self._folder = read_model(entrant.path), scratch, entrant.folder()
        self._names = [tensor.name for tensor in self._model.info.outputs]
        self._feeds = {seed: entrant.feeds(seed) for seed in seeds}
        feeds = tuple(feed for group in self._feeds.values() for feed in group)
        self._references = dict(zip(feeds, make_references(self._model, feeds, "", _SILENT), strict=True))
        self._reference_model = functools.cache(self._new_reference)
        self._checks = functools.cache(self._check)

    def _new_reference(self, arithmetic, function_bits):
        settings = VerifySettings(
            session="",
            model=self._model.info.path,
            reference_model=self._model.info.path,
            precision=coarsest(self._model.precision, arithmetic),
            arithmetic=arithmetic,
            function_bits=function_bits,
            tolerances=dict.fromkeys(self._names, Tolerance()),
        )
        return ReferenceModel(settings, self._model, self._model, lambda: None)

    def _check(self, path, feed, feeds, *declared):
        others = [self._references[other] for other in feeds if other != feed]
        with _twin_runs_kept(self._folder):
            return self._reference_model(*declared).verify(path, feed, self._references[feed], others)

    def ours(self, seed, answers, arithmetic, function_bits=None):
        """Judge one run's answers, from a provider that says that it computes in `arithmetic`."""
        feeds, checks = self._feeds[seed][: len(answers)], []
        for feed, answer in zip(feeds, answers, strict=True):
            path = str(tensors.save_by_content(self._scratch, answer))
            checks += self._checks(path, feed, feeds, arithmetic, function_bits).values()
            Path(path).unlink()
        # Every model here has one, so its loss would be a fault of this file, and would skew every figure.
        assert not any("has no twin" in check.reason for check in checks), checks
        verdict = worst(check.verdict for check in checks)
        reason = next(check.reason for check in checks if check.verdict == verdict)
        uninformative = uninformative_outputs(
            self._model, self._names, feeds, [self._references[f] for f in feeds]
        ).reasons
        if verdict == "pass" and uninformative:
            verdict, reason = "inconclusive", next(iter(uninformative.values()))
        if any(check.verdict != "pass" and check.rms_error is None for check in checks):  # A NaN, or a shape.
            return Judged(verdict, math.inf, math.inf, reason)
        return Judged(verdict, _largest(checks, "noise"), _largest(checks, "signal"), reason)

    def polygraphy(self, seed, answers):
        pairs = zip(self._feeds[seed], answers, strict=False)
        return worst(
            polygraphy_verdict(got, tensors.load(self._references[feed].path)) for feed, got in pairs
        )


def polygraphy_verdict(answer, expected):
    from polygraphy.comparator import IterationResult, SimpleCompareFunc
    from polygraphy.logger import G_LOGGER

    G_LOGGER.module_severity = G_LOGGER.CRITICAL
    if any(answer[name].shape != expected[name].shape for name in expected):
        return "fail"
    return (
        "pass"
        if all(SimpleCompareFunc()(IterationResult(answer), IterationResult(expected)).values())
        else "fail"
    )


def _largest(checks, unit):
    return max(
        (c.rms_error / getattr(c, unit) for c in checks if c.rms_error and getattr(c, unit)), default=0.0
    )


@contextlib.contextmanager
def _twin_runs_kept(folder):
    """Keep what the twin gives until its source changes, since it is most of the cost of judging."""
    run = Twin.run

    def kept(twin, inputs, *settings):
        names = [output.name for output in twin.session.get_outputs()]
        key = repr((_twin_source(), tensors.digest(inputs), names, settings))
        path = folder / f"twin-{hashlib.sha256(key.encode()).hexdigest()[:24]}"
        if not path.exists():
            tensors.save_by_content(folder, run(twin, inputs, *settings)).replace(path)
        return tensors.load(path)

    with mock.patch.object(Twin, "run", kept):
        yield


@functools.cache
def _twin_source():
    return inspect.getsource(inspect.getmodule(Twin))
