"""What decoding gives."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Word:
    """A word, its start and end in seconds, and a confidence from 0 to 1."""

    word: str
    start: float
    end: float
    confidence: float


@dataclass(frozen=True)
class Alternative:
    """One entry of an n-best list. Scores are natural logarithms; higher is better."""

    text: str
    score: float


@dataclass(frozen=True)
class Transcript:
    """The best text and its words. `alternatives` is the n-best list, best first, if asked for."""

    text: str
    words: tuple[Word, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
