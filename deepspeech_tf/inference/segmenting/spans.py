"""Timed text, from a word to a row, and the reasons to drop it."""

from collections.abc import Sequence
from typing import NamedTuple

UNWRITTEN = "not in the transcript"
UNSPOKEN = "not spoken"
DIFFERENT = "transcript and speech differ"
UNSPELLABLE = "symbols that the model lacks"
NOT_SPEECH = "music or noise"
NO_PAUSE = "no pause to cut at"
LOW_SCORE = "low score"


class TextSpan(NamedTuple):
    """Seconds from the start of the audio that was read. With a `fault`, it is dropped.

    `text` begins with a space if one parts it from the text before.
    """

    start: float
    end: float
    text: str
    fault: str = ""
    heard: str = ""
    """The model's own reading, where the transcript does not match it."""
    score: float | None = None


def merged(spans: Sequence[TextSpan], start: float, end: float, fault: str = "") -> TextSpan:
    heard = " ".join(span.heard for span in spans if span.heard)
    return TextSpan(start, end, "".join(span.text for span in spans), fault, heard)
