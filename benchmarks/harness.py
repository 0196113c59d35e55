"""What the benchmarks share: models of known cost, and interleaved ratios."""

import atexit
import functools
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx

HERE = Path(__file__).parent
WORK = Path(tempfile.mkdtemp(prefix="orchestra-bench-"))
atexit.register(shutil.rmtree, WORK, ignore_errors=True)
ORCHESTRA = [sys.executable, "-m", "orchestra"]


def _save(name, graph, weights=()):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 17]> g {graph}')
    model.graph.initializer.extend(weights)
    onnx.save(model, WORK / name)
    return WORK / name


def tiny_model(rows=1):
    """One Relu: about 3 µs, nearly all of it the runtime's own overhead."""
    return _save(f"tiny-{rows}.onnx", f"(float[{rows},4] x) => (float[{rows},4] y) {{ y = Relu(x) }}")


def square_model():
    """For the tests' C provider, which runs only Mul."""
    return _save("square.onnx", "(float[3,2] x) => (float[3,2] y) { y = Mul(x, x) }")


def matmul_model(layers=4):
    """Equal layers, so five are 25% more work than four, which take about 80 µs on one thread here."""
    return _matmul_model(layers, _rows_for_80_us())


@functools.cache
def _rows_for_80_us():
    rows = 48
    for _ in range(2):
        bare = run_json([sys.executable, HERE / "bare_loop.py", _matmul_model(4, rows), 1, 0.3])
        rows = round(rows * 80e-6 / bare["latency_s"]["p50"])
    return rows


def _matmul_model(layers, rows):
    rng = np.random.default_rng(0)
    weights = [
        onnx.numpy_helper.from_array((rng.standard_normal((128, 128)) / 11).astype("f"), f"w{i}")
        for i in range(layers)
    ]
    names = ["x", *(f"h{i}" for i in range(1, layers)), "y"]
    body = "\n".join(f"{names[i + 1]} = MatMul({names[i]}, w{i})" for i in range(layers))
    graph = f"(float[{rows},128] x) => (float[{rows},128] y) {{ {body} }}"
    return _save(f"matmul-{layers}-{rows}.onnx", graph, weights)


def run_json(command):
    done = subprocess.run(list(map(str, command)), cwd=WORK, capture_output=True, check=False)
    if not done.stdout.strip():
        raise RuntimeError(done.stderr.decode())
    return json.loads(done.stdout)


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    """Of the command and its children. On a busy host it is much steadier than the wall time."""
    output: bytes


def cost(command, statuses=(0,)):
    before, started = os.times(), time.perf_counter()
    done = subprocess.run(list(map(str, command)), cwd=WORK, capture_output=True, check=False)
    wall_s, after = time.perf_counter() - started, os.times()
    if done.returncode not in statuses:
        raise RuntimeError(done.stdout.decode()[-2000:] + done.stderr.decode())
    cpu_s = after.children_user + after.children_system - before.children_user - before.children_system
    return Cost(wall_s, cpu_s, done.stdout)


def describe_costs(ours, theirs):
    """Give the ratio of the wall times, and both sides' median wall and CPU times."""
    sides = []
    for costs in (ours, theirs):
        wall_s, cpu_s = statistics.median(c.wall_s for c in costs), statistics.median(c.cpu_s for c in costs)
        sides.append(f"{wall_s:.3f} s ({cpu_s:.2f} s of CPU)")
    return f"{ratio([c.wall_s for c in ours], [c.wall_s for c in theirs])}: {' against '.join(sides)}"


def orchestra_session(model, *flags):
    result = run_json([*ORCHESTRA, "run", model, "--json", "--set", "threads=1", *flags])
    if result["verdict"] != "pass":
        raise RuntimeError(json.dumps(result, indent=1))
    return result["cases"][0]["sessions"]["model"]


def interleave(contenders, rounds):
    """Call each in turn, reversing the order every round, so that drift falls on all alike."""
    found = {name: [] for name in contenders}
    for index in range(rounds):
        for name in list(contenders)[:: -1 if index % 2 else 1]:
            found[name].append(contenders[name]())
    return found


def ratio(ours, theirs):
    """The median of the rounds' ratios, with a bootstrapped 95% interval."""
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    rng = random.Random(0)
    medians = sorted(statistics.median(rng.choices(ratios, k=len(ratios))) for _ in range(2000))
    return f"{statistics.median(ratios):.3f} ({medians[50]:.3f} to {medians[-51]:.3f})"
