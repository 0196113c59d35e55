"""The preparer's peak memory while it checks a large output, in units of that output. The target is 3."""

import argparse
import contextlib
import subprocess
import tempfile
import time
from pathlib import Path

import onnx
import psutil
import tomli_w

from harness import ORCHESTRA

ROW = 1000
GRAPH = """<ir_version: 9, opset_import: ["": 17]> g (float[N,1] x, float[1,1000] k) => (float[N,1000] y)
    <float gain = {%r}> { a = Mul(x, gain) y = Mul(a, k) }"""
GAINS = {
    "an answer that agrees": None,
    "one that needs the twin": 1.0005,
    "a wrong one, with its evidence": 2.0,
}


def preparer_peak_bytes(folder, rows, gain):
    for name, factor in (("original", 1.0), ("changed", gain or 1.0)):
        onnx.save(onnx.parser.parse_model(GRAPH % factor), folder / f"{name}.onnx")
    sessions = {"original": {"model": "original.onnx"}}
    if gain:
        sessions["changed"] = {
            "model": "changed.onnx",
            "verify": {"against": "original", "precision": "fp16"},
        }
    config = {"defaults": {"dims": {"N": rows}}, "sessions": sessions}
    (folder / "config.toml").write_text(tomli_w.dumps(config), encoding="utf-8")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process, peak_bytes = psutil.Popen([*ORCHESTRA, "verify", "config.toml"], cwd=folder, **quiet), 0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            for child in process.children():
                if "_preparer" in " ".join(child.cmdline()):
                    peak_bytes = max(peak_bytes, child.memory_info().rss)
        time.sleep(0.005)
    return peak_bytes, process.returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("megabytes", nargs="?", type=int, default=100)
    size_bytes = parser.parse_args().megabytes * 10**6
    for title, gain in GAINS.items():
        with tempfile.TemporaryDirectory() as folder:
            least_bytes, _ = preparer_peak_bytes(Path(folder), 2, gain)
            peak_bytes, status = preparer_peak_bytes(Path(folder), size_bytes // 4 // ROW, gain)
        print(f"{title}: {(peak_bytes - least_bytes) / size_bytes:.1f} times its size (exit status {status})")


if __name__ == "__main__":
    main()
