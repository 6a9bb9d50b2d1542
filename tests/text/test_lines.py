import gzip
import os
import tracemalloc

import pytest

from deepspeech_tf.errors import UserError
from deepspeech_tf.text.lines import MAX_LINE_LENGTH, read_lines


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.txt"


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_unicode_is_recognised_and_the_named_encoding_serves_the_rest(path, encoding):
    path.write_bytes("sí\r\nno\x0cway\r\nthree\rfour".encode(encoding))
    lines = list(read_lines(path, "cp1252"))
    assert lines == [(1, "sí"), (2, "no\x0cway"), (3, "three"), (4, "four")]


@pytest.mark.parametrize(
    ("text", "legacy"),
    [
        ("sí", "latin-1"),
        ("un café", "mac_roman"),
        ("да", "windows-1251"),
        ("สวัสดี", "cp874"),
        ("네", "euc_kr"),
        ("はい", "shift_jis"),
        ("a\u200cb", "cp1256"),
    ],
)
@pytest.mark.parametrize("rows_before", [0, 3000])
def test_no_encoding_is_guessed_from_what_the_text_looks_like(path, text, legacy, rows_before):
    """Statistical detectors misread such texts."""
    lines = ["a.wav,yes"] * rows_before + [text]
    for encoding in ("utf-8", "utf-16", legacy):
        path.write_bytes("\n".join([*lines, ""]).encode(encoding))
        assert [line for _, line in read_lines(path, legacy)] == lines
    with pytest.raises(UserError, match="--text_encoding"):
        list(read_lines(path))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    "text",
    ["да да\n", "一 二 三\n", "Łódź\n", "음성1.wav|네\n", "Список\npath,sentence\na.wav,да\n"],
)
def test_utf16_with_no_mark_may_start_in_any_script(path, text, encoding):
    path.write_bytes(text.encode(encoding))
    assert [line for _, line in read_lines(path)] == text.splitlines()


@pytest.mark.parametrize(("text", "encoding"), [("BMW café", "cp1252"), ("да\n", "utf-16-le")])
def test_a_scrap_that_the_library_cannot_place_is_refused_and_not_misread(path, text, encoding):
    path.write_bytes(text.encode(encoding))
    with pytest.raises(UserError, match="UTF-8"):
        list(read_lines(path, "cp1252"))


def test_a_stray_nul_is_refused_and_not_misread_as_utf16(path):
    text = b"please open the kitchen door\n"
    for at in range(4, len(text)):
        path.write_bytes(text[:at] + b"\0" + text[at:])
        with pytest.raises(UserError, match="use UTF-8"):
            list(read_lines(path))


def test_a_bad_byte_is_placed_on_its_line(path):
    path.write_bytes(b"fine\n" * 5000 + b"s\xed\n")
    with pytest.raises(UserError, match=r"a.txt:5001 is not UTF-8 \(byte 0xED\)"):
        list(read_lines(path))


def test_an_endless_line_is_refused_without_being_read(path):
    path.write_text("x" * MAX_LINE_LENGTH + "\n")
    os.truncate(path, 1 << 30)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=r"a.txt:2 has a line of over 1,000,000"):
            list(read_lines(path))
        assert tracemalloc.get_traced_memory()[1] < 10 * MAX_LINE_LENGTH
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_named_encoding_costs_no_memory_wherever_ascii_ends(path, encoding):
    for length in (4094, 4095, 4096, 8191):
        path.write_bytes(("a" * length + "í\n").encode(encoding))
        assert [line[-1] for _, line in read_lines(path, "cp1252")] == ["í"]
    path.write_bytes((("a" * 9999 + "\n") * 1000 + "sí\n").encode(encoding))
    tracemalloc.start()
    try:
        assert max(read_lines(path, "cp1252")) == (1001, "sí")
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()


def test_compressed_text_is_read_like_plain_text(tmp_path):
    (path := tmp_path / "a.csv.gz").write_bytes(gzip.compress("sí\r\nno".encode("cp1252")))
    assert list(read_lines(path, "cp1252")) == [(1, "sí"), (2, "no")]


def test_a_pipe_is_refused_without_waiting(path):
    os.mkfifo(path)
    with pytest.raises(UserError, match="Not a regular file"):
        list(read_lines(path))
