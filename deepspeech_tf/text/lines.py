"""Reading a user's text file, whatever its Unicode encoding and line endings."""

import codecs
import contextlib
import io
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from deepspeech_tf.errors import UserError

MAX_LINE_LENGTH = 1_000_000

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # Before UTF-16's mark, with which it begins.
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_OTHER_FORMATS = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "is a spreadsheet or an archive: save it as CSV, or "
    "unpack it",
    (b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "is compressed: unpack it",
    (b"PAR1\x15", b"ARROW1\0"): "is a Parquet or Arrow table: write it out as audio files and CSV",
}
_UNDECODED = re.compile("[\udc80-\udcff]")


class TextFileError(UserError):
    """A file that cannot be read as text. `reason` reads on from the file's name."""

    def __init__(self, place: object, reason: str, cure: str) -> None:
        super().__init__(f"{place} {reason}: {cure}.")
        self.reason, self.cure = reason, cure


def open_regular_file(path: str | Path) -> io.FileIO:
    """Open for reading, or raise OSError: a pipe could block for ever and a device never end."""
    try:
        is_regular = stat.S_ISREG(os.stat(path).st_mode)
    except ValueError as error:
        raise OSError("Not a possible file name") from error
    if not is_regular:
        raise OSError("Not a regular file")
    return io.FileIO(path)


def read_lines(path: str | Path, encoding: str | None = None) -> Iterator[tuple[int, str]]:
    """Each line's number and its text without the line ending.

    `encoding` applies only to a file that is not UTF-8, UTF-16 or UTF-32.
    """
    with _open_text(path, encoding) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH + 1), ""), 1):
            line = line.removesuffix("\n")
            if len(line) > MAX_LINE_LENGTH:
                reason = f"has a line of over {MAX_LINE_LENGTH:,} characters"
                raise TextFileError(f"{path}:{number}", reason, "split it, or remove it")
            _require_decoded(line, path, number)
            # Files that were joined end to end have a byte-order mark at each seam.
            yield number, line.lstrip("\ufeff")


def read_pieces(path: str | Path, encoding: str | None, size: int) -> Iterator[str]:
    """The text in pieces of `size` characters, for formats whose lines may be of any length."""
    with _open_text(path, encoding) as file:
        line = 1
        while piece := file.read(size):
            _require_decoded(piece, path, line)
            line += piece.count("\n")
            yield piece


@contextlib.contextmanager
def _open_text(path: str | Path, fallback: str | None) -> Iterator[IO[str]]:
    try:
        with io.BufferedReader(open_regular_file(path)) as binary:
            encoding = _detect_encoding(binary, path, fallback)
            binary.seek(0)
            with io.TextIOWrapper(binary, encoding, errors="surrogateescape") as file:
                yield file
    except OSError as error:
        reason = f"cannot be read ({error.strerror or error})"
        raise TextFileError(path, reason, "check the path and its permissions") from None
    except UnicodeError:
        raise TextFileError(path, "is damaged or cut short", "save it again as UTF-8") from None


def _detect_encoding(file: IO[bytes], path: str | Path, fallback: str | None) -> str:
    head = file.read(4096)
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    for signatures, advice in _OTHER_FORMATS.items():
        if head.startswith(signatures):
            raise TextFileError(path, *advice.split(": "))
    if b"\0" in head:
        for encoding in ("utf-16-le", "utf-16-be"):
            text = head.decode(encoding, "replace")
            if "\0" not in text and 4 * len(text.encode("ascii", "ignore")) > len(text):
                return encoding
        raise TextFileError(
            path, "is not text, for it holds NUL bytes", "give a text file, saved as UTF-8"
        )
    file.seek(0)
    return fallback if fallback and not _is_utf8(file) else "utf-8"


def _is_utf8(file: IO[bytes]) -> bool:
    try:
        for _ in codecs.iterdecode(iter(lambda: file.read(1 << 20), b""), "utf-8"):
            pass
    except UnicodeDecodeError:
        return False
    return True


def _require_decoded(text: str, path: str | Path, first_line: int) -> None:
    if not text.isascii() and (found := _UNDECODED.search(text)):
        line = first_line + text.count("\n", 0, found.start())
        raise TextFileError(
            f"{path}:{line}",
            f"is not UTF-8 (byte 0x{ord(found[0]) & 0xFF:02X})",
            "save it as UTF-8, or name a corpus's encoding, as in --text_encoding=cp1252",
        )
