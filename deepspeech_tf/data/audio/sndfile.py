"""Decoding with libsndfile: WAV, FLAC, MP3, Ogg, AIFF, SPHERE and more."""

import contextlib
import io
import os
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import soundfile

from deepspeech_tf.data.audio.recording import AudioError, Recording
from deepspeech_tf.data.audio.wav_header import UnclosedWav, find_data_chunk

_BLOCK_SAMPLES = 1 << 19
_UNKNOWN_LENGTH = 1 << 62


class _ForwardFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        # Otherwise soundfile seeks after every read, which garbles MP3 and fails on a FLAC file
        # of unknown length. Seeking on request still works.
        return False


class SndfileRecording(Recording):
    def __init__(self, name: str, sound: soundfile.SoundFile) -> None:
        frames = sound.frames if sound.frames < _UNKNOWN_LENGTH else None
        super().__init__(name, sound.samplerate, sound.channels, frames)
        self._sound = sound

    def _decode(self, start: int, count: float) -> Iterator[np.ndarray]:
        left = min(count, self._sound.frames - start)
        try:
            if start and left > 0:
                self._sound.seek(start)
            while left > 0:
                size = int(min(left, _BLOCK_SAMPLES // self.channels))
                block = self._sound.read(size, dtype="float32", always_2d=True)
                yield block
                left -= len(block)
                if len(block) < size:
                    self.is_cut_short = self._stated_frames is not None and left > self.rate / 10
                    return
        except soundfile.LibsndfileError as error:
            detail = error.error_string.removeprefix("Error : ").rstrip(".")
            reason = f"is damaged or cut short ({detail})"
            raise AudioError(self.name, reason, "copy or export it again") from None


def open_sndfile(
    name: str, file: IO[bytes], size: int, cleanup: contextlib.ExitStack
) -> Recording | None:
    """None if libsndfile does not know the content. It never learns the file's name."""
    data = find_data_chunk(file, size)
    file.seek(0)
    source: Any = file
    if data and data.runs_to_end:
        source = UnclosedWav(file, data)
    elif isinstance(file, io.FileIO):
        # A descriptor is read without the GIL. libsndfile closes it even when it fails to open.
        source = os.dup(file.fileno())
    try:
        sound = cleanup.enter_context(_ForwardFile(source))
    except soundfile.LibsndfileError:
        return None
    recording = SndfileRecording(name, sound)
    recording.is_cut_short = bool(data and data.is_cut_short)
    return recording
