"""Orchestra beside a native loop, on one thread a request: `against_native.py [ROUNDS]`. Linux only.

Polygraphy joins in when it is installed, and onnxruntime_perf_test when PERF_TEST names one.
"""

import os
import re
import statistics
import subprocess
import sys
from functools import partial
from importlib import util
from pathlib import Path

from huggingface_hub import hf_hub_download

import harness
import rig

SECONDS = 1


def build_native():
    program = harness.WORK / "native_loop"
    source = harness.HERE / "native_loop.c"
    subprocess.run(
        ["cc", "-O2", f"-I{rig.headers()}", source, "-o", program, "-ldl", "-lpthread"], check=True
    )
    runtime = Path(util.find_spec("onnxruntime").origin).parent / "capi"
    return [program, next(runtime.glob("libonnxruntime.so*"))]


def real_tool(model, lanes, dims):
    fixed = [word for name, size in dims.items() for word in ("-f", f"{name}:{size}")]
    command = [
        os.environ["PERF_TEST"],
        "-I",
        "-S",
        "1",
        "-x",
        "1",
        "-c",
        str(lanes),
        "-t",
        str(SECONDS),
        *fixed,
        model,
    ]
    text = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    p50, rate = (float(re.search(rf"{label}: (\S+)", text)[1]) for label in ("P50 Latency", "per second"))
    return {"latency_s": {"p50": p50}, "throughput_per_s": rate}


def contest(native, title, model, rounds, lanes=1, dims=None):
    dims = dims or {}
    pairs = [word for item in dims.items() for word in item]
    flags = ["--duration", SECONDS, "--set", f"concurrency={lanes}", "--set", "verify=false"]
    flags += [f"--dim={name}={size}" for name, size in dims.items()]
    contenders = {
        "orchestra": partial(harness.orchestra_session, model, *flags),
        "native": partial(harness.run_json, [*native, model, lanes, SECONDS, *pairs]),
    }
    if lanes == 1:
        routes = ["session.run"]
        if util.find_spec("polygraphy"):
            routes.append("polygraphy")
        for route in routes:
            command = [sys.executable, harness.HERE / "other_loops.py", route, model, SECONDS / 2, *pairs]
            contenders[route] = partial(harness.run_json, command)
    if os.environ.get("PERF_TEST"):
        contenders["perf_test"] = partial(real_tool, model, lanes, dims)
    found = {
        name: [run["latency_s"]["p50"] if lanes == 1 else run["throughput_per_s"] for run in runs]
        for name, runs in harness.interleave(contenders, rounds).items()
    }
    baseline = found.pop("native")
    print(f"{title} (native: {statistics.median(baseline):.4g})")
    for name, figures in found.items():
        print(f"  {name}: {harness.ratio(figures, baseline)}", flush=True)


def main(rounds=15):
    native, matmul = build_native(), harness.matmul_model()
    minilm = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    contest(native, "median latency, 3 µs model", harness.tiny_model(), rounds)
    contest(native, "median latency, 80 µs model", matmul, rounds)
    contest(native, "median latency, MiniLM", minilm, rounds, dims={"batch_size": 1, "sequence_length": 128})
    contest(native, "requests a second, 80 µs model, two lanes", matmul, rounds, lanes=2)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
