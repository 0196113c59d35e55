"""Each kind of provider fault gets one verdict, by whichever route it meets Orchestra."""

import os

import numpy as np
import onnx
import pytest

from rig.lab import Lab
from support import SQUARE, write_model

pytestmark = pytest.mark.slow

PLUGIN = """
import contextlib, dataclasses
from orchestra.plugin import *

NAME = "AcmeExecutionProvider"

@hookimpl
def orchestra_describe_provider():
    return ProviderInfo(runtime_name=NAME, summary="The test provider", takes_library=True)

@hookimpl
@contextlib.contextmanager
def orchestra_open_provider(settings):
    yield ProviderSetup(libraries={NAME: settings.library})

@hookimpl
def orchestra_translate_options():
    return Translation(chain=(ChainEntry(name=NAME),), compile=CompileRoute())

@hookimpl
def orchestra_explain_placement(plan, nodes):
    if plan.settings.raw_options.get("hides_cpu"):
        return Explanation(nodes=tuple(dataclasses.replace(node, provider=CPU_PROVIDER) for node in nodes))
"""

FAULTS = {  # The provider's switches, and then the exit status and the finding that they must give.
    "none": ({}, 0, None),
    "wrong": ({"corrupt_after": "0"}, 1, "output_differs"),
    "stale": ({"stale": "1"}, 1, "output_differs"),
    "nan": ({"corrupt_value": "nan"}, 1, "output_differs"),
    "hidden_cpu": ({"hides_cpu": "1"}, 1, "no_nodes"),
    "crash": ({"crash_after": "1"}, 3, "crash"),
}
ROUTES = ("run", "verify", "folder", "stream", "generation", "matrix", "compile", "lab")

STREAM = """(float[1,8] x, float[1,8] state_in) => (float[1,8] y, float[1,8] state_out) {
    square = Mul(x, x)  y = Add(square, state_in)  state_out = Tanh(y)
}"""
DECODER = """(int64[batch, sequence] input_ids, float[batch, 1, past, 16] past_key)
    => (float[batch, sequence, 300] logits, float[batch, 1, total, 16] present_key) <int64[1] one = {1}> {
    x = Gather(table, input_ids)
    square = Mul(x, x)
    new = Unsqueeze(square, one)
    present_key = Concat<axis = 2>(past_key, new)
    mean = ReduceMean<axes = [2], keepdims = 0>(present_key)
    mixed = Add(x, mean)
    logits = MatMul(mixed, head)
}"""


@pytest.fixture(scope="module")
def plugin_path(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    (site / "acme-1.dist-info").mkdir()
    (site / "acme-1.dist-info/METADATA").write_text(
        "Metadata-Version: 2.1\nName: acme\nVersion: 1\n", "utf-8"
    )
    (site / "acme-1.dist-info/entry_points.txt").write_text("[orchestra.providers]\nacme = acme\n", "utf-8")
    (site / "acme.py").write_text(PLUGIN, "utf-8")
    return os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))


@pytest.fixture(scope="module")
def lab(tmp_path_factory, plugin_path):
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        lab.join("one", environment={"PYTHONPATH": plugin_path})
        yield lab


def write_test(folder):
    for index, given in enumerate(np.array([[[2, 3]], [[5, -7]]], "f")):
        data = folder / f"test_data_set_{index}"
        data.mkdir(parents=True)
        onnx.save_tensor(onnx.numpy_helper.from_array(given), data / "input_0.pb")
        onnx.save_tensor(onnx.numpy_helper.from_array(given**2), data / "output_0.pb")
    write_model(folder / "model.onnx", SQUARE)


def write_decoder(path):
    model, random = onnx.load(write_model(path, DECODER)), np.random.default_rng(0)
    for name, shape in (("table", (300, 16)), ("head", (16, 300))):
        model.graph.initializer.append(onnx.numpy_helper.from_array(random.standard_normal(shape, "f"), name))
    onnx.save(model, path)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("route", ROUTES)
def test_a_fault_gets_one_verdict_by_every_route(
    project, faulty, plugin_path, monkeypatch, request, route, fault
):
    monkeypatch.setenv("PYTHONPATH", plugin_path)
    switches, status, code = FAULTS[fault]
    session = faulty(**switches) | {"provider": "acme", "model": project.model(SQUARE), "threads": 1}
    command, tables = ["run"], {"run": {"requests": 5, "warmup": 0}}
    if route == "verify":
        command, tables = ["verify"], {}
    elif route == "folder":
        write_test(project.folder / "tests/square")
        command, tables, session["model"] = ["verify"], {}, "tests"
    elif route == "stream":
        project.model(STREAM)
        session |= {"stream": {"steps": 4, "state": {"state_in": "state_out"}}, "cpu_nodes": "allow"}
    elif route == "generation":
        write_decoder(project.folder / "model.onnx")
        session |= {"generate": {"prompt_tokens": 3, "new_tokens": 4}, "cpu_nodes": "allow"}
    elif route == "matrix":
        tables["matrix"] = {"optimization": ["none", "all"]}
    elif route == "compile":
        command, tables, session["raw_options"]["compiles"] = ["compile", "--out", "out"], {}, "1"
    elif route == "lab":
        command += ["--lab", request.getfixturevalue("lab").folder]

    outcome = project.orchestra(*command, project.config(sessions={"s": session}, **tables), "--json")

    outcome.expect(status)
    assert {each["code"] for each in outcome.findings if each["severity"] == "error"} == {code} - {None}
    assert {case["verdict"] for case in outcome.result["cases"]} == {outcome.result["verdict"]}
    assert (project.folder / "out/s_ctx.onnx").exists() == (route == "compile" and fault == "none")
