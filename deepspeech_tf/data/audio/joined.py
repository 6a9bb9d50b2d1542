"""Ogg, FLAC and WAV files that were joined end to end.

libsndfile reads only the first part, and so does FFmpeg for WAV. FFmpeg also adds samples at each
seam of Vorbis, which shifts all later times, and drops a FLAC frame where the rate changes.
"""

import contextlib
import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import IO

import numpy as np

from deepspeech_tf.data.audio.recording import AudioError, Recording
from deepspeech_tf.data.audio.views import FileView

_MAX_PARTS = 10_000
_READ_BYTES = 1 << 22
# A page that begins a stream, at position 0.
_OGG_START = b"OggS\0\x02" + bytes(8)
_FLAC_STARTS = (b"fLaC\0\0\0\x22", b"fLaC\x80\0\0\x22")


def part_finder(file: IO[bytes]) -> Callable[[], np.ndarray] | None:
    """A function that finds the byte at which each part starts. None if there is only one."""
    file.seek(0)
    head = file.read(12)
    if head.startswith(b"OggS"):
        starts = _ogg_starts(file)
    elif head.startswith(b"fLaC"):
        starts = (at for at in _find_all(file, b"fLaC") if _read(file, at, 8) in _FLAC_STARTS)
    elif _is_wav(head) and _is_wav(_read(file, _riff_size(head), 12)):
        starts = _wav_starts(file)
    else:
        return None
    return lambda: np.fromiter(itertools.islice(starts, _MAX_PARTS + 1), np.int64)


def _ogg_starts(file: IO[bytes]) -> Iterator[int]:
    following = -1
    for at in _find_all(file, _OGG_START):
        if at != following:  # The streams of one part, such as sound and picture, begin together.
            yield at
        page = _read(file, at, 27 + 255).ljust(27, b"\0")
        following = at + 27 + page[26] + sum(page[27 : 27 + page[26]])


def _wav_starts(file: IO[bytes]) -> Iterator[int]:
    at = 0
    while _is_wav(head := _read(file, at, 12)):
        yield at
        at += _riff_size(head)


def _is_wav(head: bytes) -> bool:
    return head[:4] == b"RIFF" and head[8:] == b"WAVE"


def _riff_size(head: bytes) -> int:
    return 8 + int(struct.unpack_from("<I", head, 4)[0])


def _find_all(file: IO[bytes], marker: bytes) -> Iterator[int]:
    for base in range(0, file.seek(0, 2), _READ_BYTES):
        chunk, at = _read(file, base, _READ_BYTES + len(marker) - 1), -1
        while (at := chunk.find(marker, at + 1)) >= 0:
            yield base + at


def _read(file: IO[bytes], at: int, count: int) -> bytes:
    file.seek(at)
    return file.read(count)


class JoinedRecording(Recording):
    """The parts of `file` between `bounds`, one after another."""

    seeks_cheaply = False

    def __init__(
        self,
        name: str,
        file: IO[bytes],
        bounds: Sequence[int],
        open_part: Callable[[FileView, contextlib.ExitStack], Recording],
    ) -> None:
        if len(bounds) > _MAX_PARTS + 1:
            raise AudioError(name, f"is over {_MAX_PARTS:,} files joined", "convert it to FLAC")
        self._parts = [FileView(file, *bound) for bound in itertools.pairwise(bounds)]
        self._open_part = open_part
        with contextlib.ExitStack() as cleanup:
            first = open_part(self._parts[0], cleanup)
        super().__init__(name, first.rate, first.channels, None)

    def decode(self, start: int, count: float) -> Iterator[np.ndarray]:
        for view in self._parts:
            with contextlib.ExitStack() as cleanup:
                part = self._open_part(view, cleanup)
                if (part.rate, part.channels) != (self.rate, self.channels):
                    reason = "is several files joined, whose sample rates or channels differ"
                    raise AudioError(self.name, reason, "convert it to FLAC with FFmpeg")
                for block in part.decode(0, np.inf):
                    yield block[start:]
                    start = max(0, start - len(block))
                self.is_cut_short |= part.is_cut_short
