"""Suites of tests and folders of models, on a machine that cannot see the client's files."""

import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

from rig.lab import Lab
from support import SQUARE, Project, write_model

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def lab(tmp_path_factory, test_provider_library):
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        lab.clients = tmp_path_factory.mktemp("clients")
        lab.join("one", "--library", f"generic={test_provider_library}", hidden=lab.clients)
        yield lab


@pytest.fixture
def client(lab):
    return Project(Path(tempfile.mkdtemp(dir=lab.clients)))


def verify(lab, client, source, *flags, status):
    """Give each test's outcome, and what JUnit makes of it."""
    where = ["--provider", "generic", "--lab", lab.folder, "--out", "run", "--junit", "junit.xml", "--json"]
    cases = client.orchestra("verify", source, *flags, *where).expect(status).result["cases"]
    assert {case["machine"] for case in cases} == {"one"}
    entries = ElementTree.parse(client.folder / "junit.xml").iter("testcase")
    marks = {
        entry.get("name"): [child.tag for child in entry if "system" not in child.tag] for entry in entries
    }
    return {case["id"]: (case["outcome"], *marks[case["id"]]) for case in cases}


def test_a_generated_tests_bug_report_comes_back(lab, client):
    flags = ["--only", "Mul,Relu", "--tests", "2", "--set", "raw_options.corrupt_value=1"]
    assert verify(lab, client, "builtin:operators", *flags, status=1) == {
        "Mul/float/plain-0-0": ("differs", "failure"),
        "Relu/float/plain-0-0": ("declined", "skipped"),
    }
    [script] = (client.folder / "run").rglob("repro.py")
    shown = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert (shown.returncode, shown.stderr.strip()) == (1, "wrong: y0")


def test_onnx_own_tests_are_sent(lab, client):
    assert verify(lab, client, "builtin:onnx", "--only", "test_mul,test_abs", status=0) == {
        "test_abs": ("declined", "skipped"),
        "test_mul": ("match",),
    }


def test_a_folder_runs_its_tests_and_its_bare_models(lab, client):
    (data := client.folder / "zoo/recorded/test_data_set_0").mkdir(parents=True)
    for name, values in (("input", [[2, 3]]), ("output", [[4, 9]])):
        onnx.save_tensor(onnx.numpy_helper.from_array(np.array(values, "f")), data / f"{name}_0.pb")
    write_model(data.with_name("model.onnx"), SQUARE)
    write_model(client.folder / "zoo/square.onnx", SQUARE)
    write_model(client.folder / "zoo/abs.onnx", "(float[1,2] x) => (float[1,2] y) { y = Abs(x) }")
    assert verify(lab, client, "zoo", status=1) == {
        "recorded": ("match",),
        "abs.onnx": ("not_offloaded", "failure"),
        "square.onnx": ("match",),
    }
