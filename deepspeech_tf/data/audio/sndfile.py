"""Decoding with libsndfile: WAV, FLAC, MP3, Ogg, AIFF, SPHERE and more."""

import contextlib
import io
import os
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import soundfile

from deepspeech_tf.data.audio import mp3
from deepspeech_tf.data.audio.cache import Stamp, remembered
from deepspeech_tf.data.audio.recording import FAR_SECONDS, LEAD_IN_SECONDS, AudioError, Recording
from deepspeech_tf.data.audio.views import FileView
from deepspeech_tf.data.audio.wav import diagnose_wav

_BLOCK_SAMPLES = 1 << 19
_UNKNOWN_LENGTH = 1 << 62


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
        opening: mp3.Opening,
        file: IO[bytes],
        stamp: Stamp | None,
        cleanup: contextlib.ExitStack,
    ) -> None:
        super().__init__(name, sound, opening.states_length)
        self._opening, self._file, self._stamp, self._cleanup = opening, file, stamp, cleanup
        self.seeks_cheaply = True

    def _seek(self, start: int) -> int:
        if start < 2 * LEAD_IN_SECONDS * self.rate:
            return 0
        file, opening = self._file, self._opening
        stride = mp3.FRAMES_PER_INDEX_ENTRY * opening.frame.samples
        entry = int(start - LEAD_IN_SECONDS * self.rate) // stride
        if start < FAR_SECONDS * self.rate:
            index = mp3.seek_index(file, opening, entry + 1)
        else:
            index = remembered(self._stamp, "mp3 frames", lambda: mp3.seek_index(file, opening))
        entry = min(entry, len(index) - 1)
        muted = mp3.muted_frames(file, int(index[entry]))
        # With the same header, the decoder drops the same delay from the start.
        span = int(index[entry]) + len(muted), file.seek(0, io.SEEK_END)
        view = FileView(file, *span, opening.header + muted)
        self._sound = self._cleanup.enter_context(_ForwardFile(view))
        skipped = entry * stride
        is_past_the_index = start - skipped > FAR_SECONDS * self.rate
        return skipped + (super()._seek(start - skipped) if is_past_the_index else 0)


def open_sndfile(
    name: str, file: IO[bytes], size: int, stamp: Stamp | None, cleanup: contextlib.ExitStack
) -> Recording | None:
    """None if libsndfile does not know the content. It never learns the file's name."""
    mended, is_cut_short = diagnose_wav(file, size)
    opening = mp3.find_opening(file, size)
    if opening and not opening.states_length:
        mended = FileView(file, opening.start, size, opening.header)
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
    if opening:
        return _Mp3Recording(name, sound, opening, file, stamp, cleanup)
    recording = SndfileRecording(name, sound, states_length=True)
    recording.is_cut_short = is_cut_short
    return recording
