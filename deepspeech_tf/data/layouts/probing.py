"""The few facts that a reader needs from a recording itself, to understand its list."""

import functools
import os

from deepspeech_tf.data.audio import AudioError, open_audio


def rate_and_channels(audio: str) -> tuple[int, int] | None:
    """None if the audio cannot be read, which is reported when its row is checked."""
    return _probe(audio, os.path.getmtime(audio) if os.path.exists(audio) else 0)


@functools.lru_cache(maxsize=256)
def _probe(audio: str, version: float) -> tuple[int, int] | None:
    try:
        with open_audio(audio) as recording:
            return recording.rate, recording.channels
    except AudioError:
        return None


def lasts(audio: str, seconds: float, tolerance: float) -> bool | None:
    """Whether the whole recording has this length. None if it cannot be read."""
    try:
        with open_audio(audio) as recording:
            frames = sum(map(len, recording.blocks(duration=seconds + 2 * tolerance)))
            return abs(frames / recording.rate - seconds) <= tolerance
    except AudioError:
        return None
