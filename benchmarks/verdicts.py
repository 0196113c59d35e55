"""The gauntlet: how often the verdict fails a right answer, and passes a wrong one.

    PYTHONPATH=tests python benchmarks/verdicts.py [--half tuning|report] [--model NAME ...] [--kept-only]

Providers' answers are computed once and kept in `.cache/rig`, so judging them again is cheap.
"""

import argparse
import os
import sys
from collections import Counter, defaultdict

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from gauntlet import answers
from gauntlet.entrants import ENTRANTS, PROVIDERS, SEEDS
from gauntlet.trials import LARGE_NOISES, RIGHT, trials
from generation_verdicts import faults as cache_faults


def grouped(found, key):
    groups = defaultdict(list)
    for trial in found:
        groups[key(trial)].append(trial)
    return groups


def table(header, rows):
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, *rows)]
    print("", lines[0], "|" + "---|" * len(header), *lines[1:], "", sep="\n")


def span(values, form=".2g"):
    low, high = (format(float(format(value, form)), "g") for value in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"


def passed(group):
    return sum(trial.ours.verdict == "pass" for trial in group)


def theirs_passed(group):
    return sum(trial.polygraphy == "pass" for trial in group)


def report_right(found, entrants, providers):
    groups = grouped(found, lambda trial: (trial.model, trial.provider))

    def cell(entrant, provider):
        if not (group := groups[entrant.name, provider.name]):
            return "cannot run" if answers.why_not(entrant, provider) else "not run"
        others = Counter(trial.ours.verdict for trial in group if trial.ours.verdict != "pass")
        said = "".join(f", **{count} {verdict}**" for verdict, count in others.items())
        return f"{passed(group)}/{len(group)}{said} ({max(trial.ours.noises for trial in group):.1f})"

    print("Right answers that pass, and the largest error in noises:")
    rows = [[entrant.name, *(cell(entrant, provider) for provider in providers)] for entrant in entrants]
    columns = [[trial for trial in found if trial.provider == provider.name] for provider in providers]
    rows.append(["Polygraphy, all models", *(f"{theirs_passed(group)}/{len(group)}" for group in columns)])
    table(["Model", *(provider.name for provider in providers)], rows)
    for trial in found:
        if trial.ours.verdict != "pass":
            print(f"{trial.model}, {trial.provider}, seed {trial.seed}: {trial.ours.reason}")
    for entrant in entrants:
        for provider in providers:
            if reason := answers.why_not(entrant, provider):
                print(f"{entrant.name} cannot run on {provider.name}: {reason}")


def report_faults(found):
    rows = []
    for kind, group in [*grouped(found, lambda trial: trial.kind).items(), ("all", found)]:
        large, undecided = (
            [trial for trial in group if trial.large],
            sum(t.missed for t in group) - passed(group),
        )
        rows.append([kind, len(group), passed(group), undecided, len(large), sum(t.missed for t in large)])
    large = f"Over {LARGE_NOISES} noises"
    table(["Fault", "Planted", "Passed", "Inconclusive", large, "Of those, not failed"], rows)
    print(f"Polygraphy passes {theirs_passed(found)} of them.")
    missed, rows = grouped([t for t in found if t.missed], lambda t: (t.model, t.kind, t.ours.verdict)), []
    for (model, kind, verdict), group in missed.items():
        times = ", ".join(
            f"{name} {len(each)}" for name, each in grouped(group, lambda t: t.provider).items()
        )
        sizes = span([t.ours.noises for t in group]), span([t.ours.signals for t in group])
        rows.append([model, kind if verdict == "pass" else f"{kind} ({verdict})", times, *sizes])
    table(["Model", "Fault that was missed", "Times", "Size in noises", "In signals"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--half", choices=["tuning", "report"], default="report")
    parser.add_argument("--model", nargs="+", choices=[entrant.name for entrant in ENTRANTS])
    parser.add_argument("--provider", nargs="+", choices=[provider.name for provider in PROVIDERS])
    parser.add_argument("--seeds", type=int, choices=range(1, SEEDS + 1), default=SEEDS)
    parser.add_argument("--kept-only", action="store_true", help="judge only the answers already computed")
    parser.add_argument("--no-polygraphy", action="store_true")
    given = parser.parse_args()
    entrants = [e for e in ENTRANTS if (e.name in given.model if given.model else e.half == given.half)]
    providers = [p for p in PROVIDERS if not given.provider or p.name in given.provider]
    seeds, found = range(given.seeds), []
    for entrant in entrants:
        print(entrant.name, file=sys.stderr)
        for provider in [PROVIDERS[0], *([] if given.kept_only else providers)]:
            answers.compute(entrant, provider, seeds=seeds)
        found += trials(entrant, providers, seeds, polygraphy=not given.no_polygraphy)
    right = [trial for trial in found if trial.kind == RIGHT]
    report_right(right, entrants, providers)
    report_faults([trial for trial in found if trial.kind != RIGHT])
    wolves, escaped = sum(t.cried_wolf for t in found), sum(t.missed and t.large for t in found)
    print(f"{passed(right)} of {len(right)} right answers pass, {wolves} fail; {escaped} large faults missed")
    steps_named = given.model or given.kept_only or cache_faults("cpu")
    return int(bool(not steps_named or wolves or escaped or passed(right) < 0.9 * len(right)))


if __name__ == "__main__":
    sys.exit(main())
