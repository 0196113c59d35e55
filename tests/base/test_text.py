import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from orchestra._base.text import decode, decode_file
from orchestra._link.log_lines import decode_log_line, split_log

SHORT = ["ab\n", "señor\n", "naïve_*\r\n", "# °C\n[run]\n", '[sessions.a]\nmodel = "aÉb.onnx"\n']
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]
PRINTABLE = st.text(st.characters(exclude_categories=["C"]))


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_short_files_read_in_every_encoding(encoding):
    assert [decode_file(text.encode(encoding)).text for text in SHORT] == SHORT


@given(st.text(), st.sampled_from([1, 3000]))
def test_valid_utf8_is_read_as_utf8(text, repeats):
    assume(not text.startswith("\ufeff"))
    assert decode(text.encode() * repeats) == (text * repeats, "utf_8")


@given(PRINTABLE, st.sampled_from(["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]))
def test_a_byte_order_mark_is_followed(text, encoding):
    decoded = decode_file(f"\ufeff{text}".encode(encoding))
    assert (decoded.text, decoded.warnings("a")) == (text, ())


@given(st.text(st.characters(codec="cp1252", exclude_categories=["C"])), st.sampled_from([1, 3000]))
def test_what_is_not_utf8_is_read_as_windows_1252(text, repeats):
    text = f"# {text * repeats} é\n"
    assert decode_file(text.encode("cp1252")) == (text, "cp1252")


@pytest.mark.parametrize("data", [b"\x08\x09\x12", b"a\x81", "[run]".encode("utf-16-le")])
def test_nothing_else_is_guessed_at(data):
    assert decode_file(data) is None


@given(st.binary())
def test_any_bytes_make_a_log_line(line):
    assert isinstance(decode_log_line(line), str)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_coloured_log_reads_line_by_line(encoding):
    log = "\x1b[1;31m[E:onnxruntime] no C:\\Иван\\m.onnx\x1b[m\r\n5 µs\r\n"
    assert [decode_log_line(line) for line in log.encode(encoding).split(b"\n")] == log.split("\n")


@given(st.integers(1, 40))
def test_a_log_in_both_encodings_is_split_only_at_its_newlines(chunk_bytes):
    """The first byte of 上 in UTF-16 is a newline's."""
    log = b"plain\n" + "[W] é上网\n[E] 上\n".encode("utf-16-le") + "5 µs\n".encode()
    read, rest = [], b""
    for start in range(0, len(log), chunk_bytes):
        lines, rest = split_log(rest + log[start : start + chunk_bytes])
        read += map(decode_log_line, lines)
    assert (read, rest) == (["plain", "[W] é上网", "[E] 上", "5 µs"], b"")


def test_a_stray_nul_does_not_hold_back_the_log():
    assert len(split_log(b"a\0\n" + b"more\n" * 2000)[0]) == 2001
