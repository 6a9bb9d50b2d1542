"""Pauses and speech, found from the audio alone."""

import bisect
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from deepspeech_tf.data.audio import resample
from deepspeech_tf.inference.long_audio.voice_activity import (
    around,
    find_pauses,
    runs,
    step_samples,
)

_VIEW_STEPS = 3200

Span = tuple[float, float]
_RATE, _WINDOW, _HOP = 8000, 512, 160
_BINS = slice(3, 224)  # 50 to 3,500 Hz, which a telephone passes too.
_LOW_BINS = 70  # Vibrato hardly moves the partials down here.
_BAND_STARTS = (0, 20, 40, 65, 95, 130, 170)
_SMOOTHING_BINS = 10
_REACH_FRAMES, _HOLD_FRAMES = 50, 5  # A second either way, and a tenth of one.
_LOUD_WITHIN_DB = 15

_LEAST_RIPPLE = 0.33
_LEAST_FORMANT_CHANGE_DB = 2.5
# A clear, level voice can seem as held and as pure as an instrument, but it keeps falling silent.
_MOST_HELD, _MOST_HELD_IF_BROKEN = 0.77, 0.86
_MOST_RIPPLE_IF_UNBROKEN, _MOST_RIPPLE_IF_HELD = 0.85, 1.1
_BROKEN_DB = 8.0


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


def find_speech(samples: np.ndarray, sample_rate: int) -> list[tuple[float, float]]:
    """The start and end in seconds of each stretch that sounds like speech."""
    padded = np.pad(resample(samples, sample_rate, _RATE), _WINDOW // 2)
    frames = sliding_window_view(padded, _WINDOW)[::_HOP] * np.hanning(_WINDOW)
    power = np.abs(np.fft.rfft(frames)[:, _BINS]) ** 2 + 1e-14
    total = power.sum(axis=1, keepdims=True)
    level = 10 * np.log10(total[:, 0])
    is_loud = level > around(level, _REACH_FRAMES).max(axis=1) - _LOUD_WITHIN_DB
    loud_frames = np.maximum(around(is_loud, _REACH_FRAMES).sum(axis=1), 1)

    def mean(values: np.ndarray) -> np.ndarray:
        return around(values * is_loud, _REACH_FRAMES).sum(axis=1) / loud_frames

    harmonics, ripple = _fine_structure(power**0.25)
    bands = 10 * np.log10(np.add.reduceat(power, _BAND_STARTS, axis=1) / total + 1e-4)
    smooth_bands = [around(band, 1).mean(axis=1) for band in bands.T]
    formant_variance = np.mean([mean(band**2) - mean(band) ** 2 for band in smooth_bands], axis=0)
    is_broken = around(level, _REACH_FRAMES).std(axis=1) > _BROKEN_DB
    held, ripple = mean(_held(harmonics[:, :_LOW_BINS])), mean(ripple)
    is_level_voice = is_broken & (held < _MOST_HELD_IF_BROKEN) & (ripple < _MOST_RIPPLE_IF_HELD)
    is_speech = (
        ((held < _MOST_HELD) | is_level_voice)
        & (ripple > _LEAST_RIPPLE)
        & (formant_variance > _LEAST_FORMANT_CHANGE_DB**2)
        & (is_broken | (ripple < _MOST_RIPPLE_IF_UNBROKEN))
    )
    return [(start * _HOP / _RATE, end * _HOP / _RATE) for start, end in runs(is_speech)]


def _fine_structure(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What `spectra` [frames, bins] hold beyond their envelope, and how large that is beside it."""
    padded = np.pad(spectra, [(0, 0), (_SMOOTHING_BINS, _SMOOTHING_BINS)], mode="symmetric")
    envelope = sliding_window_view(padded, 2 * _SMOOTHING_BINS + 1, axis=1).mean(axis=2)
    fine = spectra - envelope
    return fine, np.linalg.norm(fine, axis=1) / np.linalg.norm(envelope, axis=1)


def _held(harmonics: np.ndarray) -> np.ndarray:
    """Each frame's likeness to one a little before or after it. A note lasts on one side."""
    unit = harmonics / (np.linalg.norm(harmonics, axis=1, keepdims=True) + 1e-12)
    padded = np.pad(unit, [(_HOLD_FRAMES, _HOLD_FRAMES), (0, 0)])
    likeness = (padded[_HOLD_FRAMES:] * padded[:-_HOLD_FRAMES]).sum(axis=1)
    return np.maximum(likeness[_HOLD_FRAMES:], likeness[:-_HOLD_FRAMES])
