"""Putting the transcripts of a recording's parts together."""

import dataclasses
import heapq
from collections.abc import Iterable, Sequence

from deepspeech_tf.decoding.transcript import Alternative, Transcript, Word
from deepspeech_tf.decoding.words import join_words


def placed(words: Iterable[Word], start: float, end: float) -> tuple[Word, ...]:
    """Words timed from `start`, in the recording's own time. A last frame may outlast `end`."""

    def moved(seconds: float) -> float:
        return round(min(start + seconds, end), 6)

    return tuple(
        dataclasses.replace(word, start=moved(word.start), end=moved(word.end)) for word in words
    )


def joined(parts: Sequence[Transcript], n_best: int = 1) -> Transcript:
    return Transcript(
        join_words(part.text for part in parts),
        tuple(word for part in parts for word in part.words),
        _best_combinations(parts, n_best) if n_best > 1 else (),
    )


def _best_combinations(parts: Sequence[Transcript], count: int) -> tuple[Alternative, ...]:
    """The best ways to take one alternative from each part. Their scores add."""
    # Each choice links to the one before it, as copying the text at every part is quadratic.
    best: list[tuple[float, tuple]] = [(0.0, ())]
    for part in parts:
        options = [
            (score + alternative.score, (before, alternative.text))
            for score, before in best
            for alternative in part.alternatives or [Alternative(part.text, 0.0)]
        ]
        best = heapq.nlargest(count, options, key=lambda option: option[0])
    found: dict[str, Alternative] = {}
    for score, choice in best:
        texts = []
        while choice:
            choice, text = choice
            texts.append(text)
        text = join_words(reversed(texts))
        found.setdefault(text, Alternative(text, score))
    return tuple(found.values())
