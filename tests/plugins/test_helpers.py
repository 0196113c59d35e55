import os

from orchestra.plugin import library_stamp, nearest


def test_the_nearest_name_keeps_its_own_letter_case():
    assert nearest("matmull", ["Add", "MatMul"]) == "MatMul"
    assert nearest("Gemm", ["Add", "MatMul"]) is None
    assert nearest("Mul", ["MatMul"], cutoff=0.9) is None


def test_a_rebuilt_library_of_the_same_size_has_another_stamp(tmp_path):
    library = tmp_path / "provider.so"
    library.write_bytes(b"one")
    before = library_stamp(library)
    assert library_stamp(library) == before
    os.utime(library, (1, 1))
    assert library_stamp(library) != before
