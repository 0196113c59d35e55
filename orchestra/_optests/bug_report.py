"""A failure as a folder for the provider's authors: the smallest model that shows it, and a script."""

from __future__ import annotations

import contextlib
import itertools
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx

from orchestra._base.findings import RefusedError
from orchestra._config.schema import SessionConfig
from orchestra._data.convert import write_data_set
from orchestra._graph.model import Model, read_model
from orchestra._inputs.feeds import SessionInputs, write_feeds
from orchestra._inputs.plan import plan_inputs
from orchestra._locate.runner import Probing, plan_piece
from orchestra._optests import shrinking
from orchestra._optests.comparing import check
from orchestra._optests.repro import SCRIPT
from orchestra._optests.specimen import DATA_SET, Arrays, InvalidModelError, Specimen, contradiction
from orchestra._protocol import tensors
from orchestra._protocol.answers import Feed, Reference
from orchestra._protocol.optests import Shrink
from orchestra._protocol.probes import Probe
from orchestra._result.outputs import Location, OutputCheck
from orchestra._verify.verifier import Checks

_LARGEST_BYTES = 2**30  # Each candidate is a copy in memory, and protobuf ends at twice this.
_MOST_SHOWN = 64
_WRONG = "output_differs"


@dataclass(frozen=True)
class _Failure:
    code: str
    message: str
    specimen: Specimen
    expected: Arrays
    actual: Arrays = field(default_factory=dict)
    checks: Checks = field(default_factory=dict)
    """Of the outputs that are wrong."""


def report(asked: Shrink) -> Probing[Location]:
    model = read_model(asked.trial.model)
    if model.proto is None or model.info.contexts:
        return Location(reason="a compiled or .ort model cannot be shrunk; give the model it was made from")
    if sum(file.stat().st_size for file in model.files) > _LARGEST_BYTES:
        return Location(reason="a model of more than 1 GiB is not shrunk")
    proto, shrinker = onnx.load(model.info.path), _Shrinker(asked)
    feeds = asked.trial.feeds or [_beside(model, Path(asked.scratch))]
    for feed, reference in itertools.zip_longest(feeds, asked.trial.references):
        inputs, expected = _arrays(feed.path), _arrays(reference.path if reference else None)
        if inputs is None or expected is None:
            return Location(reason="a script is written only for tensors of the types that numpy has")
        specimen = Specimen(proto, inputs)
        if not expected:
            with contextlib.suppress(InvalidModelError):
                expected = specimen.run_on_cpu()
        if asked.seen and len(feeds) == 1 and not asked.confirm:
            failure: _Failure | None = _Failure(asked.seen.code, asked.seen.message, specimen, expected)
        else:
            failure = yield from shrinker.attempt(specimen, expected)
        if failure:
            break
    else:
        return Location(reason="it did not fail again in a session of its own, with no binding")
    failure = yield from shrinker.shrink(failure)
    again = not asked.confirm or (yield from shrinker.attempt(failure.specimen, failure.expected, fresh=True))
    _write(failure, asked)
    nodes = failure.specimen.proto.graph.node
    return Location(
        node=nodes[-1].name or nodes[-1].output[0] if nodes else "",
        operator=nodes[-1].op_type if nodes else "",
        cause="node" if len(nodes) == 1 else "combination",
        difference=failure.message,
        operators=[node.op_type for node in nodes],
        fails_alone=bool(again),
        reason="" if again else "it did not fail in a new process",
    )


def _beside(model: Model, scratch: Path) -> Feed:
    config = SessionConfig(model=model.info.path, data=[str(Path(model.info.path).with_name(DATA_SET))])
    return write_feeds(model, config, SessionInputs(plan_inputs(model, config)), 0, scratch).timed[0]


def _arrays(path: str | None) -> Arrays | None:
    values = tensors.load(path) if path else {}
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    return arrays if len(arrays) == len(values) else None


