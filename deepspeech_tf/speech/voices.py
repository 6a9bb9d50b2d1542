"""Speaker diarization: which stretches of a recording share a voice.

A stretch between pauses is known by its mean cepstrum. Each direction of the cepstrum counts for
less the more it varies within stretches, since that is what is said and not who says it. The means
are then clustered by k-means. This needs no model, and a few numbers for each stretch.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from deepspeech_tf.decoding.words import Transcript
from deepspeech_tf.speech.activity import DetectedAudio, step_samples
from deepspeech_tf.speech.cutter import CutRule, utterances
from deepspeech_tf.speech.level import decibels
from deepspeech_tf.speech.settings import MAX_SPEAKERS

_RULE = CutRule(30, 40, 40, 800)  # Short, since a detector can miss a change between like voices.
_MEL_BINS, _CEPSTRA, _WINDOW_SECONDS = 48, 30, 0.032
_LOUD_WITHIN_DB = 25
_TRIES, _ROUNDS = 20, 15
_OTHER_VOICE = 2.4  # A squared distance that two halves of one speaker's speech seldom reach.


class Voices:
    """Watches one recording on its way to the model."""

    def __init__(self, rate: int) -> None:
        self._rate, self._samples = rate, 0
        self._starts: list[float] = []
        self._means: list[np.ndarray] = []
        self._frames: list[int] = []
        self._scatter = np.zeros((_CEPSTRA, _CEPSTRA))

    def watch(self, recording: Iterable[DetectedAudio]) -> Iterator[DetectedAudio]:
        step = step_samples(self._rate)
        for heard in recording:
            for first, stop in utterances(heard.activity, _RULE):
                edges = np.linspace(first, stop, 2 + (stop - first) // _RULE.longest).astype(int)
                for start, end in itertools.pairwise(edges * step):
                    cepstra = _loud_cepstra(heard.samples[start:end], self._rate)
                    self._starts.append((self._samples + start) / self._rate)
                    self._means.append(mean := cepstra.mean(axis=0))
                    self._frames.append(len(cepstra))
                    self._scatter += (cepstra - mean).T @ (cepstra - mean)
            self._samples += len(heard.samples)
            yield heard

    def labelled(self, transcript: Transcript, count: int | None) -> Transcript:
        """With up to `count` speakers, or as many as seem to differ, numbered as they begin."""
        if not transcript.words:
            return transcript
        middles = [(word.start + word.end) / 2 for word in transcript.words]
        owners = np.searchsorted(self._starts[1:], middles)
        spoken, owners = np.unique(owners, return_inverse=True)
        variances, axes = np.linalg.eigh(self._scatter / sum(self._frames))
        points = np.array(self._means)[spoken] @ axes / np.sqrt(variances.clip(min=0) + 1e-2)
        voices = cluster(points, np.array(self._frames, float)[spoken], count)[owners].tolist()
        numbers = {voice: number for number, voice in enumerate(dict.fromkeys(voices), 1)}
        words = (
            dataclasses.replace(word, speaker=f"speaker {numbers[voice]}")
            for word, voice in zip(transcript.words, voices, strict=True)
        )
        return dataclasses.replace(transcript, words=tuple(words))


def cluster(points: np.ndarray, weights: np.ndarray, count: int | None) -> np.ndarray:
    """A group for each of `points` [stretches, cepstra]."""
    if count:
        return _k_means(points, weights, min(count, len(points)))
    groups = np.zeros(len(points), int)
    for more in range(2, min(MAX_SPEAKERS, len(points) - 1) + 1):
        finer = _k_means(points, weights, more)
        if _separation(points, weights, finer) < _OTHER_VOICE:
            break
        groups = finer
    return groups


def _k_means(points: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    random, tries = np.random.default_rng(0), []
    for _ in range(_TRIES):
        centres = points[random.choice(len(points), count, False, weights / weights.sum())]
        for _ in range(_ROUNDS):
            distances = (centres**2).sum(axis=1) - 2 * points @ centres.T
            groups = distances.argmin(axis=1)
            centres, _ = _centres(points, weights, groups)
        tries.append((distances.min(axis=1) @ weights, groups))
    return min(tries, key=lambda each: each[0])[1]


def _centres(
    points: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the weight of each group that has a member."""
    members = (groups == np.unique(groups)[:, None]) * weights
    return members @ points / members.sum(axis=1, keepdims=True), members.sum(axis=1)


def _separation(points: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> float:
    """The squared distance of the two nearest groups, less what chance would give."""
    centres, totals = _centres(points, weights, groups)
    own = centres[np.unique(groups, return_inverse=True)[1]]
    spread = ((points - own) ** 2).sum(axis=1) @ weights / (len(points) - len(centres))
    pairs = itertools.combinations(zip(centres, totals, strict=True), 2)
    return min(
        (((a - b) ** 2).sum() - spread * (1 / m + 1 / n) for (a, m), (b, n) in pairs), default=0
    )


def _loud_cepstra(samples: np.ndarray, rate: int) -> np.ndarray:
    """[frames, cepstra], without the first, which is only the level."""
    window, mel, cosines = _transforms(rate)
    frames = sliding_window_view(np.pad(samples, len(window) // 2), len(window))
    power = np.abs(np.fft.rfft(frames[:: step_samples(rate)] * window)) ** 2 @ mel
    level = decibels(power.sum(axis=1))
    power = power[level >= np.percentile(level, 95) - _LOUD_WITHIN_DB]
    return np.log(power + 1e-4 * power.mean(axis=1, keepdims=True) + 1e-14) @ cosines


@functools.cache
def _transforms(rate: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    size = 2 * round(_WINDOW_SECONDS * rate / 2)
    mels = np.log1p(np.fft.rfftfreq(size, 1 / rate) / 700)[:, None]
    lowest, highest = np.log1p(np.array([60, min(7600, 0.475 * rate)]) / 700)
    edges = np.linspace(lowest, highest, _MEL_BINS + 2)
    triangles = np.maximum(0, 1 - np.abs(mels - edges[1:-1]) / (edges[1] - edges[0]))
    phases = np.outer(np.arange(_MEL_BINS) + 0.5, np.arange(1, _CEPSTRA + 1))
    return np.hanning(size), triangles, np.cos(np.pi * phases / _MEL_BINS)
