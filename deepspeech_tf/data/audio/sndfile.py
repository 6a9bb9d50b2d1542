"""Decoding with libsndfile: WAV, FLAC, MP3, Ogg, AIFF, SPHERE and more."""

import contextlib
import io
import os
import re
import struct
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np
import soundfile

from deepspeech_tf.data.audio import mp3
from deepspeech_tf.data.audio.recording import FAR_SECONDS, LEAD_IN_SECONDS, AudioError, Recording
from deepspeech_tf.data.audio.views import FileView
from deepspeech_tf.storage.cache import Stamp, audio_cache

_BLOCK_SAMPLES = 1 << 19
_UNKNOWN_LENGTH = 1 << 62
_CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")
_MAX_CHUNKS = 100
_MAX_WAV_HEADER_BYTES = 1 << 24
# Writers that cannot know the size give one close to 2 or 4 GiB.
_PLACEHOLDER_SIZE = 0x7FF00000
_WAV_PADDING_BYTES = 16


class _ForwardFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        # Otherwise soundfile seeks after every read, which garbles MP3 and fails on a FLAC file
        # of unknown length. Seeking on request still works.
        return False


class SndfileRecording(Recording):
    def __init__(self, name: str, sound: soundfile.SoundFile, states_length: bool) -> None:
        frames = sound.frames if states_length and sound.frames < _UNKNOWN_LENGTH else None
        super().__init__(name, sound.samplerate, sound.channels, frames)
        self._sound = sound
        # Telephone codecs such as GSM cannot seek, and MP3 is slow to without an index.
        self.seeks_cheaply = soundfile.SoundFile.seekable(sound) and sound.format != "MP3"

    def decode(self, start: int, count: float) -> Iterator[np.ndarray]:
        end = min(start + count, self._sound.frames)
        try:
            position = self._seek(start) if 0 < start < end else start
            while position < end:
                size = int(min(end - position, _BLOCK_SAMPLES // self.channels))
                block = self._sound.read(size, dtype="float32", always_2d=True)
                yield block[max(0, start - position) :]
                position += len(block)
                if len(block) < size:
                    if self._stated_frames is not None and end - position > self.rate / 10:
                        self.is_cut_short = True
                    return
        except soundfile.LibsndfileError as error:
            detail = error.error_string.removeprefix("Error : ").rstrip(".")
            reason = f"is damaged or cut short ({detail})"
            raise AudioError(self.name, reason, "copy or export it again") from None

    def _seek(self, start: int) -> int:
        """Go to frame `start` or to one before it, and return which."""
        if not soundfile.SoundFile.seekable(self._sound):
            return 0
        if self._sound.format == "MP3":
            start = max(0, start - round(LEAD_IN_SECONDS * self.rate))
        return int(self._sound.seek(start))


class _Mp3Recording(SndfileRecording):
    """Seeks by opening the file again from a frame that its index gives."""

    def __init__(
        self,
        name: str,
        sound: soundfile.SoundFile,
        layout: mp3.Layout,
        file: IO[bytes],
        stamp: Stamp | None,
        cleanup: contextlib.ExitStack,
    ) -> None:
        super().__init__(name, sound, layout.states_length)
        self._layout, self._file, self._stamp, self._cleanup = layout, file, stamp, cleanup
        self.seeks_cheaply = True

    def _seek(self, start: int) -> int:
        if start < 2 * LEAD_IN_SECONDS * self.rate:
            return 0
        file, layout = self._file, self._layout
        stride = mp3.FRAMES_PER_INDEX_ENTRY * layout.frame.samples
        entry = int(start - LEAD_IN_SECONDS * self.rate) // stride
        if start < FAR_SECONDS * self.rate:
            index = mp3.seek_index(file, layout, entry + 1)
        else:
            index = index_of(self._stamp, "mp3 frames", lambda: mp3.seek_index(file, layout))
        entry = min(entry, len(index) - 1)
        muted = mp3.muted_frames(file, int(index[entry]))
        # With the same header, the decoder drops the same delay from the start.
        span = int(index[entry]) + len(muted), file.seek(0, io.SEEK_END)
        view = FileView(file, *span, layout.header + muted)
        self._sound = self._cleanup.enter_context(_ForwardFile(view))
        skipped = entry * stride
        is_past_the_index = start - skipped > FAR_SECONDS * self.rate
        return skipped + (super()._seek(start - skipped) if is_past_the_index else 0)


def index_of(stamp: Stamp | None, kind: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """Byte offsets in a file, from the cache unless the file has no `stamp`."""
    return audio_cache().array((stamp, kind), compute) if stamp else compute()


def open_sndfile(
    name: str, file: IO[bytes], size: int, stamp: Stamp | None, cleanup: contextlib.ExitStack
) -> Recording | None:
    """None if libsndfile does not know the content. The file's suffix plays no part."""
    mended, is_cut_short = _mend_wav(file, size)
    layout = mp3.find_layout(file, size)
    if layout and not layout.states_length:
        mended = FileView(file, layout.start, size, layout.header)
    file.seek(0)
    source: Any = file
    if mended is not None:
        source = mended
    elif isinstance(file, io.FileIO):
        # A descriptor is read without the GIL. libsndfile closes it even when it fails to open.
        source = os.dup(file.fileno())
    try:
        sound = cleanup.enter_context(_ForwardFile(source))
    except soundfile.LibsndfileError:
        return None
    if layout:
        return _Mp3Recording(name, sound, layout, file, stamp, cleanup)
    recording = SndfileRecording(name, sound, states_length=True)
    recording.is_cut_short = is_cut_short
    return recording


def _mend_wav(file: IO[bytes], size: int) -> tuple[FileView | None, bool]:
    """A view that reads to the real end, if one is needed, and whether the file is cut short.

    A WAV file that was piped or never closed states a false size, at which libsndfile would stop.
    """
    file.seek(0)
    head = file.read(12)
    if head[:4] != b"RIFF" or head[8:] != b"WAVE":
        return None, False
    for _ in range(_MAX_CHUNKS):
        name, stated = struct.unpack("<4sI", file.read(8).ljust(8, b"\0"))
        if name == b"data":
            break
        file.seek(stated + stated % 2, io.SEEK_CUR)
    else:
        return None, False
    start = file.tell()
    after = size - start - stated
    if after < _WAV_PADDING_BYTES or start > _MAX_WAV_HEADER_BYTES:
        return None, after < 0 and stated < _PLACEHOLDER_SIZE
    if _is_metadata(file, stated, after):
        return None, False
    file.seek(8)
    # libsndfile takes these two sizes to mean that the samples run to the end, even past 4 GiB.
    header = b"RIFF" + struct.pack("<I", 8) + file.read(start - 12) + struct.pack("<I", 0)
    return FileView(file, start, size, header), False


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
