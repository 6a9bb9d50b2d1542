"""WAV headers that would make libsndfile stop early and say nothing, and how to mend them.

A file that was piped or never closed gives a false size.
"""

import io
import re
import struct
from typing import IO, NamedTuple

from deepspeech_tf.data.audio.views import FileView

_CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")
_MAX_CHUNKS = 100
_MAX_WAV_HEADER_BYTES = 1 << 24
# Writers that cannot know the size give one close to 2 or 4 GiB.
_PLACEHOLDER_SIZE = 0x7FF00000
_WAV_PADDING_BYTES = 16


class Diagnosis(NamedTuple):
    """`mended` is a view of the file that reads to its real end, if the file itself does not."""

    mended: FileView | None = None
    is_cut_short: bool = False


def diagnose_wav(file: IO[bytes], size: int) -> Diagnosis:
    file.seek(0)
    head = file.read(12)
    if head[:4] != b"RIFF" or head[8:] != b"WAVE":
        return Diagnosis()
    for _ in range(_MAX_CHUNKS):
        name, stated = struct.unpack("<4sI", file.read(8).ljust(8, b"\0"))
        if name == b"data":
            break
        file.seek(stated + stated % 2, io.SEEK_CUR)
    else:
        return Diagnosis()
    start = file.tell()
    after = size - start - stated
    if after < _WAV_PADDING_BYTES or start > _MAX_WAV_HEADER_BYTES:
        return Diagnosis(is_cut_short=after < 0 and stated < _PLACEHOLDER_SIZE)
    if _is_metadata(file, stated, after):
        return Diagnosis()
    file.seek(8)
    # libsndfile takes these two sizes to mean that the samples run to the end, even past 4 GiB.
    header = b"RIFF" + struct.pack("<I", 8) + file.read(start - 12) + struct.pack("<I", 0)
    return Diagnosis(FileView(file, start, size, header))


def _is_metadata(file: IO[bytes], data_size: int, bytes_after: int) -> bool:
    """Whether a chunk or a tag follows the stated samples, rather than more samples."""
    file.seek(data_size, io.SEEK_CUR)
    following = file.read(9).ljust(9, b"\0")
    # An odd size should be followed by one byte of padding, which some writers leave out.
    for header in (following[:8], following[data_size % 2 :][:8]):
        name, size = struct.unpack("<4sI", header)
        if (_CHUNK_NAME.fullmatch(name) and size < bytes_after) or name[:3] in (b"ID3", b"TAG"):
            return True
    return False
