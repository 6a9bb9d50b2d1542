"""Speaker diarization: which segments of a recording share a voice.

There is no speaker embedding. Each segment is compared with a few others, chosen to differ as much
as they can, and segments that resemble the same ones are clustered. The cost is linear.
"""

import bisect
import dataclasses
import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from deepspeech_tf.data.audio import resample
from deepspeech_tf.decoding.words import Transcript
from deepspeech_tf.speech.cutter import SpeechSegment
from deepspeech_tf.speech.pyannote import RATE, WINDOW, PyannoteDetector
from deepspeech_tf.speech.settings import MAX_SPEAKERS
from deepspeech_tf.storage.atomic import explain_write_errors

_EXCERPT = WINDOW // 2
_ANCHORS_PER_SPEAKER = 2
_SAME_VOICE = 0.5
_PAIRS_AT_ONCE = 32
_BYTES_IN_MEMORY = 1 << 23


class Voices:
    """Watches one recording's segments. An excerpt of each waits in a nameless file."""

    def __init__(self, model: PyannoteDetector, rate: int) -> None:
        self._model, self._rate = model, rate
        self._starts: list[float] = []
        self._places = [0]
        self._excerpts = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115

    def watch(self, segments: Iterable[SpeechSegment]) -> Iterator[SpeechSegment]:
        for segment in segments:
            samples = resample(segment.samples, self._rate, RATE)
            excerpt = samples[max(len(samples) - _EXCERPT, 0) // 2 :][:_EXCERPT]
            with explain_write_errors(tempfile.gettempdir()):
                self._excerpts.write((excerpt / (excerpt.std() + 1e-9)).astype(np.float16).data)
            self._starts.append(segment.start / self._rate)
            self._places.append(self._places[-1] + len(excerpt))
            yield segment

    def labelled(self, transcript: Transcript, count: int | None) -> Transcript:
        """With up to `count` speakers, or as many as seem to differ, numbered as they begin."""
        with self._excerpts:
            owners = [
                max(bisect.bisect(self._starts, (word.start + word.end) / 2) - 1, 0)
                for word in transcript.words
            ]
            spoken = sorted(set(owners))
            sizes = np.diff(self._places)[spoken]
            voices = cluster(sizes, lambda at: self._similarities(spoken[at], spoken), count)
        voice_of, numbers = dict(zip(spoken, voices, strict=True)), dict[int, int]()
        words = tuple(
            dataclasses.replace(
                word, speaker=f"speaker {numbers.setdefault(voice_of[owner], len(numbers) + 1)}"
            )
            for word, owner in zip(transcript.words, owners, strict=True)
        )
        return dataclasses.replace(transcript, words=words)

    def _similarities(self, anchor: int, segments: Sequence[int]) -> np.ndarray:
        known = self._excerpt(anchor)
        batches = (
            segments[at : at + _PAIRS_AT_ONCE] for at in range(0, len(segments), _PAIRS_AT_ONCE)
        )
        return np.concatenate(
            [
                self._model.similarities([(known, self._excerpt(s)) for s in each])
                for each in batches
            ]
        )

    def _excerpt(self, segment: int) -> np.ndarray:
        start, end = self._places[segment : segment + 2]
        self._excerpts.seek(2 * start)
        return np.frombuffer(self._excerpts.read(2 * (end - start)), np.float16).astype(np.float32)


def cluster(
    sizes: np.ndarray, similarities: Callable[[int], np.ndarray], count: int | None
) -> list[int]:
    """A voice for each segment. `similarities` compares one segment with all, from 0 to 1."""
    if count == 1 or len(sizes) < 2:
        return [0] * len(sizes)
    weights = sizes / sizes.max()  # A short segment says little about its voice.
    anchors: list[int] = []
    rows: list[np.ndarray] = []
    nearest, voices = np.zeros(len(sizes)), 0
    while len(anchors) < min(len(sizes), _ANCHORS_PER_SPEAKER * (count or voices) or 1):
        novelty = weights * (1.01 - nearest)
        novelty[anchors] = -1
        anchors.append(anchor := int(novelty.argmax()))
        voices = min(voices + (novelty[anchor] > _SAME_VOICE), MAX_SPEAKERS)
        rows.append(similarities(anchor))
        nearest = np.maximum(nearest, rows[-1])
    points = np.array(rows).T
    return _k_means(points, weights, _merged(points, weights, anchors, count)).tolist()


def _merged(
    points: np.ndarray, weights: np.ndarray, anchors: list[int], count: int | None
) -> np.ndarray:
    """Each point's group: that of its nearest anchor, once the likest groups have been joined."""
    groups = points.argmax(axis=1)
    groups[anchors] = np.arange(len(anchors))
    while len(names := np.unique(groups).tolist()) > (count or 1):

        def likeness(pair: tuple[int, int]) -> float:
            sides = [(groups == a, groups[anchors] == b) for a, b in (pair, pair[::-1])]
            return (
                sum(
                    np.average(points[own][:, other].mean(axis=1), weights=weights[own])
                    for own, other in sides
                )
                / 2
            )

        kept, joined = pair = max(itertools.combinations(names, 2), key=likeness)
        if count is None and likeness(pair) < _SAME_VOICE and len(names) <= MAX_SPEAKERS:
            break
        groups[groups == joined] = kept
    return groups


def _k_means(points: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    for _ in range(10):
        members = [groups == name for name in np.unique(groups)]
        centres = np.array([np.average(points[each], 0, weights[each]) for each in members])
        groups = np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
    return groups
