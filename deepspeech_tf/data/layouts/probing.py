"""The few facts that a reader needs from a recording itself, to understand its list."""

import functools
import os

from deepspeech_tf.data.audio import AudioError, open_audio


def rate_and_channels(audio: str) -> tuple[int, int] | None:
    """None if the audio cannot be read, which is reported when its row is checked."""
    return _probe(audio, os.path.getmtime(audio) if os.path.exists(audio) else 0)


@functools.lru_cache(maxsize=256)
def _probe(audio: str, modified: float) -> tuple[int, int] | None:
    try:
        with open_audio(audio) as recording:
            return recording.rate, recording.channels
    except AudioError:
        return None


def seconds_in(audio: str, at_most: float) -> float | None:
    """The recording's length, of which no more is decoded. None if it cannot be read."""
    try:
        with open_audio(audio) as recording:
            return sum(map(len, recording.blocks(duration=at_most))) / recording.rate
    except AudioError:
        return None
