"""What lets several machines, or several cases, do the work of one pass over the samples."""

import os

import numpy as np
import pytest

from orchestra._accuracy import kept
from orchestra._graph.model import read_model
from orchestra._result.accuracy import ChangedSample, Share
from orchestra._result.changed import join_changed, worst_first, write_changed
from orchestra._stats import paired
from support import SQUARE


@pytest.mark.parametrize(("samples", "unit", "count"), [(1, 1, 3), (41, 4, 2), (300, 256, 3), (1000, 1, 7)])
def test_shares_hold_every_sample_once_in_whole_units(samples, unit, count):
    parts = [range(samples)[Share(place, count).of(samples, unit)] for place in range(count)]
    assert [index for part in parts for index in part] == list(range(samples))
    assert parts[0] and all(part[0] % unit == 0 for part in parts if part)


def test_a_row_that_one_share_lacks_is_left_out_of_the_whole():
    one, other = {}, {}
    paired.add_sample(one, {"original": 1, "on_cpu": 1, "value": 1})
    paired.add_sample(other, {"original": 1, "value": 0})
    whole = paired.summarise("top1", paired.joined([one, other]))
    assert (whole.original, whole.on_cpu, whole.value) == (1, None, 0.5)


def test_joined_lists_are_the_list_of_all(tmp_path):
    names = ['=a,"b"\n.png', "12", "größe.png", "z"]
    changed = [ChangedSample(name=name, index=i, harm=i % 3) for i, name in enumerate(names)]
    files = [tmp_path / name for name in ("one", "two", "all")]
    for file, part in zip(files, (changed[:2], changed[2:], worst_first(changed)), strict=True):
        write_changed(file, part, append=False)
    join_changed(files[:2], files[0])
    assert files[0].read_bytes() == files[2].read_bytes() and not files[1].exists()


def test_an_answer_is_reused_only_for_the_same_model_and_request(project, monkeypatch):
    monkeypatch.setattr(kept, "_MOST_BYTES", 13_000)  # Room for three.
    path, answers, asked = (
        project.folder / project.model(SQUARE),
        kept.KeptAnswers(project.folder / "kept"),
        [],
    )

    def ask(value):
        def double(feed):
            asked.append(value)
            return {"y": feed["x"] * 2}

        return answers.remembering(double, [read_model(path)], None)({"x": np.array([value])})["y"].item()

    assert ([ask(1), ask(2), ask(1)], asked) == ([2, 4, 2], [1, 2])
    os.utime(path, (0, 0))
    assert ([ask(1), ask(3), ask(3), ask(1)], asked) == ([2, 6, 6, 2], [1, 2, 1, 3, 3])
