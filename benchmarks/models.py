"""Whether real models run, with no config, on requests that their applications would send.

PYTHONPATH=tests python benchmarks/models.py [--held-out | --tuning] [NAME...]

The first run downloads and exports about 4 GB.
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
LEAST_PASSING = 0.9


def sent(source, session):
    """The first request of a run, made again from the shapes that it recorded."""
    model = read_model(fetch(source))
    shapes = {name: {"shape": t["shape"]} for name, t in session["tensors"].items() if t["role"] == "input"}
    return make_feed(model, plan_inputs(model, SessionConfig(model=source, inputs=shapes)), 0, 0)


def judge(real):
    """Give the exit status, the outcome, and what was sent or said. Every model here is sound."""
    source = str(real.locate())
    command = [*harness.ORCHESTRA, "run", source, "--requests", "2", "--json"]
    done = subprocess.run(command, cwd=harness.WORK, capture_output=True, encoding="utf-8")
    case = json.loads(done.stdout)["cases"][0]
    outcome, detail = outcome_of(real, source, case)
    if done.returncode and case["verdict"] == "inconclusive":
        detail += "; " + "; ".join(f["message"] for f in case["findings"] if f["severity"] == "warning")
    return done.returncode, outcome, detail


def outcome_of(real, source, case):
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
    parser.add_argument("--without", nargs="+", default=[], metavar="NAME", help="models to leave out")
    asked = parser.parse_args()
    chosen = [real for real in MODELS if asked.held_out in (None, real.held_out)]
    chosen = [real for real in chosen if any(name in real.name for name in asked.names or [""])]
    chosen = [real for real in chosen if not any(name in real.name for name in asked.without)]
    print("| Model | Exporter | A valid request | Shapes sent | Outcome | Exit |\n|---|---|---|---|---|---|")
    counts, statuses = Counter(), Counter()
    for real in chosen:
        status, outcome, detail = judge(real)
        statuses[status] += 1
        counts[outcome] += 1
        name = f"{real.name} †" if real.held_out else real.name
        print(f"| {name} | {real.exporter} | {real.request} | {detail} | {outcome} | {status} |", flush=True)
    print("\n" + ", ".join(f"{outcome}: {count}" for outcome, count in counts.items()))
    print(", ".join(f"exit {status}: {count}" for status, count in sorted(statuses.items())))
    undecided = statuses[0] < LEAST_PASSING * len(chosen)
    too_few = len(chosen) == len(MODELS) and counts["valid"] < LEAST_VALID
    sys.exit(too_few or undecided or counts["valid"] + counts["refused"] < len(chosen))


if __name__ == "__main__":
    main()
