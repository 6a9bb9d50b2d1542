"""WAV files whose header gives a false size, as those written to a pipe or never closed do."""

import io
import re
import struct
from typing import IO, Any, NamedTuple

_CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")
_MAX_CHUNKS = 100
# Writers that cannot know the size give one close to 2 or 4 GiB.
_PLACEHOLDER_SIZE = 0x7FF00000
# Less than this after the samples is padding.
_MIN_UNDECLARED_BYTES = 16


class DataChunk(NamedTuple):
    """Where a WAV file's samples start, and how their stated size differs from the truth."""

    start: int
    runs_to_end: bool
    is_cut_short: bool


def find_data_chunk(file: IO[bytes], file_size: int) -> DataChunk | None:
    """None if this is not a plain RIFF WAV file."""
    file.seek(0)
    head = file.read(12)
    if head[:4] != b"RIFF" or head[8:] != b"WAVE":
        return None
    for _ in range(_MAX_CHUNKS):
        header = file.read(8)
        if len(header) < 8:
            break
        name, size = struct.unpack("<4sI", header)
        if name == b"data":
            start = file.tell()
            after = file_size - start - size
            runs_to_end = after >= _MIN_UNDECLARED_BYTES and not _is_metadata(file, size, after)
            return DataChunk(start, runs_to_end, after < 0 and size < _PLACEHOLDER_SIZE)
        file.seek(size + size % 2, io.SEEK_CUR)
    return None


def _is_metadata(file: IO[bytes], data_size: int, bytes_after: int) -> bool:
    """Whether a chunk or a tag follows the stated samples, rather than more samples."""
    file.seek(data_size, io.SEEK_CUR)
    following = file.read(9)
    # An odd size should be followed by one byte of padding, which some writers leave out.
    for header in (following[:8], following[data_size % 2 :][:8]):
        name, size = struct.unpack("<4sI", header)
        if (_CHUNK_NAME.fullmatch(name) and size < bytes_after) or name[:3] in (b"ID3", b"TAG"):
            return True
    return False


class UnclosedWav(io.RawIOBase):
    """A view of a WAV file with the sizes that make libsndfile read samples to its very end."""

    def __init__(self, file: IO[bytes], data: DataChunk) -> None:
        self._file = file
        self._patches = dict(enumerate(struct.pack("<I", 8), 4))
        self._patches.update(enumerate(struct.pack("<I", 0), data.start - 4))

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        start = self._file.tell()
        content = bytearray(self._file.read(len(buffer)))
        for position, byte in self._patches.items():
            if start <= position < start + len(content):
                content[position - start] = byte
        buffer[: len(content)] = content
        return len(content)
