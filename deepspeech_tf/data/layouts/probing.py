"""What a reader needs from a recording itself: its rate, length and channels."""

import functools
import os
import re

from deepspeech_tf.data.audio import AudioError, open_audio

_SIDES = {"a": 0, "b": 1, "l": 0, "r": 1, "left": 0, "right": 1}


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


def parse_channel(name: str) -> int | None:
    """A number from 0, or a side. None if it is neither."""
    # pandas writes 1.0 in a column that has empty cells.
    number = re.fullmatch(r"([0-9]{1,3})([.,]0*)?", name)
    return int(number[1]) if number else _SIDES.get(name.lower())


def nist_channel(name: str, audio: str, counts_from_0: bool) -> int | None:
    """As NIST's scoring files name it: A or 1 is the first.

    They name the channel of the original, which has often been saved as a file of its own.
    """
    channel = parse_channel(name)
    if channel and name[0].isdigit() and not counts_from_0:
        channel -= 1
    facts = rate_and_channels(audio) if channel is not None else None
    return channel if facts and facts[1] > 1 else None
