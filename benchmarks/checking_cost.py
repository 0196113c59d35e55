"""What checking costs: for a slow model that magnifies its rounding, and for a quantised one.

PYTHONPATH=tests python benchmarks/checking_cost.py kokoro [--tokens N] [--samples N]
PYTHONPATH=tests python benchmarks/checking_cost.py resnet50 --earlier FOLDER_OF_A_RELEASE
"""

import argparse
import json
import os
import sys

from harness import ORCHESTRA, cost, describe_costs, interleave
from rig.zoo import zoo_model

_KOKORO = "hf:onnx-community/Kokoro-82M-v1.0-ONNX/onnx/model.onnx"
_MOST_REQUESTS = 25


def kokoro(tokens, samples):
    flags = ["--dim", f"sequence_length={tokens}", "--duration", "1s", "--json"]
    if samples:
        flags += ["--set", f"verify.samples={samples}"]
    spent = cost([*ORCHESTRA, "run", _KOKORO, *flags], statuses=(0, 1, 4))
    result = json.loads(spent.output)
    session = result["cases"][0]["sessions"]["model"]
    requests = spent.wall_s / session["latency_s"]["p50"]
    print(f"{result['verdict']} in {spent.wall_s:.0f} s, the time of {requests:.0f} requests")
    print(session["verify"].get("layer_check"))
    return result["verdict"] == "pass" and requests <= _MOST_REQUESTS


def resnet50(earlier, rounds):
    command = [*ORCHESTRA, "verify", zoo_model("resnet50-qdq"), "--dim", "height=64", "--dim", "width=64"]
    release = ["env", f"PYTHONPATH={earlier}{os.pathsep}{earlier}/plugins", *command]
    found = interleave({"now": lambda: cost(command), "then": lambda: cost(release, (0, 4))}, rounds)
    print(f"verify, against the earlier release: {describe_costs(found['now'], found['then'])}")
    return sum(each.cpu_s for each in found["now"]) <= sum(each.cpu_s for each in found["then"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", choices=["kokoro", "resnet50"])
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--samples", type=int)
    parser.add_argument("--earlier", type=os.path.abspath)
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    if given.model == "kokoro":
        return int(not kokoro(given.tokens, given.samples))
    if not given.earlier:
        parser.error("resnet50 needs --earlier")
    return int(not resnet50(given.earlier, given.rounds))


if __name__ == "__main__":
    sys.exit(main())
