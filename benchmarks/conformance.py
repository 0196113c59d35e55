"""The wall time of `orchestra verify DIR` over that of a plain one-process loop. The target is 2.

With --generated N, the time that N generated tests take. The target is a minute for 1,000 on OpenVINO.
"""

import argparse
import json
import sys
from collections import Counter
from functools import partial
from pathlib import Path

from harness import HERE, ORCHESTRA, cost, describe_costs, interleave

JUDGED = (0, 1, 3, 4)  # Any provider fails some of ONNX's cases.


def time_generated(count, provider):
    verify = ["verify", "builtin:operators", "--tests", str(count), "--provider", provider, "--device", "CPU"]
    took = cost([*ORCHESTRA, *verify, "--json"], JUDGED)
    outcomes = Counter(case["outcome"] for case in json.loads(took.output)["cases"])
    print(f"{took.wall_s:.1f} s, and {took.cpu_s:.1f} s of CPU: {dict(outcomes)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="?", type=Path, default=Path("/usr/share/libonnx-testdata/data"))
    parser.add_argument("--provider", choices=["cpu", "openvino"], default="cpu")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--beside", metavar="PYTHON", help="also time the Orchestra of this interpreter")
    parser.add_argument(
        "--generated", type=int, metavar="N", help="time N tests of builtin:operators instead"
    )
    arguments = parser.parse_args()
    if arguments.generated:
        time_generated(arguments.generated, arguments.provider)
        return
    cases, provider = arguments.cases.absolute(), arguments.provider
    if not cases.is_dir():
        parser.error(f"{cases} is not a folder; on Debian, install libonnx-testdata")

    verify = ["verify", cases, "--provider", provider, "--device", "CPU", "--json"]
    contenders = {
        "orchestra": partial(cost, [*ORCHESTRA, *verify], JUDGED),
        "plain": partial(cost, [sys.executable, HERE / "plain_cases.py", cases, provider]),
    }
    if arguments.beside:
        contenders[arguments.beside] = partial(cost, [arguments.beside, "-m", "orchestra", *verify], JUDGED)
    found = interleave(contenders, arguments.rounds)
    plain = found.pop("plain")
    print(f"the plain loop's outcomes: {json.loads(plain[-1].output)}")
    for name, costs in found.items():
        outcomes = Counter(case["outcome"] for case in json.loads(costs[-1].output)["cases"])
        print(f"{name}, over the plain loop: {describe_costs(costs, plain)}\n  {dict(outcomes)}")


if __name__ == "__main__":
    main()
