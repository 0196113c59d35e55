"""What a lab costs and gains, on loopback.

PYTHONPATH=tests python benchmarks/lab.py latency|pool|large|conformance|wine [NUMBER]
"""

import contextlib
import json
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import psutil
import tomli_w

import harness
import rig
from rig.lab import Lab

# Before Python 3.13, Dask waits on Windows for five equal readings of the clock. Wine's is too fine for that.
_WITH_COARSE_CLOCK = """
import runpy, time
time.time = lambda fine=time.time: fine() * 64 // 1 / 64
runpy.run_module("orchestra", run_name="__main__")
"""


def join(lab, names):
    for name in names:
        lab.join(name)


def latency(lab, rounds=20):
    """An 80 µs model's median through the lab, over a local run's."""
    join(lab, ["one"])
    model = harness.matmul_model()

    def p50_s(*flags):
        return lambda: harness.orchestra_session(model, "--duration", "2s", *flags)["latency_s"]["p50"]

    found = harness.interleave({"lab": p50_s("--lab", lab.folder), "here": p50_s()}, rounds)
    print(f"{harness.ratio(found['lab'], found['here'])}, on {np.median(found['here']) * 1e6:.0f} µs")


def pool(lab, seconds=8):
    """64 cases that each send five requests a second, on one machine and then on eight."""
    sessions = {"s": {"model": str(harness.tiny_model()), "threads": 1, "arrivals": "constant"}}
    matrix = {"rate": [5 + index / 100 for index in range(64)]}
    config = harness.WORK / "pool.toml"
    tables = {"run": {"duration": seconds, "warmup": 0}, "sessions": sessions, "matrix": matrix}
    config.write_text(tomli_w.dumps(tables), encoding="utf-8")
    walls_s = []
    for names in (["m1"], [f"m{number}" for number in range(2, 9)]):
        join(lab, names)
        cost = harness.cost([*harness.ORCHESTRA, "run", config, "--lab", lab.folder, "--json"])
        shares = Counter(case["machine"] for case in json.loads(cost.output)["cases"])
        print(f"{cost.wall_s:.0f} s, at a load of {os.getloadavg()[0]:.1f}: {dict(shares)}", flush=True)
        walls_s.append(cost.wall_s)
    print(f"eight machines are {walls_s[0] / walls_s[1]:.2f} times as fast as one")


def _large_model(rows):
    """A table in an external file, from which one row is read."""
    table = onnx.TensorProto(name="table", data_type=1, dims=[rows, 1000], data_location=1)
    table.external_data.add(key="location", value="table.bin")
    with (harness.WORK / "table.bin").open("wb") as file:
        for seed in range(rows // 1000):
            file.write(np.random.default_rng(seed).random((1000, 1000), "f").tobytes())
    graph = "(int64[1] row) => (float[1,1000] y) { y = Gather(table, row) }"
    return harness._save("large.onnx", graph, [table])


def _peak_bytes(pid):
    status = Path(f"/proc/{pid}/status").read_text(encoding="utf-8")
    return int(status.partition("VmHWM:")[2].partition("kB")[0] or 0) * 1024


def large(lab, megabytes=2200):
    """The peak memory of each process that a large model passes through, and what a second run sends."""
    join(lab, ["one"])
    command = [*harness.ORCHESTRA, "verify", _large_model(megabytes * 250), "--lab", lab.folder, "--json"]
    for attempt in ("first", "second"):
        peaks, began = {}, time.perf_counter()
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, cwd=harness.WORK, **pipes) as client:
            watcher = threading.Thread(target=_watch, args=[client, peaks])
            watcher.start()
            result = json.loads(client.communicate()[0])
            watcher.join()
        peaks |= {name: _peak_bytes(process.pid) for name, process in lab.processes.items()}
        log = map(json.loads, Path(result["folder"], "log.jsonl").read_bytes().splitlines())
        sent = sum(line["bytes"] for line in log if line["event"] == "sending files")
        memory = ", ".join(f"{name} {size / 1e6:.0f} MB" for name, size in peaks.items())
        wall_s = time.perf_counter() - began
        print(f"{attempt}: {result['verdict']} in {wall_s:.0f} s, {sent:,} bytes sent; {memory}")


def _watch(client, peaks):
    while client.returncode is None:
        with contextlib.suppress(OSError, psutil.Error):
            family = [client, *psutil.Process(client.pid).children()]
            peaks["client"] = max(peaks.get("client", 0), sum(_peak_bytes(each.pid) for each in family))
        time.sleep(0.2)


def conformance(lab):
    """All of Debian's ONNX tests, here and over two machines."""
    join(lab, ["one", "two"])
    command = [*harness.ORCHESTRA, "verify", rig.onnx_test_data(), "--json"]
    here, there = (harness.run_json([*command, *flags])["cases"] for flags in ([], ["--lab", lab.folder]))
    outcomes = [{(case["id"], case["outcome"]) for case in cases} for cases in (here, there)]
    print(dict(Counter(case["outcome"] for case in there)), dict(Counter(case["machine"] for case in there)))
    print(
        f"{len(outcomes[0] & outcomes[1])} of {len(here)} outcomes are the same", *outcomes[0] ^ outcomes[1]
    )


def wine(lab):
    """Windows' own builds, under Wine, beside three machines that run Linux."""
    from rig.lab import other_python
    from rig.wine import LOADER, windows_path
    from rig.wine import wine as prepare

    lab.join("plain")
    lab.join("intel", environment=rig.openvino_environment())
    lab.join("newer", "--library", f"generic={rig.test_provider_library()}", python=other_python())
    windows = prepare()
    python = windows.orchestra()
    windows.start()
    command = [LOADER, python, "-P", "-c", _WITH_COARSE_CLOCK, "lab", "join", windows_path(lab.folder)]
    command += ["--name", "windows", "--python", f"openvino={windows_path(windows.openvino())}"]
    cache = {"ORCHESTRA_CACHE_DIR": windows_path(lab.home / "windows/cache")}
    # Python there cannot write to a file of Linux's.
    lab.spawn("windows", ["sh", "-c", '"$@" 2>&1 | cat', "sh", *command], windows.environment | cache)
    lab.hear("windows", "has joined")
    session = {"model": str(harness.square_model()), "provider": "openvino", "device": "CPU", "threads": 1}
    session |= {"if_missing": [{"provider": "generic"}, {"provider": "cpu"}], "profile": True}
    config = harness.WORK / "ship.toml"
    config.write_text(tomli_w.dumps({"run": {"duration": 2}, "sessions": {"net": session}}), encoding="utf-8")
    for arguments in (["lab", "status", lab.folder], ["run", config, "--lab", lab.folder, "--on", "all"]):
        subprocess.run([*harness.ORCHESTRA, *arguments], cwd=harness.WORK, check=False)


if __name__ == "__main__":
    benchmarks = {each.__name__: each for each in (latency, pool, large, conformance, wine)}
    if not sys.argv[1:] or sys.argv[1] not in benchmarks:
        sys.exit(__doc__)
    os.environ["ORCHESTRA_CACHE_DIR"] = str(harness.WORK / "cache")
    with Lab(harness.WORK / "machines") as started:
        benchmarks[sys.argv[1]](started, *map(int, sys.argv[2:]))
