"""Decoding with libsndfile: WAV, FLAC, MP3, Ogg, AIFF, SPHERE and more."""

import contextlib
import io
import os
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import soundfile

from deepspeech_tf.data.audio.headers import diagnose
from deepspeech_tf.data.audio.recording import LEAD_IN_SECONDS, AudioError, Recording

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

    def _decode(self, start: int, count: float) -> Iterator[np.ndarray]:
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
        if not soundfile.SoundFile.seekable(self._sound):  # Telephone codecs such as GSM.
            return 0
        if self._sound.format == "MP3":
            start = max(0, start - round(LEAD_IN_SECONDS * self.rate))
        return int(self._sound.seek(start))


def open_sndfile(
    name: str, file: IO[bytes], size: int, cleanup: contextlib.ExitStack
) -> Recording | None:
    """None if libsndfile does not know the content. It never learns the file's name."""
    mended, is_cut_short = diagnose(file, size)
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
    recording = SndfileRecording(name, sound, mended is None or sound.format != "MP3")
    recording.is_cut_short = is_cut_short
    return recording
