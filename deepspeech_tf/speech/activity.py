"""What a speech detector says of audio, in steps of 10 ms, and how one hears a long recording."""

import enum
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from deepspeech_tf.data.audio.loading import concatenated

STEPS_PER_SECOND = 100
_VIEW_STEPS, _CONTEXT_STEPS = 6000, 250


class Sound(enum.IntEnum):
    """A cut may fall in all but speech. Whatever follows `PAUSE` here may also be dropped."""

    SPEECH = 0
    PAUSE = 1
    NOISE = 2
    SILENCE = 3
    DIGITAL_SILENCE = 4


@dataclass(frozen=True)
class Activity:
    """For each step, its `Sound`, and whether another speaker takes over there."""

    sounds: np.ndarray
    changes: np.ndarray
    knows_speakers: bool = False

    def __len__(self) -> int:
        return len(self.sounds)

    def __getitem__(self, steps: slice) -> "Activity":
        return Activity(self.sounds[steps], self.changes[steps], self.knows_speakers)

    def __add__(self, later: "Activity") -> "Activity":
        sounds, changes = (
            np.append(self.sounds, later.sounds),
            np.append(self.changes, later.changes),
        )
        return Activity(sounds, changes, self.knows_speakers or later.knows_speakers)

    @property
    def may_hold_speech(self) -> bool:
        return bool((self.sounds <= Sound.PAUSE).any())


NO_ACTIVITY = Activity(np.zeros(0, np.int8), np.zeros(0, bool))


class SpeechDetector(Protocol):
    """Threads may share one."""

    def activity(self, samples: np.ndarray, rate: int) -> Activity:
        """Of each whole step of up to a minute or so of mono audio."""


@dataclass(frozen=True)
class DetectedAudio:
    """The next stretch of a recording, with its activity."""

    samples: np.ndarray
    activity: Activity
    is_last: bool


class Watcher(Protocol):
    def watch(self, recording: Iterable[DetectedAudio]) -> Iterator[DetectedAudio]:
        """Takes notes, and passes the recording on unchanged."""


def detect(
    blocks: Iterable[np.ndarray], detector: SpeechDetector, rate: int
) -> Iterator[DetectedAudio]:
    """A recording of any length, a minute at a time, whatever the sizes of its blocks."""
    step = step_samples(rate)
    held: list[np.ndarray] = []
    size = before = 0
    for block in blocks:
        held.append(block)
        size += len(block)
        while size > (heard := (before + _VIEW_STEPS + _CONTEXT_STEPS) * step):
            audio, stop = concatenated(held), before + _VIEW_STEPS
            activity = detector.activity(audio[:heard], rate)[before:stop]
            yield DetectedAudio(audio[before * step : stop * step], activity, is_last=False)
            held, before = [audio[(stop - _CONTEXT_STEPS) * step :]], _CONTEXT_STEPS
            size = len(held[0])
    audio = concatenated(held)
    yield DetectedAudio(audio[before * step :], detector.activity(audio, rate)[before:], True)


def step_samples(rate: int) -> int:
    return rate // STEPS_PER_SECOND


def runs(mask: np.ndarray) -> list[tuple[int, int]]:
    """The start and end of each run of true values."""
    padded = np.concatenate([[False], mask, [False]])
    edges = (padded[1:] != padded[:-1]).nonzero()[0].tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def around(values: np.ndarray, reach: int) -> np.ndarray:
    """Each of `values` [..., steps] with its neighbours, on a new last axis."""
    return values[..., _neighbours(values.shape[-1], reach)]


@functools.lru_cache(16)  # Live audio asks for the same few, ten times a second.
def _neighbours(steps: int, reach: int) -> np.ndarray:
    """Mirrored at the ends."""
    places = np.abs(np.arange(steps)[:, None] + np.arange(-reach, reach + 1))
    return np.abs(steps - 1 - np.abs(steps - 1 - places)).clip(max=steps - 1)


def dilated(mask: np.ndarray, before: int, after: int) -> np.ndarray:
    """`mask` with each run of true values begun and ended so many steps further out."""
    if not mask.any():
        return mask.copy()
    counts, steps = np.append(0, np.cumsum(mask)), np.arange(len(mask))
    return counts[np.minimum(steps + before + 1, len(mask))] > counts[np.maximum(steps - after, 0)]
