"""The gauntlet for quantised models: right answers, and faults planted in their layers and their outputs.

PYTHONPATH=tests python benchmarks/layers.py [--half tuning|report] [--model NAME ...] [--provider NAME ...]
"""

import argparse
import os
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import anyio
import numpy as np
import onnxruntime as ort

from gauntlet import faults, layer_faults
from gauntlet.judging import polygraphy_verdict
from gauntlet.quantised import MODELS
from orchestra._config.loading import from_dict
from orchestra._config.schema import SessionConfig
from orchestra._engine import loading
from orchestra._engine.case import Case
from orchestra._engine.layers import CPU_KERNELS
from orchestra._engine.run import Run
from orchestra._graph.model import read_model
from orchestra._inputs.feeds import SessionInputs, write_feeds
from orchestra._inputs.plan import plan_inputs
from orchestra._judge.layer_check import unless_too_loose
from orchestra._protocol import tensors
from orchestra._protocol.answers import Tolerance, VerifySettings
from orchestra._protocol.worker import Record
from orchestra._result.run import Result
from orchestra._result.verdicts import worst
from orchestra._runtime.values import run_unbound
from orchestra._verify.layers.check import LayerVerifier
from orchestra._verify.layers.graphs import exposing
from orchestra._verify.references import make_references
from orchestra._verify.requests import ReferenceModel
from orchestra_qnn.accuracy import APPROXIMATIONS
from rig.openvino import openvino_environment
from verdicts import table

PROVIDERS = {
    "cpu": ({}, dict),
    "openvino": (
        {"provider": "openvino", "device": "CPU", "options": {"precision": "FP32"}},
        openvino_environment,
    ),
    "qnn-simulator": ({"provider": "qnn", "device": "SIMULATOR"}, dict),
}


def right_answer(model, provider):
    """Verify a model as the command does. Give its result, and Polygraphy's verdict on the same answers."""
    keys, environment = PROVIDERS[provider]
    session = {"model": str(model.path), "cpu_nodes": "allow", "data": model.data, **keys}
    config = from_dict(
        {"run": {"request_timeout": "5m"}, "sessions": {"s": session}}, Path.cwd(), "", provider
    )
    theirs = []

    async def body(run):
        async with Case(run, config) as case:
            await case.choose(timed=False)
            await loading.make_inputs(case)
            await loading.prepare(case)
            for feed in case.sessions[0].job.feeds.checked:
                await case.sessions[0].worker.call(Record("s", feed, answer := f"{feed.path}.theirs"))
                theirs.append(
                    polygraphy_verdict(tensors.load(answer), tensors.load(f"{feed.path}.reference"))
                )

    with mock.patch.dict(os.environ, environment()):
        result = anyio.run(Run(Result(command="verify"), config.run).conduct, body)
    return result.cases[0].sessions["s"].verify, worst(theirs) if theirs else None


def _on_cpu(proto, feeds):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = ort.InferenceSession(proto.SerializeToString(), options, providers=["CPUExecutionProvider"])
    for feed in feeds:
        inputs = tensors.load(feed.path)
        yield inputs | run_unbound(session, inputs)


def planted(entrant, layers, scratch):
    """Give each fault's kind, its size in steps, and the verdicts: the CPU's, the NPU's and Polygraphy's."""
    model, config = read_model(entrant.path), SessionConfig(model=str(entrant.path), data=entrant.data)
    feeds = write_feeds(model, config, SessionInputs(plan_inputs(model, config)), 0, scratch).checked
    references = make_references(model, feeds, "", SimpleNamespace(phase=lambda *_: None))
    names = [tensor.name for tensor in model.info.outputs]
    cpu = VerifySettings(
        precision="quantised", tolerances=dict.fromkeys(names, Tolerance()), approximations=CPU_KERNELS
    )
    npu = replace(cpu, arithmetic="fp16", function_bits=8, approximations=APPROXIMATIONS)
    verifiers = [LayerVerifier(model, settings, scratch) for settings in (cpu, npu)]
    exposed = exposing(verifiers[0].cuts)
    sound = list(_on_cpu(exposed, feeds))
    # Otherwise every fault would seem to be caught.
    assert all(_first_failure(verifier, sound).verdict == "pass" for verifier in verifiers), entrant.name

    def outputs(values):
        return {name: values[name] for name in names}

    def theirs(answers):
        pairs = zip(answers, references, strict=True)
        return worst(polygraphy_verdict(outputs(answer), tensors.load(each.path)) for answer, each in pairs)

    for name in layer_faults.weighted_layers(model.index, layers):
        for kind in layer_faults.KINDS:
            if proto := layer_faults.spoilt(exposed, kind, name, model.index):
                answers = list(_on_cpu(proto, feeds))
                checks = [_first_failure(verifier, answers) for verifier in verifiers]
                changes = list(map(tensors.digest, answers)) != list(map(tensors.digest, sound))
                steps = checks[0].steps if changes else 0.0
                yield f"{kind}: {name}", steps, *(check.verdict for check in checks), theirs(answers)
    first, last = map(outputs, sound)
    tensors.save(proved := str(scratch / "proved"), last)
    judges = [ReferenceModel(settings, model, model, lambda: None) for settings in (cpu, npu)]
    for kind, spoil in faults.OF_ONE_ANSWER.items():
        name = names[0]
        value = spoil(last[name], first[name], np.random.default_rng(0)).astype(last[name].dtype, order="C")
        if np.array_equal(value, last[name]):
            continue
        tensors.save(answer := str(scratch / "answer"), last | {name: value})
        verdicts = []
        for judge in judges:
            checks = judge.verify(answer, feeds[1], replace(references[1], proved=proved), references[:1])
            verdicts.append(worst(unless_too_loose(judge.settings, c, None).verdict for c in checks.values()))
        yield f"output: {kind}", None, *verdicts, theirs([first, last | {name: value}])


