"""What needs no scheduler."""

import hashlib
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra._base.findings import RefusedError
from orchestra._lab.file_cache import FileCache
from orchestra._lab.messages import FilePiece, OwnPaths, inside
from orchestra._lab.work import _use_own_paths

PARTS = st.sampled_from(["..", ".", "", "a", "C:", "\\", "..\\a", "é", "\0", "~"])


@given(st.lists(PARTS, max_size=5).map("/".join))
def test_a_name_from_elsewhere_stays_inside_its_folder_or_is_refused(name):
    folder = Path("folder").absolute()
    try:
        path = inside(folder, name)
    except RefusedError as error:
        assert error.findings[0].code == "bad_name"
    else:
        assert folder in path.resolve().parents and ".." not in name.split("/")


def test_a_job_cannot_put_a_file_outside_its_folder(tmp_path):
    cache, digest = FileCache(tmp_path / "files"), hashlib.sha256(b"x").hexdigest()
    cache.add(FilePiece(digest, 0, b"x", True))
    for name in ("../escaped", str(tmp_path / "escaped")):
        with pytest.raises(RefusedError):
            cache.lay_out({name: digest}, tmp_path / "job")
    cache.lay_out({"a/b": digest, "empty": ""}, tmp_path / "job")
    assert (tmp_path / "job/a/b").read_bytes() == b"x" and (tmp_path / "job/empty").is_dir()
    assert not (tmp_path / "escaped").exists()


def test_a_file_is_kept_only_whole_and_a_repeated_piece_changes_nothing(tmp_path):
    cache, digest = FileCache(tmp_path), hashlib.sha256(b"abcdef").hexdigest()
    cache.add(FilePiece(digest, 0, b"abcdeX", True))
    assert cache.lacks([digest]) == [digest]
    for offset, data in ((0, b"ab"), (2, b"cd"), (2, b"cd"), (4, b"ef"), (4, b"ef")):
        cache.add(FilePiece(digest, offset, data, data == b"ef"))
    assert (tmp_path / digest).read_bytes() == b"abcdef"


def test_a_machines_interpreter_serves_only_its_own_provider():
    session = {"provider": "vitisai", "if_missing": [{"device": "NPU"}, {"provider": "cpu"}]}
    _use_own_paths("s", session, OwnPaths(python={"vitisai": "/vendor/python"}))
    pythons = [table["python"] for table in (session, *session["if_missing"])]
    assert pythons == ["/vendor/python", "/vendor/python", sys.executable]


def test_a_library_that_the_config_names_is_never_replaced():
    own, session = OwnPaths(library={"generic": "/own.so"}), {"provider": "generic", "library": __file__}
    _use_own_paths("s", session, own)
    assert session["library"] == __file__
    with pytest.raises(RefusedError, match="is not on the machine"):
        _use_own_paths("s", {"provider": "generic", "library": "/gone.so"}, own)


def test_what_dasks_nanny_sets_does_not_reach_a_case(monkeypatch):
    import distributed  # noqa: F401 - it adds its defaults to Dask's config

    from orchestra._lab.turns import users_environment

    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    monkeypatch.setenv("OMP_NUM_THREADS", "6")
    assert "MALLOC_TRIM_THRESHOLD_" in users_environment()
    monkeypatch.setattr("multiprocessing.parent_process", object)
    assert "MALLOC_TRIM_THRESHOLD_" not in users_environment()
    assert users_environment()["OMP_NUM_THREADS"] == "6"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "builtin:resnet", "--on", "all"], "needs --lab"),
        (["run", "builtin:resnet", "--lab", "nowhere"], "is not a lab's folder"),
        (["lab", "start", "new", "--listen", "127.0.0.1:http"], "takes HOST or HOST:PORT"),
        (["lab", "join", "new", "--name", "../up"], "--name"),
        (["lab", "join", "new", "--name", "a", "--python", "opnvino=python"], 'Did you mean "openvino"?'),
    ],
)
def test_bad_usage_is_refused_and_makes_nothing(project, arguments, words):
    assert words in project.orchestra(*arguments).expect(2).stderr
    assert not list(project.folder.iterdir())
