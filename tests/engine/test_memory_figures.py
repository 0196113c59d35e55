"""Memory and first requests are the model's, and a crowd of threads is named."""

import subprocess
import sys

import pytest

from orchestra._base.machine import allowed_cores, usable_cores
from support import RELU, SQUARE

PICTURE = "(float[1,3,1080,1920] x) => (float[1,3,1080,1920] y) { y = Relu(x) }"
BARE = """
import numpy, onnxruntime
session, x = onnxruntime.InferenceSession("model.onnx"), numpy.ones({shape}, "f")
for _ in range(3):
    session.run(None, dict(x=x))
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the bare script reads /proc")
@pytest.mark.parametrize(
    ("graph", "shape"), [(RELU, (1, 4)), pytest.param(PICTURE, (1, 3, 1080, 1920), marks=pytest.mark.slow)]
)
def test_peak_memory_is_that_of_a_bare_script(project, graph, shape):
    outcome = project.run(graph, run={"requests": 5}, threads=1, require=["peak_memory < 1GB"]).expect(0)
    bare_kb = subprocess.check_output([sys.executable, "-c", BARE.format(shape=shape)], cwd=project.folder)
    assert outcome.session["thresholds"][0]["value"] == pytest.approx(int(bare_kb) * 1024, rel=0.15)
    assert not outcome.said("too_many_threads")


@pytest.mark.slow
def test_growth_under_load_counts_in_peak_memory(project, faulty):
    keys = {"require": ["peak_memory < 200MB"], **faulty(leak_bytes=2**20)}
    (judged,) = project.run(SQUARE, run={"requests": 200}, **keys).expect(1).session["thresholds"]
    assert 200 < judged["value"] / 2**20 < 320


def test_each_shape_has_its_first_request_and_a_crowd_is_told_the_cure(project):
    outcome = project.run(dims={"N": [1, 2, 3, 4, 5, 2**16]}, threads=usable_cores() + 1).expect(0)
    first, *later = outcome.session["by_shape"]
    assert (first["first_request_s"], first["kept_bytes"]) == (outcome.session["first_request_s"], None)
    assert all(shape["first_request_s"] > 0 and shape["kept_bytes"] >= 0 for shape in later)
    assert not outcome.said("shape_memory")
    assert f"Set threads = {usable_cores()}." in outcome.said("too_many_threads")


@pytest.mark.slow
def test_a_provider_that_keeps_memory_for_each_shape_is_named(project, faulty):
    keys = {"dims": {"N": [1, 2, 3, 4, 5, 6]}, "verify": {"samples": 1}, **faulty(leak_bytes=2**20)}
    assert "each new shape keeps about 1" in project.run(SQUARE, **keys).expect(0).said("shape_memory")


@pytest.mark.slow
def test_a_soak_over_many_shapes_does_not_check_them_all_at_each_pause(project):
    session = {"model": project.model(), "threads": 1, "dims": {"N": list(range(1, 101))}}
    config = project.config(run={"duration": 3, "warmup": 0}, soak={"interval": 0.2}, sessions={"s": session})
    verify = project.orchestra("run", config, "--json").expect(4).session["verify"]
    assert verify["verdict"] == "pass"
    # Two samples of each shape, before the load and after it.
    assert 400 <= verify["checked"] - verify["checked_in_window"] < 600


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu.max": "max 100000"}, None),
        ({"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(f"{text}\n", encoding="utf-8")
    assert usable_cores(tmp_path) == (cores or allowed_cores())