class _Shrinker:
    def __init__(self, asked: Shrink) -> None:
        self._asked = asked
        self._scratch = Path(asked.scratch)
        self._probes = 0

    def shrink(self, failure: _Failure) -> Probing[_Failure]:
        self._smallest = failure
        specimen = failure.specimen
        if not self._asked.trial.limits.quantised:  # Its nodes are one unit.
            specimen = yield from shrinking.fewer_nodes(specimen, self._still_fails)
        yield from shrinking.simpler(specimen, self._still_fails)
        return self._smallest

    def _still_fails(self, specimen: Specimen) -> Probing[bool]:
        """A smaller model counts if it is valid, has a right answer, and fails in the same way."""
        if self._probes >= self._asked.most_probes:
            return False
        try:
            expected = specimen.settle()
        except InvalidModelError:
            return False
        if _oddities(expected) - _oddities(self._smallest.expected):
            return False
        failure = yield from self.attempt(specimen, expected)
        if failure is None or failure.code != self._smallest.code:
            return False
        if failure.code == _WRONG and contradiction(specimen, expected):
            return False
        self._smallest = failure
        return True

    def attempt(
        self, specimen: Specimen, expected: Arrays, *, fresh: bool = False
    ) -> Probing[_Failure | None]:
        self._probes += 1
        self._scratch.mkdir(parents=True, exist_ok=True)
        for earlier in self._scratch.glob("*.onnx"):
            with contextlib.suppress(OSError):  # Windows keeps a file that a session has open.
                earlier.unlink()
        # A provider's cache may go by the name of the file.
        path = self._scratch / f"{self._scratch.name}_{self._probes}.onnx"
        path.write_bytes(specimen.proto.SerializeToString())
        feed, answer = Feed(label="", path=str(self._scratch / "inputs")), self._scratch / "answer"
        tensors.save(feed.path, specimen.inputs)
        try:
            plan = plan_piece(self._asked.job, read_model(path), specimen.inputs)
        except RefusedError:
            return None
        if error := (yield Probe(plan=plan, feed=feed, answer_path=str(answer), fresh=fresh)):
            return _Failure(error.code, error.message, specimen, expected)
        if not (actual := _arrays(str(answer))):
            return None
        reference = Reference(recorded=tuple(expected) if self._asked.trial.references else ())
        checks = check(str(path), specimen.inputs, actual, reference, expected, self._asked.trial.limits)
        wrong = {name: each for name, each in checks.items() if each.verdict == "fail"}
        for name, each in wrong.items():
            message = f'the output "{name}" is wrong: {each.reason}'
            return _Failure(_WRONG, message, specimen, expected, actual, wrong)
        return None


def _oddities(answer: Arrays) -> set[str]:
    """Name what would make an answer a matter for another test."""
    found = {"empty" for array in answer.values() if not array.size}
    return found | {"NaN" for a in answer.values() if a.dtype.kind == "f" and not np.isfinite(a).all()}


def _write(failure: _Failure, asked: Shrink) -> None:
    folder, proto = Path(asked.folder), failure.specimen.proto
    failure.specimen.write(folder, failure.expected)
    lines = [failure.message, "", *(f"{name} {version}" for name, version in asked.versions.items())]
    lines += [f"onnx {onnx.__version__}"]
    if failure.actual:
        write_data_set(folder / "actual", proto, {}, failure.actual)
    for name in failure.checks:
        for role, answer in (("Expected", failure.expected), ("The provider's", failure.actual)):
            lines += ["", f"{role} {name}:", np.array2string(answer[name], threshold=_MOST_SHOWN)]
    script = SCRIPT.substitute(
        header="".join(
            f"# {_printable(line)}".rstrip() + "\n" for line in "\n".join(["", *lines]).split("\n")
        ),
        session=asked.session_code,
        limits={name: _limits(each) for name, each in failure.checks.items()},
    )
    (folder / "repro.py").write_text(script, encoding="utf-8")


def _printable(line: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)


def _limits(found: OutputCheck) -> tuple[float, float]:
    """Noise has no one limit for each element, so one is chosen that the fault exceeds."""
    rtol, atol = found.rtol or 0.0, found.atol or 0.0
    if found.noise is not None and found.max_abs_error:
        atol = min(atol, found.max_abs_error / 2)
    return float(rtol), float(atol)
