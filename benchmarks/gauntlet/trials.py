"""Putting every right and wrong answer of a model before the verdict."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from gauntlet import answers, faults
from gauntlet.judging import Judge, Judged

RIGHT = "right"
LARGE_NOISES = 10
_CLAIMS = {"fp16": ["fp32"], "bf16": ["fp32", "fp16"]}


class Trial(NamedTuple):
    model: str
    provider: str
    seed: int
    kind: str
    ours: Judged
    polygraphy: str | None

    @property
    def cried_wolf(self):
        return self.kind == RIGHT and self.ours.verdict == "fail"

    @property
    def missed(self):
        return self.kind != RIGHT and self.ours.verdict != "fail"

    @property
    def large(self):
        return self.ours.noises > LARGE_NOISES


def trials(entrant, providers, seeds, *, polygraphy=True):
    """Judge the answers that have been computed."""
    faults.compute(entrant, seeds)
    with tempfile.TemporaryDirectory() as scratch:
        judge = Judge(entrant, seeds, Path(scratch))

        def trial(provider, seed, kind, given, claimed=None):
            declared = [claimed] if claimed else [provider.precision, provider.function_bits]
            ours = judge.ours(seed, given, *declared)
            theirs = judge.polygraphy(seed, given) if polygraphy else None
            return Trial(entrant.name, provider.name, seed, kind, ours, theirs)

        for seed in seeds:
            for provider in providers:
                if not (right := answers.stored(entrant, provider.name, seed, provider.samples)):
                    continue
                yield (unspoilt := trial(provider, seed, RIGHT, right))
                if unspoilt.cried_wolf:  # Any fault would seem to be caught.
                    continue
                for kind, wrong in faults.planted(entrant, seed, right):
                    yield trial(provider, seed, kind, wrong)
                for claimed in _CLAIMS.get(provider.precision, ()):
                    yield trial(provider, seed, "lower precision than declared", right, claimed)
