"""The wall time of `orchestra verify DIR` over that of a plain one-process loop. The target is 2."""

import argparse
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

from harness import HERE, ORCHESTRA, interleave, ratio, run_json


def timed(command):
    started = time.perf_counter()
    document = run_json(command)
    return time.perf_counter() - started, document


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="?", type=Path, default=Path("/usr/share/libonnx-testdata/data"))
    parser.add_argument("--provider", choices=["cpu", "openvino"], default="cpu")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    cases, provider = arguments.cases.absolute(), arguments.provider
    if not cases.is_dir():
        parser.error(f"{cases} is not a folder; on Debian, install libonnx-testdata")

    def orchestra():
        wall_s, result = timed(
            [*ORCHESTRA, "verify", cases, "--provider", provider, "--device", "CPU", "--json"]
        )
        if not result["cases"]:
            sys.exit(f"no case ran: {result['findings']}")
        return wall_s, Counter(case["outcome"] for case in result["cases"])

    def plain():
        return timed([sys.executable, HERE / "plain_cases.py", cases, provider])

    found = interleave({"orchestra": orchestra, "plain loop": plain}, arguments.rounds)
    walls_s = {name: [wall_s for wall_s, _ in rounds] for name, rounds in found.items()}
    for name, rounds in found.items():
        print(f"{name}: {statistics.median(walls_s[name]):.1f} s, {dict(rounds[-1][1])}")
    print(f"ratio: {ratio(*walls_s.values())}")


if __name__ == "__main__":
    main()
