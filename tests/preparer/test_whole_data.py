"""The user's data is used whole, or refused."""

import zipfile

import numpy as np
import pytest

from guessing import plan, refused, said

X = np.ones((2, 4), np.float32)


@pytest.fixture
def folder(tmp_path):
    def fill(*names):
        for name in names:
            (path := tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
            {".npy": np.save, ".npz": np.savez}.get(path.suffix, np.savetxt)(path, X)
        return str(tmp_path / "data")

    return fill


@pytest.mark.parametrize(
    "names",
    [
        ("input.npy", "expected.npy"),
        ("input.npy", "clean.npy"),
        ("x_0.npy", "y_0.npy"),
        ("cat.npy", "cat_golden.npy"),
        ("sample.npz", "Target.npz"),
        ("x.npy", "y.csv"),
        ("x.npy", "y.txt"),
        ("cat.npy", "dog.png"),
        ("a.npz", "b.npy.bin"),
        ("inputs/x.npy", "outputs/y.npy"),
    ],
)
def test_a_file_that_would_be_skipped_or_fed_in_error_is_refused_by_name(relu, folder, names):
    assert names[1].partition("/")[0] in str(refused(relu, data=folder(*names)))


@pytest.mark.parametrize(
    "names",
    [
        ("cat.npy", "dog.npy"),
        ("input_1.npy", "x_big.npy"),
        ("encoder_out_1.npy", "encoder_out_2.npy"),
        ("cat.npy", "dog.npy", "cat.jpg", "README.md"),
    ],
)
def test_inputs_of_any_names_are_all_used_and_other_files_are_mentioned(relu, folder, names):
    assert len(plan(relu, data=(data := folder(*names))).feeds) == 2
    assert all(name in said(relu, data=data) for name in names[2:])


def test_an_expected_output_is_refused_when_it_is_named_outright(relu, folder, tmp_path):
    data = folder("input.npy", "expected.npy")
    assert "expected.npy" in str(refused(relu, data=[f"{data}/input.npy", f"{data}/expected.npy"]))
    np.savez(path := str(tmp_path / "only.npz"), y=X)
    assert 'no array named "x"' in str(refused(relu, inputs={"x": {"file": path}}))


def test_further_arrays_in_one_file_are_refused(relu, tmp_path):
    with (path := tmp_path / "several.npy").open("wb") as file:
        np.save(file, X)
        np.save(file, X)
    assert "after its first array" in str(refused(relu, data=str(path)))
    with zipfile.ZipFile(twice := tmp_path / "twice.npz", "w") as archive:
        archive.write(path, "x")
        archive.write(path, "x.npy")
    assert "several arrays of one name" in str(refused(relu, data=str(twice)))


def test_inputs_that_would_put_the_data_out_of_use_are_refused(model_of, tmp_path):
    model = model_of("g (float[N,4] a, float[N,4] b) => (float[N,4] y) { y = Add(a, b) }")
    np.savez(data := str(tmp_path / "set.npz"), a=X, b=X, y=X)
    one = {"value": 1}
    assert "none of its values" in str(refused(model, data=data, inputs={"a": one, "b": one}))
    assert "recorded outputs" in str(refused(model, data=data, inputs={"b": one}))
    assert plan(model, data=data, inputs={"b": one}, verify=False).feeds


@pytest.mark.parametrize(("at", "field"), [(8, b"\1\0"), (10, b"\x09\0")], ids=["password", "deflate64"])
def test_an_archive_that_cannot_be_unpacked_is_refused_by_name(relu, tmp_path, at, field):
    np.savez_compressed(path := tmp_path / "set.npz", x=X)
    packed = path.read_bytes()
    at += packed.rfind(b"PK\1\2")
    path.write_bytes(packed[:at] + field + packed[at + 2 :])
    assert "set.npz" in str(refused(relu, data=str(path)))


def test_a_damaged_header_is_refused_by_name(relu, tmp_path):
    np.save(path := tmp_path / "x.npy", X)
    path.write_bytes(path.read_bytes().replace(b"(2, 4)", b"((2, 4"))
    assert "x.npy is damaged" in str(refused(relu, data=str(path)))
