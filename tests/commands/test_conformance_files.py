import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra._base.findings import RefusedError
from orchestra._commands.conformance.files import Known, find_cases, parse_known, read_known
from orchestra._commands.conformance.nights import settle
from orchestra._result.run import CaseResult

IDS = st.from_regex(r"[a-z][a-z_#\[\]]{0,8}(/[a-z\[\]]{1,8}){0,2}", fullmatch=True)


@given(st.lists(IDS, unique=True), st.sampled_from(["", "  # why", "\r", "/"]))
def test_a_listed_id_covers_its_case(ids, ending):
    patterns = parse_known("# heading\n\n" + "".join(f"{each}{ending}\n" for each in ids))
    assert patterns == tuple(ids)
    assert all(map(Known("known.txt", patterns).covers, ids))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_saved_on_windows_is_read(tmp_path, encoding):
    (tmp_path / "known.txt").write_bytes("node\\test_*\r\n".encode(encoding))
    known = read_known(tmp_path / "known.txt")
    assert known.covers("node/test_abs")
    assert not known.covers("simple/test_abs")


@pytest.mark.skipif(sys.platform == "win32", reason="makes symbolic links")
def test_links_are_followed_but_not_in_circles(tmp_path):
    (tmp_path / "elsewhere" / "test_data_set_0").mkdir(parents=True)
    (tmp_path / "root").mkdir()
    (tmp_path / "root" / "linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "back").symlink_to(tmp_path / "root")
    assert [case.id for case in find_cases(tmp_path / "root")] == ["linked"]


def test_a_line_excuses_a_crash_only_if_it_says_so():
    known = Known("known.txt", parse_known("any\nold/* = crashed, differs  # driver\n"))
    assert [known.excuses("any", outcome) for outcome in ("differs", "crashed")] == [True, False]
    assert [known.excuses("old/a", outcome) for outcome in ("crashed", "not_offloaded")] == [True, False]


def test_a_misspelt_outcome_is_refused(tmp_path):
    (tmp_path / "known.txt").write_text("a = crash\n", encoding="utf-8")
    with pytest.raises(RefusedError, match='Did you mean "crashed"'):
        read_known(tmp_path / "known.txt")


def test_every_model_is_a_test_with_or_without_data(tmp_path):
    (tmp_path / "text" / "test_data_set_0").mkdir(parents=True)
    for name in ("a.onnx", "b.onnx", "text/model.onnx", "text/small.onnx"):
        (tmp_path / name).touch()
    found = {case.id: len(case.data) for case in find_cases(tmp_path)}
    assert found == {"a.onnx": 0, "b.onnx": 0, "text": 1, "text/small.onnx": 0}


@pytest.mark.parametrize(
    ("before", "now", "change", "verdict"),
    [
        ("match", "differs", "broke", "fail"),
        ("declined", "differs", "broke", "fail"),
        ("differs", "crashed", "broke", "crashed"),
        ("match", "declined", "declined", "fail"),
        ("differs", "differs", None, "pass"),
        ("differs", "declined", None, "pass"),
        ("differs", "match", "fixed", "pass"),
        ("match", "inconclusive", None, "inconclusive"),
        (None, "differs", None, "fail"),
        (None, "declined", None, "pass"),
    ],
)
def test_only_what_got_worse_fails_against_a_baseline(before, now, change, verdict):
    settle(result := CaseResult(outcome=now), listed=False, before=before)
    assert (result.test.change, result.verdict) == (change, verdict)