def _first_failure(verifier, answers):
    checks = []
    for answer in answers:
        checks.append(verifier.verify(answer))
        if checks[-1].verdict != "pass":
            return checks[-1]
    return max(checks, key=lambda check: check.steps or 0.0)


def report_right(models, providers):
    rows, ours, theirs = [], Counter(), Counter()
    for model in models:
        rows.append([model.name])
        for provider in providers:
            verify, other = right_answer(model, provider)
            check = verify.layer_check
            print(model.name, provider, verify.verdict, verify.reason, check, file=sys.stderr)
            if other is None:
                rows[-1].append("cannot run")
                continue
            ours[verify.verdict] += 1
            theirs[other] += 1
            rows[-1].append(
                f"{verify.verdict} ({check.steps:.2f})" if check and check.steps else verify.verdict
            )
    table(["Model", *providers], rows)
    print(f"Right answers: {dict(ours)}. Polygraphy: {dict(theirs)}")
    return not ours["fail"] and ours["pass"] >= 0.95 * ours.total()


def report_faults(models, layers):
    found, idle = defaultdict(list), 0
    for model in models:
        with tempfile.TemporaryDirectory() as scratch:
            for kind, steps, *verdicts in planted(model, layers, Path(scratch)):
                print(model.name, kind, steps, verdicts, file=sys.stderr)
                found[kind.partition(":")[0]].append((steps is None or steps > 1, verdicts))
                idle += steps == 0
    rows = []
    for kind, group in found.items():
        large = [verdicts for is_large, verdicts in group if is_large]
        failed = [sum(verdicts[column] == "fail" for _, verdicts in group) for column in range(3)]
        rows.append(
            [kind, len(group), *failed, len(large), sum(each[:2] != ["fail", "fail"] for each in large)]
        )
    header = [
        "Fault",
        "Planted",
        "Failed",
        "Under the NPU's limits",
        "Polygraphy",
        "Over a step",
        "Not failed",
    ]
    table(header, rows)
    every = [verdicts for group in found.values() for _, verdicts in group]
    passed = [sum(verdicts[column] == "pass" for verdicts in every) for column in range(3)]
    print(f"Of {len(every)} faults, {passed[0]} pass; NPU's limits {passed[1]}; Polygraphy {passed[2]}")
    print(f"{idle} of them change no tensor.")
    figures = {row[0]: row for row in rows}
    slight, gross = figures["scale 2% off"], [figures.get(kind) for kind in list(layer_faults.KINDS)[:3]]
    return (
        slight[2] >= 0.8 * slight[1] and passed[0] < 0.02 * len(every) and not any(r[-1] for r in gross if r)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--half", choices=["tuning", "report"], default="report")
    parser.add_argument("--model", nargs="+", choices=[model.name for model in MODELS])
    parser.add_argument("--provider", nargs="*", choices=PROVIDERS, default=list(PROVIDERS))
    parser.add_argument("--layers", type=int, default=6, help="how many of each model's get faults")
    given = parser.parse_args()
    models = [m for m in MODELS if (m.name in given.model if given.model else m.half == given.half)]
    right = not given.provider or report_right(models, given.provider)
    caught = not given.layers or report_faults(models, given.layers)
    return int(not (right and caught))


if __name__ == "__main__":
    sys.exit(main())
