import math
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra._base.findings import RefusedError
from orchestra._perf_test import flags, grammars
from orchestra._perf_test.samples import statistics
from orchestra._protocol import spool
from support import ROOT


def words(without, min_size=1):
    letters = st.characters(exclude_categories=["Z", "C"], exclude_characters=without)
    return st.text(letters, min_size=min_size, max_size=8)


GAPS = st.sampled_from([" ", "  ", "\t", "\n"])
SIZES = st.integers(1, 2**31 - 1)


@given(st.dictionaries(words("|"), words("", min_size=0)), GAPS)
def test_entries_are_split_at_their_first_bar(entries, gap):
    assert grammars.entries(gap.join(f"{key}|{value}" for key, value in entries.items()) + gap) == entries


@given(st.lists(st.tuples(words(":"), SIZES), min_size=1))
def test_sizes_accumulate_and_the_last_for_a_name_wins(pairs):
    arguments = [word for name, size in pairs for word in ("-f", f"{name}:{size}")]
    assert flags.parse([*arguments, "m.onnx"])["f"] == dict(pairs)


@given(st.data(), st.integers(1, 4), GAPS, st.sampled_from([",", ", "]))
def test_shape_groups_are_read_back(data, count, gap, comma):
    groups = st.lists(st.lists(SIZES, min_size=1, max_size=4), min_size=count, max_size=count)
    shapes = data.draw(st.dictionaries(words(":"), groups, min_size=1))
    text = gap.join(
        name + ":" + "".join(f"[{comma.join(map(str, shape))}]" for shape in listed)
        for name, listed in shapes.items()
    )
    assert grammars.shapes(text) == shapes


@given(st.lists(st.sampled_from([*map(flags.spelt, flags.FLAGS), "--", "-", "1"]) | st.text("ab:|[],;= -19")))
def test_any_command_line_is_read_or_refused_with_a_reason(arguments):
    try:
        command = flags.parse([*arguments, "m.onnx"])
    except RefusedError as error:
        assert all(finding.message for finding in error.findings)
    else:
        assert command.model == "m.onnx" or command["h"] or command["list_ep_devices"]


@pytest.mark.parametrize("line", ["-r 7 m.onnx", "m.onnx --r 7", "-r=7 m.onnx", "--r=7 -- m.onnx"])
def test_an_option_takes_one_dash_or_two_anywhere(line):
    command = flags.parse(line.split())
    assert (command["r"], command["m"], command.model) == (7, "times", "m.onnx")


@pytest.mark.parametrize(
    "joined", ["-r10", "-x1", "-S-1", "-mtimes", "-ecuda", "-fN:3", "-Ca|b=c", "-uo.onnx"]
)
def test_a_value_joined_to_its_letter_reads_as_one_apart(joined):
    assert flags.parse(["-I", joined, "m.onnx"]) == flags.parse(["-I", joined[:2], joined[2:], "m.onnx"])


def test_the_usage_names_the_version_that_it_follows():
    assert "ONNX Runtime 1.30" in flags.usage()
    assert f"ONNX Runtime {flags.FOLLOWS}" in (ROOT / "docs" / "perf-test.md").read_text(encoding="utf-8")


def test_a_size_after_an_equals_sign_takes_effect():
    assert flags.parse(["-f=N:3", "m.onnx"])["f"] == {"N": 3}


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("-Is", "cannot be bundled"),
        ("-r1x", "not a whole number"),
        ("--r10", "no option --r10"),
        ("-profile", "no option -profile"),
        ("-data_shapes=x:[1]", "Did you mean --data_shape?"),
        ("-emit_confg", "Did you mean --emit-config?"),
        ("--json", "no option --json"),
        ("--data_shapes x:[1]", "Did you mean --data_shape?"),
        ("-t 0.5", "not a whole number"),
        ("-r 0", "at least 1"),
        ("-m x", "duration, times"),
        ("-o 4", "not a level"),
        ("-f N:0", "at least 1"),
        ("-f N:3x", "not a whole number"),
        ("-C key", "not key|value"),
        ("--data_shape x:[0]", "at least 1"),
        ("--data_shape x:[1", "cannot read"),
        ("-X", "-X: is not supported"),
        ("-l", "-l: is not supported"),
        ("--enable_cuda_mempool 1;2", "--enable_cuda_mempool: is not supported"),
        ("-n --hold_ms_after_session_creation 5", "child process"),
        ("other.onnx", "would be the result file"),
        ("a.onnx out.csv", "one word too many"),
    ],
)
def test_a_bad_command_line_is_refused(line, said):
    with pytest.raises(RefusedError) as error:
        flags.parse([*line.split(), "m.onnx"])
    assert said in str(error.value)


@pytest.mark.parametrize(
    ("line", "idle"),
    [
        ("-r 5 -t 1", "-r"),
        ("-m times -t 1", "-m"),
        ("-x 1 -x 2", "-x"),
        ("-y 2", "-y"),
        ("-S 1", "-S"),
        ("-D --spin_duration_us 5", "--spin_duration_us"),
        ("-A --shrink_arena_between_runs cpu:0", "--shrink_arena_between_runs"),
        ("--compile_only", "--compile_only"),
        ("--opt_data w.bin", "--opt_data"),
    ],
)
def test_an_option_that_does_nothing_gets_a_warning(line, idle):
    assert [finding.key for finding in flags.parse([*line.split(), "m.onnx"]).warnings] == [idle]


def test_all_52_options_are_known_and_documented():
    page = (ROOT / "docs/perf-test.md").read_text(encoding="utf-8")
    assert len(flags.FLAGS.keys() - {"emit-config"}) == 52
    assert [name for name in flags.FLAGS if f"`{flags.spelt(name)}`" not in page] == []


@given(st.lists(st.lists(st.floats(0, 1024, width=32).map(abs) | st.just(0.5), max_size=400), min_size=1))
def test_a_percentile_is_the_sorted_sample_at_the_floor(batches):
    found = statistics(lambda: (np.array(batch, np.float32) for batch in batches))
    ordered = sorted(value for batch in batches for value in batch)
    if not ordered:
        assert found is None
        return
    shares = {"P50": "0.5", "P90": "0.9", "P95": "0.95", "P99": "0.99", "P999": "0.999"}
    wanted = {name: ordered[math.floor(Fraction(share) * len(ordered))] for name, share in shares.items()}
    assert found.latency_s == {"Min": ordered[0], "Max": ordered[-1], **wanted}
    assert (found.count, found.total_s) == (len(ordered), pytest.approx(sum(ordered)))


def test_the_spool_keeps_shapes_apart_and_survives_a_torn_end(tmp_path):
    path = tmp_path / "samples"
    for label, values in [("N=1", [1.0, 2.0]), ("N=é", [4.0]), ("N=1", [3.0]), ("N=1", [9.0])]:
        spool.append(path, label, values)
    path.write_bytes(path.read_bytes()[:-1])
    assert [batch.tolist() for batch in spool.read(path, "N=1")] == [[1.0, 2.0], [3.0]]
    assert statistics(partial(spool.read, path)).total_s == 10.0
