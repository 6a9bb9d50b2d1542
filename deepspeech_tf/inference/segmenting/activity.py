"""What the audio itself says, whatever the model hears: where it pauses, and where it is speech."""

import bisect
from collections.abc import Iterable, Iterator

import numpy as np

from deepspeech_tf.inference.long_audio.voice_activity import find_pauses, step_samples
from deepspeech_tf.inference.segmenting.speech_detection import find_speech

_VIEW_STEPS = 3200

Span = tuple[float, float]


class Activity:
    """Watches a recording's samples on their way to the model. Times are in seconds."""

    def __init__(self, rate: int, *, detects_speech: bool) -> None:
        self.samples = 0
        self._rate, self._detects_speech = rate, detects_speech
        self._pauses: list[Span] = []
        self._speech: list[Span] = []

    @property
    def seconds(self) -> float:
        return self.samples / self._rate

    def watch(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        size, held = _VIEW_STEPS * step_samples(self._rate), np.zeros(0, np.float32)
        for block in blocks:
            yield block
            held = np.concatenate([held, block])
            while len(held) >= 1.25 * size:  # The last view must be long enough to judge.
                self._look_at(held[:size])
                held = held[size:]
        if len(held):
            self._look_at(held)

    def pauses(self, start: float, end: float) -> list[Span]:
        """The pauses that reach into a span, whole."""
        return _touching(self._pauses, start, end)

    def speech_share(self, start: float, end: float) -> float:
        """How much of a span sounds like speech."""
        if not self._detects_speech:
            return 1.0
        found = _touching(self._speech, start, end)
        return sum(min(last, end) - max(first, start) for first, last in found) / (end - start)

    def _look_at(self, view: np.ndarray) -> None:
        rate, step = self._rate, step_samples(self._rate)
        for pause in find_pauses(view, rate):
            start, end = ((self.samples + edge * step) / rate for edge in (pause.start, pause.end))
            if self._pauses and self._pauses[-1][1] == start:
                start = self._pauses.pop()[0]
            self._pauses.append((start, end))
        if self._detects_speech:
            spans = find_speech(view, rate)
            self._speech += [(self.seconds + start, self.seconds + end) for start, end in spans]
        self.samples += len(view)


def _touching(spans: list[Span], start: float, end: float) -> list[Span]:
    first = bisect.bisect_left(spans, start, key=lambda span: span[1])
    return spans[first : bisect.bisect_right(spans, end, key=lambda span: span[0])]
