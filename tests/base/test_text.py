import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra._base.text import decode_file, decode_log_line

SHORT = ["ab\n", "señor\n", "naïve_*\r\n", "# °C\n[run]\n", '[sessions.a]\nmodel = "aÉb.onnx"\n']
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
PRINTABLE = st.text(st.characters(exclude_categories=["C"]))


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_short_files_read_in_every_encoding(encoding):
    assert [decode_file(text.encode(encoding)).text for text in SHORT] == SHORT


@given(PRINTABLE, st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))
def test_unicode_is_never_taken_for_anything_else(text, encoding):
    decoded = decode_file(text.encode(encoding))
    assert (decoded.text, decoded.warnings("a")) == (text, ())


@given(st.binary())
def test_any_bytes_make_a_log_line(line):
    assert isinstance(decode_log_line(line), str)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_coloured_log_reads_line_by_line(encoding):
    log = "\x1b[1;31m[E:onnxruntime] no C:\\Иван\\m.onnx\x1b[m\r\n5 µs\r\n"
    assert [decode_log_line(line) for line in log.encode(encoding).split(b"\n")] == log.split("\n")
