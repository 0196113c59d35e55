"""`peak_memory` beside the high-water mark of a bare script that does the same work. It needs Linux.

python benchmarks/peak_memory.py
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

BARE = """
import json, sys, threading
import numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession("model.onnx", options)
shapes, lanes = json.loads(sys.argv[1])
def send():
    for shape in shapes * 2:
        x = numpy.ones(shape, "f")
        for _ in range(3):
            session.run(None, {"x": x})
        del x
if lanes > 1:  # Or the arena's size depends on how the lanes' first requests happen to overlap.
    send()
threads = [threading.Thread(target=send) for _ in range(lanes - 1)]
for thread in threads:
    thread.start()
send()
for thread in threads:
    thread.join()
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""

PICTURE = "(float[1,3,H,W] x) => (float[1,3,H,W] y) { y = Relu(x) }"
FREE_SIZE = "(float[1,3,H,W] x) => (float[1,3,h,w] y) { y = Concat<axis=2>(x, x) }"
DENSE = "(float[H,W] x) => (float[H,W] y) { a = MatMul(x, u) b = Relu(a) y = MatMul(b, v) }"
CONV = "(float[1,3,H,W] x) => (float[1,3,H,W] y) { a = Conv(x, u) b = Relu(a) y = Conv(b, v) }"
FILTERS = {"u": (64, 3, 1, 1), "v": (3, 64, 1, 1)}
MODELS = {  # The graph, its weights, its inputs' shapes, and the lanes.
    "tiny": (PICTURE, {}, [(1, 3, 8, 8)], 1),
    "1080p in and out": (PICTURE, {}, [(1, 3, 1080, 1920)], 1),
    "1080p, an output of free size": (FREE_SIZE, {}, [(1, 3, 1080, 1920)], 1),
    "1080p, two lanes": (PICTURE, {}, [(1, 3, 1080, 1920)], 2),
    "twelve widths": (PICTURE, {}, [(1, 3, 512, width) for width in range(256, 1024, 64)], 1),
    "256 MB of weights": (DENSE, {"u": (4096, 8192), "v": (8192, 4096)}, [(1, 4096)], 1),
    "large activations": (CONV, FILTERS, [(1, 3, 512, 512)], 1),
    "large activations, two lanes": (CONV, FILTERS, [(1, 3, 512, 512)], 2),
}


def measure(folder, graph, weights, shapes, lanes):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 17]> g {graph}')
    generator = np.random.default_rng(0)
    for name, shape in weights.items():
        values = generator.random(shape, np.float32) - 0.5
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, folder / "model.onnx")
    bare = subprocess.check_output([sys.executable, "-c", BARE, json.dumps([shapes, lanes])], cwd=folder)
    flags = ["--dim", f"H={shapes[0][-2]}", "--dim", "W=" + ",".join(str(shape[-1]) for shape in shapes)]
    flags += ["--set", "threads=1", "--set", f"concurrency={lanes}", "--requests", "24", "--json"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "orchestra", "run", "model.onnx", *flags],
        cwd=folder,
        stderr=subprocess.DEVNULL,
    )
    return int(bare) / 2**10, json.loads(printed)["cases"][0]["memory"]["peak_rss_bytes"] / 2**20


if __name__ == "__main__":
    os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1"}
    for title, arguments in MODELS.items():
        with tempfile.TemporaryDirectory() as scratch:
            bare_mb, ours_mb = measure(Path(scratch), *arguments)
        print(f"{title:32} bare {bare_mb:4.0f} MB   ours {ours_mb:4.0f} MB   ratio {ours_mb / bare_mb:.2f}")
