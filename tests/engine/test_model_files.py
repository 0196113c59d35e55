"""A run knows its model, and notices when it changes."""

import hashlib
from pathlib import Path

import numpy as np
import onnx
import pytest
import tomli_w

import orchestra
from orchestra._engine import loading, windows

GRAPH = '<ir_version: 10, opset_import: ["": 17]> g (float[1,4] x) => (float[1,4] y) { y = Mul(x, w) }'


def save(path, weight, **how):
    proto = onnx.parser.parse_model(GRAPH)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.full(4, weight, np.float32), "w"))
    onnx.save(proto, path, **how)


@pytest.fixture
def run_with(tmp_path, monkeypatch):
    """Runs a matrix of two cases on m.onnx, and calls `change` once, when the first reaches `step`."""
    monkeypatch.chdir(tmp_path)

    def run(module, step, change):
        original, pending = getattr(module, step), [change]

        async def changing(*args, **keys):
            while pending:
                pending.pop()()
            await original(*args, **keys)

        monkeypatch.setattr(module, step, changing)
        tables = {
            "run": {"requests": 5, "warmup": 0},
            "sessions": {"m": {"model": "m.onnx", "threads": 1}},
            "matrix": {"optimization": ["none", "basic"]},
        }
        Path("c.toml").write_text(tomli_w.dumps(tables), "utf-8")
        return orchestra.run("c.toml")

    return run


def test_the_hash_is_stored_and_the_same_bytes_written_again_are_no_change(run_with):
    save("m.onnx", 2)
    result = run_with(windows, "warm_up", lambda: save("m.onnx", 2))
    digest = hashlib.sha256(Path("m.onnx").read_bytes()).hexdigest()
    assert result.verdict == "pass"
    assert [case.sessions["m"].model_sha256 for case in result.cases] == [digest] * 2


@pytest.mark.parametrize(("module", "step"), [(loading, "make_inputs"), (windows, "warm_up")])
def test_a_model_that_is_replaced_stops_every_case(run_with, module, step):
    save("m.onnx", 2)
    result = run_with(module, step, lambda: save("m.onnx", 3))
    assert [case.verdict for case in result.cases] == ["refused"] * 2
    assert all("model_changed" in {finding.code for finding in case.findings} for case in result.cases)


def test_weights_that_change_before_the_load_do_not_fail_the_provider(run_with):
    save("m.onnx", 2, save_as_external_data=True, location="w.bin", size_threshold=0)
    result = run_with(loading, "load", lambda: np.ones(4, np.float32).tofile("w.bin"))
    assert result.verdict == "refused"
    assert any("w.bin has changed" in finding.message for finding in result.cases[0].findings)
