"""Whether real models run, with no config, on requests that their applications would send.

PYTHONPATH=tests python benchmarks/models.py [--held-out | --tuning] [NAME...]

It prints the table in docs/inputs.md. The first run downloads and exports about 4 GB.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter

import harness
from orchestra._config.schema import SessionConfig
from orchestra._graph.model import read_model
from orchestra._inputs.plan import plan_inputs
from orchestra._inputs.values import make_feed
from orchestra._models.sources import fetch
from real_models import MODELS

LEAST_VALID = 28


def sent(source, session):
    """The first request of a run, made again from the shapes that it recorded."""
    model = read_model(fetch(source))
    shapes = {name: {"shape": t["shape"]} for name, t in session["tensors"].items() if t["role"] == "input"}
    return make_feed(model, plan_inputs(model, SessionConfig(model=source, inputs=shapes)), 0, 0)


def judge(real):
    """Give the outcome, and what was sent or said. Every model here is sound, so none may fail."""
    source = str(real.locate())
    command = [*harness.ORCHESTRA, "run", source, "--requests", "2", "--json"]
    done = subprocess.run(command, cwd=harness.WORK, capture_output=True, encoding="utf-8")
    case = json.loads(done.stdout)["cases"][0]
    errors = [finding for finding in case["findings"] if finding["severity"] == "error"]
    if case["verdict"] == "refused":
        key = errors[0]["key"].removeprefix("sessions.model.")
        return "refused" if key.startswith(("dims.", "inputs.")) else "wrong verdict", f"set `{key}`"
    if case["verdict"] in ("fail", "crashed"):
        return "wrong verdict", errors[0]["message"] if errors else case["verdict"]
    feed = sent(source, case["sessions"]["model"])
    shapes = dict.fromkeys(str(list(value.shape)).replace(" ", "") for value in feed.values())
    return "valid" if real.is_valid(feed) else "not what is sent", " ".join(shapes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the names of the models to run")
    parser.add_argument("--held-out", action="store_const", const=True, dest="held_out")
    parser.add_argument("--tuning", action="store_const", const=False, dest="held_out")
    asked = parser.parse_args()
    chosen = [real for real in MODELS if asked.held_out in (None, real.held_out)]
    chosen = [real for real in chosen if any(name in real.name for name in asked.names or [""])]
    print("| Model | Exporter | A valid request | Shapes sent | Outcome |\n|---|---|---|---|---|")
    counts = Counter()
    for real in chosen:
        outcome, detail = judge(real)
        counts[outcome] += 1
        name = f"{real.name} †" if real.held_out else real.name
        print(f"| {name} | {real.exporter} | {real.request} | {detail} | {outcome} |", flush=True)
    print("\n" + ", ".join(f"{outcome}: {count}" for outcome, count in counts.items()))
    too_few = len(chosen) == len(MODELS) and counts["valid"] < LEAST_VALID
    sys.exit(too_few or counts["valid"] + counts["refused"] < len(chosen))


if __name__ == "__main__":
    main()
