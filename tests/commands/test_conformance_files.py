import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra._commands.conformance.files import Known, find_cases, parse_known, read_known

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
    assert [case.id for case in find_cases(tmp_path / "root")[0]] == ["linked"]
