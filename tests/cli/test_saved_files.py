"""What users name as a file: in another code page, or no file at all."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

from orchestra._base.findings import RefusedError
from orchestra._commands.conformance.files import read_known
from orchestra._config.loading import load
from orchestra._data import sets, stored
from orchestra._graph.model import read_model
from support import COMMAND, write_model

posix = pytest.mark.skipif(sys.platform == "win32", reason="makes pipes and links to devices")
KINDS = {"pipe": lambda path: os.mkfifo(path), "device": lambda path: path.symlink_to("/dev/zero")}
KINDS["folder"] = os.mkdir


def test_another_code_page_is_warned_of_in_a_config_and_a_known_list(project):
    case = project.folder / "cases" / "a"
    (case / "test_data_set_0").mkdir(parents=True)
    write_model(case / "model.onnx")
    ones = onnx.numpy_helper.from_array(np.ones((1, 4), np.float32))
    for role in ("input", "output"):
        onnx.save_tensor(ones, case / "test_data_set_0" / f"{role}_0.pb")
    (project.folder / "c.toml").write_bytes('# Привет\n[sessions.s]\nmodel = "cases"\n'.encode("cp1251"))
    (project.folder / "known.txt").write_bytes("# Привет\n".encode("cp1251"))
    done = project.orchestra("verify", "c.toml", "--known", "known.txt", "--json").expect(0)
    for name in ("c.toml", "known.txt"):
        assert f"{name} is not UTF-8" in done.said("not_utf8")
        assert f"{name} is not UTF-8" in done.stderr


@pytest.mark.parametrize("text", ["Привет = 1", '"Привет" = 1'])
def test_a_refused_config_still_names_its_code_page(tmp_path, text):
    (tmp_path / "c.toml").write_bytes(text.encode("cp1251"))
    with pytest.raises(RefusedError, match="Save it as UTF-8"):
        load(tmp_path / "c.toml")


def test_strings_that_are_not_utf8_are_refused_and_not_altered(tmp_path):
    model = read_model(write_model(tmp_path / "m.onnx", "(string[1] x) => (string[1] y) { y = Identity(x) }"))
    [tensor] = model.info.inputs

    def read(encoding):
        np.save(tmp_path / "x.npy", np.array(["café".encode(encoding)]))
        return stored.load(model, tensor, stored.open_file(model, tensor, tmp_path / "x.npy"))

    assert read("utf-8").tolist() == ["café"]
    with pytest.raises(RefusedError, match=r"x\.npy holds a string that is not UTF-8"):
        read("cp1252")


def read_weights(path):
    proto = onnx.load(write_model(path.parent / "m.onnx"))
    weight = proto.graph.initializer.add(name="w", data_type=1, dims=[1], data_location=1)
    weight.external_data.add(key="location", value=path.name)
    (path.parent / "m.onnx").write_bytes(proto.SerializeToString())
    read_model(path.parent / "m.onnx")


def read_input(path):
    model = read_model(write_model(path.parent / "m.onnx"))
    stored.open_file(model, model.info.inputs[0], path)


def read_data(path):
    model = read_model(write_model(path.parent / "m.onnx"))
    sets.open_sets(model, *sets.find_sets(model, path.parent), set(), {})


@posix
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("c.toml", load),
        ("known.txt", read_known),
        ("odd.onnx", read_model),
        ("weights.bin", read_weights),
        ("x.npy", read_input),
        ("x.npz", read_input),
        ("x.pb", read_input),
        ("input_0.pb", read_data),
    ],
)
def test_what_is_not_a_file_is_refused_by_name(tmp_path, kind, name, read):
    KINDS[kind](tmp_path / name)
    cause = (
        "outside its folder" if (name, kind) == ("weights.bin", "device") else f"a {kind}"
    )  # It is a link.
    with pytest.raises(RefusedError, match=f"{name}.* {cause}"):
        read(tmp_path / name)


@posix
def test_a_config_comes_through_a_pipe(project):
    command = [*COMMAND, "run", "/dev/stdin"]
    done = subprocess.run(command, input=b"sessions.a.modle = 1", capture_output=True, timeout=60)
    assert b'Did you mean "model"?' in done.stderr
