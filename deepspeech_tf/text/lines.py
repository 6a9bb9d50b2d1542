"""Reading a user's text file, whatever its Unicode encoding and line endings, or a spreadsheet."""

import contextlib
import gzip
import io
import os
import re
import stat
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import chardet

from deepspeech_tf.errors import UserError
from deepspeech_tf.storage.outputs import note_read
from deepspeech_tf.text.spreadsheets import is_spreadsheet, sheet_as_csv

MAX_LINE_LENGTH = 1_000_000

# Manifests shrink 10 to 50 times, and a gzip bomb 1,000 times.
_MAX_GROWTH, _BYTES_ALWAYS_UNPACKED = 200, 1 << 24
# No legacy encoding is ever guessed: all that is not Unicode is reported as "ascii".
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# U+0A00 is no character, but a line feed in the wrong byte order.
_NOT_TEXT = re.compile("[\0\u0a00]")
_UNDECODED = re.compile("[\udc80-\udcff]")


class TextFileError(UserError):
    """A file that cannot be read as text. `reason` follows the file's name in a sentence."""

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
    note_read(path)
    return io.FileIO(path)


def read_lines(
    path: str | Path, encoding: str | None = None, *, any_length: bool = False
) -> Iterator[tuple[int, str]]:
    """Each line's number and its text without the line ending.

    `encoding` applies only to a file that is not UTF-8, UTF-16 or UTF-32.
    """
    with _open_text(path, encoding) as file:
        lines = file if any_length else iter(lambda: file.readline(MAX_LINE_LENGTH + 1), "")
        for number, line in enumerate(lines, 1):
            line = line.removesuffix("\n")
            if len(line) > MAX_LINE_LENGTH and not any_length:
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


def as_text(file: IO[bytes], legacy_encoding: str | None = None, errors: str = "strict") -> IO[str]:
    """The one place where a user's bytes become text, with any line ending read as a line feed."""
    head = file.read(4096)
    if legacy_encoding:
        # ASCII does not tell UTF-8 from the named encoding, so the sample starts where it ends.
        while head.isascii() and b"\0" not in head and (more := file.read(4096)):
            head = more
        head += file.read(1 << 16)
    found = chardet.detect(
        head, max_bytes=len(head) + 1, include_encodings=_ENCODINGS, no_match_encoding="ascii"
    )["encoding"]
    encoding = (legacy_encoding if found == "ascii" else found) or "utf-8"
    file.seek(0)
    return io.TextIOWrapper(file, encoding, errors)


@contextlib.contextmanager
def _open_text(path: str | Path, encoding: str | None) -> Iterator[IO[str]]:
    try:
        with io.BufferedReader(open_regular_file(path)) as binary:
            unpacked: Any = _Gzip(path, binary) if str(path).lower().endswith(".gz") else binary
            if is_spreadsheet(path):
                file = _sheet(path, binary)
            else:
                file = as_text(unpacked, encoding, "surrogateescape")
            if _NOT_TEXT.search(file.read(4096)):
                cure = "if it is compressed, unpack it; if a table, save it as CSV; or use UTF-8"
                raise TextFileError(path, "cannot be read as text", cure)
            file.seek(0)
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        reason = f"cannot be read as compressed text ({error})"
        raise TextFileError(path, reason, "copy it again, or unpack it") from None
    except OSError as error:
        reason = f"cannot be read ({error.strerror or error})"
        raise TextFileError(path, reason, "check the path and its permissions") from None
    except UnicodeError:
        raise TextFileError(path, "is damaged or cut short", "save it again as UTF-8") from None


def _sheet(path: str | Path, binary: IO[bytes]) -> IO[str]:
    try:
        return io.StringIO(sheet_as_csv(path, binary))
    except ValueError as error:
        reason = f"cannot be read as a spreadsheet ({error})"
        raise TextFileError(path, reason, "save it as CSV, in UTF-8") from None


class _Gzip(gzip.GzipFile):
    def __init__(self, path: str | Path, packed: IO[bytes]) -> None:
        super().__init__(path, "rb", fileobj=packed)
        self._packed = packed

    def read1(self, size: int = -1) -> bytes:
        if self.tell() > max(_BYTES_ALWAYS_UNPACKED, _MAX_GROWTH * self._packed.tell()):
            reason = f"unpacks to over {_MAX_GROWTH} times its size"
            raise TextFileError(self.name, reason, "if you trust it, unpack it yourself")
        return super().read1(size)


def _require_decoded(text: str, path: str | Path, first_line: int) -> None:
    if not text.isascii() and (found := _UNDECODED.search(text)):
        line = first_line + text.count("\n", 0, found.start())
        raise TextFileError(
            f"{path}:{line}",
            f"is not UTF-8 (byte 0x{ord(found[0]) & 0xFF:02X})",
            "save it as UTF-8, or name a corpus's encoding, as in --text_encoding=cp1252",
        )
