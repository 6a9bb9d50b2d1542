"""The pauses and the noise of a whole recording."""

import bisect
from collections.abc import Iterable, Iterator

import numpy as np

from deepspeech_tf.speech.activity import DetectedAudio, Sound, runs, step_samples

Span = tuple[float, float]


class Pauses:
    """Watches a recording on its way to the model. Times are in seconds."""

    def __init__(self, rate: int) -> None:
        self.samples = 0
        self._rate = rate
        self._pauses: list[Span] = []
        self._noises: list[Span] = []

    @property
    def seconds(self) -> float:
        return self.samples / self._rate

    def watch(self, recording: Iterable[DetectedAudio]) -> Iterator[DetectedAudio]:
        for heard in recording:
            self._add(self._pauses, heard.activity.sounds != Sound.SPEECH)
            self._add(self._noises, heard.activity.sounds == Sound.NOISE)
            self.samples += len(heard.samples)
            yield heard

    def touching(self, start: float, end: float) -> list[Span]:
        """The pauses that reach into a span, whole."""
        return _touching(self._pauses, start, end)

    def noises_within(self, start: float, end: float) -> Span | None:
        """From the first noise of a pause to its last, if it has any."""
        found = _touching(self._noises, start, end)
        return (found[0][0], found[-1][1]) if found else None

    def _add(self, spans: list[Span], mask: np.ndarray) -> None:
        step = step_samples(self._rate)
        for run in runs(mask):
            start, end = ((self.samples + edge * step) / self._rate for edge in run)
            if spans and spans[-1][1] == start:
                start = spans.pop()[0]
            spans.append((start, end))


def _touching(spans: list[Span], start: float, end: float) -> list[Span]:
    first = bisect.bisect_left(spans, start, key=lambda span: span[1])
    return spans[first : bisect.bisect_right(spans, end, key=lambda span: span[0])]
