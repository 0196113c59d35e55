"""What accuracy costs: `PYTHONPATH=tests python benchmarks/accuracy.py [time [PICTURES ROUNDS] | memory]`.

`time` holds `verify --against --data` on ResNet-18 and its conversion against a script that decodes the
same photographs and makes the same three rows. `memory` gives the peak of all our processes.
"""

import contextlib
import json
import shutil
import subprocess
import sys
import time

import psutil

from harness import ORCHESTRA, WORK, cost, describe_costs, interleave
from rig import labelled
from rig.zoo import zoo_model

PLAIN = """
import sys
from pathlib import Path
import numpy as np, onnxruntime as ort
from PIL import Image

def session(path, optimised):
    options = ort.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not optimised:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(path, options)

original, conversion, folder = sys.argv[1:]
sessions = [session(original, False), session(conversion, False), session(conversion, True)]
mean, deviation, same = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225]), 0
for file in Path(folder).glob("*.jpg"):
    pixels = np.asarray(Image.open(file).convert("RGB").resize((224, 224), Image.BILINEAR), np.float32)
    x = np.ascontiguousarray(((pixels / 255 - mean) / deviation).transpose(2, 0, 1)[None])
    best = [each.run(None, {each.get_inputs()[0].name: x})[0].argmax() for each in sessions]
    same += best[0] == best[2]
print(same)
"""
PROCESSOR = {
    "size": 224,
    "resample": 2,
    "image_mean": [0.485, 0.456, 0.406],
    "image_std": [0.229, 0.224, 0.225],
}


def against_a_script(pictures=1000, rounds=3):
    folder = labelled.photographs(pictures)
    original = shutil.copy(zoo_model("resnet18"), WORK / "fp32.onnx")
    conversion = shutil.copy(zoo_model("resnet18-qdq"), WORK / "int8.onnx")
    (WORK / "preprocessor_config.json").write_text(json.dumps(PROCESSOR))
    ours = [*ORCHESTRA, "verify", conversion, "--against", original, "--data", folder, "--json"]
    theirs = [sys.executable, "-c", PLAIN, original, conversion, folder]
    found = interleave({"ours": lambda: cost(ours, (0, 1, 4)), "theirs": lambda: cost(theirs)}, rounds)
    accuracy = json.loads(found["ours"][0].output)["cases"][0]["sessions"]["model"]["accuracy"]
    print(f"{pictures:,} pictures (target 1.2): {describe_costs(found['ours'], found['theirs'])}")
    print(f"same class: {accuracy['samples'] - accuracy['changed']} against {int(found['theirs'][0].output)}")


def memory():
    model = labelled.clothes_model()
    for count in (1000, 10_000):
        command = [*ORCHESTRA, "verify", model, "--against", model, "--data", labelled.clothes(count)]
        core = psutil.Popen(command, cwd=WORK, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        peak_bytes = 0
        while core.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [core, *core.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in family))
            time.sleep(0.25)
        print(f"{count:,} pictures: {peak_bytes / 2**20:.0f} MB at the peak, exit {core.returncode}")


if __name__ == "__main__":
    part, *sizes = sys.argv[1:] or [""]
    if part != "memory":
        against_a_script(*map(int, sizes))
    if part != "time":
        memory()
