"""Kill each command at random moments, and see that `report` shows all that its journal says had finished.

PYTHONPATH=tests python benchmarks/kills.py [COMMAND...]
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import tomli_w

import harness
import orchestra
import rig

MOMENTS = 20


def commands():
    """Give each command line, and for how many seconds after its folder appears it is worth killing."""
    model = harness.tiny_model()

    def config(name, **tables):
        path = harness.WORK / f"{name}.toml"
        path.write_text(tomli_w.dumps({"sessions": {"s": {"model": str(model)}}, **tables}), encoding="utf-8")
        return path

    tensor = onnx.numpy_helper.from_array(np.ones((1, 4), "f"))
    for index in range(300):
        data = harness.WORK / "tests" / str(index) / "test_data_set_0"
        data.mkdir(parents=True)
        (data.parent / "model.onnx").write_bytes(model.read_bytes())
        for name in ("input_0.pb", "output_0.pb"):
            onnx.save_tensor(tensor, data / name)
    matrix = config("matrix", run={"requests": 20}, matrix={"threads": [1, 2, 3, 4, 5]})
    return {
        "run": (["run", model, "--duration", "1s"], 1.3),
        "run, a matrix": (["run", matrix], 1.2),
        "run, a soak": (["run", config("soak", run={"duration": 9}, soak={"interval": 0.1})], 1.5),
        "verify": (["verify", matrix], 1.0),
        "verify DIR": (["verify", harness.WORK / "tests"], 0.7),
        "compile": (
            ["compile", model, "--provider", "openvino", "--device", "CPU", "--out", "compiled"],
            1.0,
        ),
        "compare": (["compare", model, model, "--max-slowdown", "0", "--duration", "0.05s"], 2.0),
        "perf-test": (["perf-test", "-I", "-t", "2", model], 2.0),
    }


def killed_folder(arguments, within_s):
    """Give the folder of a command that was killed, or None if it had ended and left none."""
    home = Path(tempfile.mkdtemp(dir=harness.WORK))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*harness.ORCHESTRA, *map(str, arguments)], cwd=home, **quiet) as core:
        while core.poll() is None and not any(p.stat().st_size for p in home.glob("*/*/events.jsonl")):
            time.sleep(0.002)
        time.sleep(random.uniform(0, within_s))
        core.kill()
    return next((path.parent for path in home.glob("*/*/events.jsonl")), None)


def is_whole(folder):
    events = [json.loads(line) for line in (folder / "events.jsonl").read_bytes().split(b"\n")[:-1]]
    ticks = [part for event in events if event.get("tick") for part in event["tick"]["sessions"].values()]
    requests = sum(sum(histogram["counts"]) for part in ticks for histogram in part["latencies"].values())
    finished = {event["case"] for event in events if event["event"] == "case_finished"}
    rounds = sum(event["event"] == "round" for event in events)
    shown = subprocess.run([*harness.ORCHESTRA, "report", folder], capture_output=True, check=False)
    results = [orchestra.read_result(folder)]
    for name in ("result.json", "checkpoint.json"):
        (folder / name).unlink(missing_ok=True)
    results.append(orchestra.read_result(folder))
    return shown.returncode == 0 and all(
        finished <= {case.id for case in result.cases if case.verdict != "interrupted"}
        and requests == sum(session.requests for case in result.cases for session in case.sessions.values())
        and rounds == (result.comparison.rounds if result.comparison else 0)
        for result in results
    )


if __name__ == "__main__":
    os.environ |= rig.openvino_environment() | {"ORCHESTRA_CACHE_DIR": str(harness.WORK / "cache")}
    for title, (arguments, within_s) in commands().items():
        if sys.argv[1:] and arguments[0] not in sys.argv[1:]:
            continue
        folders = [folder for _ in range(MOMENTS) if (folder := killed_folder(arguments, within_s))]
        print(f"{title}: {sum(map(is_whole, folders))} of {len(folders)} folders are whole", flush=True)
