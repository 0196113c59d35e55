"""The WebGPU example, installed as a stranger's package, on the real provider and a software adapter."""

import ast
import shutil
import sys

import pytest

from rig.cache import run
from rig.fixtures import or_skip
from rig.webgpu import ahead_of, webgpu_environment, webgpu_package
from support import RELU, ROOT

EXAMPLE = ROOT / "examples/orchestra-webgpu"
SOFTWARE = {"provider": "webgpu", "device": "CPU"}

# Both queue the same four products and give one number, so only the device's work tells them apart.
PRODUCTS = """(float[N,N] x) => (float[1,1] y) {
    a = MatMul(x, x)
    b = MatMul(a, x)
    c = MatMul(b, x)
    d = MatMul(c, x)
    y = ReduceMax(d) }"""


def test_the_example_is_under_100_lines_and_imports_only_the_plugin_api():
    (source,) = [path.read_text(encoding="utf-8") for path in EXAMPLE.glob("**/orchestra_webgpu/*.py")]
    assert len(source.splitlines()) < 100
    nodes = list(ast.walk(ast.parse(source)))
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    outside = {name for name in imported if name.partition(".")[0] not in sys.stdlib_module_names}
    assert outside == {"orchestra.plugin"}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("webgpu")
    source = shutil.copytree(EXAMPLE, folder / "source")  # A build writes beside its source.
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder / "site", source)
    return folder / "site"


@pytest.fixture
def webgpu(installed, monkeypatch):
    for name, value in or_skip(webgpu_environment).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PYTHONPATH", ahead_of("PYTHONPATH", installed))


@pytest.mark.slow
@pytest.mark.usefixtures("webgpu")
class TestOnASoftwareAdapter:
    @pytest.mark.parametrize("sequence", [32, [8, 32]], ids=["fixed", "rotating"])
    def test_the_encoder_runs_and_verifies_in_device_memory(self, project, sequence):
        keys = {"model": "builtin:encoder", "dims": {"batch": 1, "sequence": sequence}, "memory": "device"}
        outcome = project.run(**keys, **SOFTWARE).expect(0)
        session = outcome.session
        assert session["nodes"]["WebGpuExecutionProvider"] > 50
        assert {tensor["memory"] for tensor in session["tensors"].values()} == {"device"}
        assert (session["requests"], session["verify"]["verdict"]) == (20, "pass")
        assert "inside the timing" in outcome.said("read_back")

    @pytest.mark.parametrize("provider", ["webgpu", "generic"])
    def test_latency_includes_the_devices_work(self, project, provider):
        keys = {"provider": provider, "device": "CPU", "memory": "device", "verify": False}
        if provider == "generic":
            keys["library"] = str(next(webgpu_package().glob("*/*.so")))
        outcome = project.run(PRODUCTS, run={"requests": 8}, dims={"N": [8, 512]}, **keys).expect(0)
        light, heavy = (shape["latency_s"]["min"] for shape in outcome.session["by_shape"])
        assert heavy > 10 * light  # The heavy one does 262,144 times the arithmetic.

    def test_an_output_of_unknown_size_is_read_back_too(self, project):
        graph = """(float[N] x) => (float[1,M] y) {
            found = NonZero(x)
            numbers = Cast<to = 1>(found)
            y = Mul(numbers, numbers) }"""
        keys = {"dims": {"N": [2, 9]}, "memory": "device", "cpu_nodes": "allow"}
        outcome = project.run(graph, **keys, **SOFTWARE).expect(0)
        y = outcome.session["tensors"]["y"]
        assert (y["memory"], y["preallocated"]) == ("device", False)
        assert outcome.said("read_back").count('"y"') == 1

    def test_options_reach_the_provider(self, project):
        graph = "(int64[4] x) => (float[4] y) { f = Cast<to = 1>(x) y = Relu(f) }"
        options = {"enableInt64": True, "preferredLayout": "nchw"}
        session = project.run(graph, options=options, **SOFTWARE).expect(0).session
        assert session["chain"][0]["options"] == {"enableInt64": "1", "preferredLayout": "NCHW"}
        assert session["nodes"] == {"WebGpuExecutionProvider": 2}

    def test_what_the_provider_cannot_do_is_refused(self, project):
        outcome = project.run(RELU, memory="pinned", concurrency=2, **SOFTWARE).expect(2)
        assert outcome.said("no_pinned_memory")
        assert outcome.said("one_lane_only")

    def test_the_example_passes_the_plugin_check(self, project):
        project.orchestra("plugin", "check", "webgpu").expect(0)

    def test_the_examples_own_tests_pass(self, tmp_path):
        copy = shutil.copytree(EXAMPLE / "tests", tmp_path / "tests")
        assert " passed" in run(sys.executable, "-m", "pytest", cwd=copy)
