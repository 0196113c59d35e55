"""Judging made-up answers with the preparer's own code, which spares starting the command."""

import itertools
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from orchestra._graph.model import read_model
from orchestra._judge.checks import coarsest
from orchestra._protocol import tensors
from orchestra._protocol.answers import Feed, Tolerance, VerifySettings
from orchestra._verify.references import make_references
from orchestra._verify.requests import ReferenceModel
from support import write_model


class Exam:
    """A model with its references for some inputs. Answers are judged as answers to the first."""

    def __init__(self, path, inputs):
        self.path, self.model = path, read_model(path)
        self.feeds = tuple(Feed(label="", path=f"{path}.{number}") for number in range(len(inputs)))
        for feed, values in zip(self.feeds, inputs, strict=True):
            tensors.save(feed.path, values)
        self.references = make_references(self.model, self.feeds, "", SimpleNamespace(phase=lambda *_: None))
        self.twin_steps = []

    def right(self, feed=0):
        return tensors.load(self.references[feed].path)

    def judge(self, arithmetic="fp32", limits=None, function_bits=None, **changed):
        settings = VerifySettings(
            session="",
            model=str(self.path),
            reference_model=str(self.path),
            precision=coarsest(self.model.precision, arithmetic),
            arithmetic=arithmetic,
            function_bits=function_bits,
            tolerances=dict.fromkeys(self.right(), limits or Tolerance()),
        )
        tensors.save(path := f"{self.path}.answer", self.right() | changed)
        model = ReferenceModel(settings, self.model, self.model, lambda: self.twin_steps.append(1))
        return model.verify(path, self.feeds[0], self.references[0], self.references[1:])

    def verdicts(self, *arguments, **changed):
        return "".join(dict.fromkeys(check.verdict for check in self.judge(*arguments, **changed).values()))


@pytest.fixture
def build(tmp_path):
    numbers = itertools.count()

    def write(graph, opset=17, **weights):
        path = write_model(tmp_path / f"{next(numbers)}.onnx", graph, opset)
        proto = onnx.load(path)
        proto.graph.initializer.extend(
            onnx.numpy_helper.from_array(np.asarray(v), k) for k, v in weights.items()
        )
        onnx.save(proto, path)
        return path

    return write


@pytest.fixture
def exam(build):
    """`inputs` are a list of feeds, or the shape of a float input named x."""

    def make(graph, inputs, opset=17, **weights):
        if isinstance(inputs, tuple):
            inputs = [{"x": np.random.default_rng(n).uniform(-1, 1, inputs).astype("f")} for n in range(3)]
        return Exam(build(graph, opset, **weights), inputs)

    return make
