"""Headers that would make libsndfile stop early and say nothing, and how to mend them.

A WAV file that was piped or never closed gives a false size. An MP3 file may state no length,
or only that of the first of several that were joined.
"""

import io
import re
import struct
from typing import IO, Any, NamedTuple

_CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")
_MAX_CHUNKS = 100
_MAX_WAV_HEADER_BYTES = 1 << 24
# Writers that cannot know the size give one close to 2 or 4 GiB.
_PLACEHOLDER_SIZE = 0x7FF00000
_WAV_PADDING_BYTES = 16
_MP3_TAG_BYTES = 512
_MP3_RATES = (44100, 48000, 32000)


class Diagnosis(NamedTuple):
    """`mended` is a view of the file that reads to its real end, if the file itself does not."""

    mended: "WithNewHeader | None" = None
    is_cut_short: bool = False


def diagnose(file: IO[bytes], size: int) -> Diagnosis:
    file.seek(0)
    head = file.read(12)
    if head[:4] == b"RIFF" and head[8:] == b"WAVE":
        return _diagnose_wav(file, size)
    if head.startswith((b"ID3", b"\xff")):
        return _diagnose_mp3(file, size, head)
    return Diagnosis()


def _diagnose_wav(file: IO[bytes], size: int) -> Diagnosis:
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
    return Diagnosis(WithNewHeader(header, file, start, size))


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


def _diagnose_mp3(file: IO[bytes], size: int, head: bytes) -> Diagnosis:
    start = 0
    if head.startswith(b"ID3"):
        start = 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:10])))
    file.seek(start)
    frame = file.read(64).ljust(64, b"\0")
    version, rate_index, is_mono = frame[1] >> 3 & 3, frame[2] >> 2 & 3, frame[3] >> 6 == 3
    is_layer_3 = frame[0] == 0xFF and frame[1] & 0xE6 == 0xE2 and version != 1 and rate_index != 3
    if not is_layer_3:
        return Diagnosis()
    is_mpeg_1 = version == 3
    side_info = (17 if is_mono else 32) if is_mpeg_1 else (9 if is_mono else 17)
    tag, flags, _, stated = struct.unpack_from(">4sIII", frame, 4 + side_info)
    if tag in (b"Xing", b"Info") and flags & 3 == 3 and size - start - stated < _MP3_TAG_BYTES:
        return Diagnosis()
    # Lacking a length, libsndfile guesses one from the first frame's bit rate. A frame of 64
    # kbit/s that states more frames than the file can hold (each has over 20 bytes) prevents that.
    rate = _MP3_RATES[rate_index] >> {3: 0, 2: 1, 0: 2}[version]
    bit_rate_index, samples = (5, 1152) if is_mpeg_1 else (8, 576)
    header = bytes([0xFF, frame[1] | 1, bit_rate_index << 4 | rate_index << 2, frame[3]])
    header += bytes(side_info) + struct.pack(">4sII", b"Xing", 1, min(size // 20 + 1, 1 << 30))
    return Diagnosis(WithNewHeader(header.ljust(samples * 8000 // rate, b"\0"), file, start, size))


class WithNewHeader(io.RawIOBase):
    """A view of a file with `header` in place of all that comes before byte `start`."""

    def __init__(self, header: bytes, file: IO[bytes], start: int, size: int) -> None:
        self._header, self._file = header, file
        self._shift = start - len(header)
        self._position, self._size = 0, size - self._shift

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        content = self._header[self._position : self._position + len(buffer)]
        if len(content) < len(buffer) and self._position < self._size:
            self._file.seek(self._position + len(content) + self._shift)
            content += self._file.read(len(buffer) - len(content))
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)
