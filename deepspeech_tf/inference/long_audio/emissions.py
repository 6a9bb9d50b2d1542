"""From many recordings of any length to the model's emissions, in order and in bounded memory."""

import collections
import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from deepspeech_tf.errors import UserError
from deepspeech_tf.model.encoder_config import EncoderConfig
from deepspeech_tf.speech.cutter import SpeechSegment

Segments = Iterable[SpeechSegment]
"""Those of one recording. Reading them may raise a UserError."""

# Enough audio to sort into batches with little padding. Two such pools are in memory at a time.
_POOL_SECONDS = 300
_POOL_ENTRIES = 1024
_SEAM_REACH_SECONDS = 0.1


class Pending(Protocol):
    def result(self) -> np.ndarray:
        """Waits for a clip's log-probabilities."""


class ClipRunner(Protocol):
    """The batcher, or a cache in front of it."""

    def submit(self, clips: Sequence[np.ndarray]) -> Sequence[Pending]: ...


@dataclass(frozen=True)
class Emissions:
    """Log-probabilities [frames, classes] of the audio from `start` to `end`, in seconds.

    If it `runs_on`, it ends in the middle of speech, and the next frame is in the next `Emissions`.
    """

    start: float
    end: float
    log_probs: np.ndarray
    runs_on: bool = False

    def after(self, seconds: float, frame_seconds: float) -> "Emissions":
        """Without the frames before `seconds`, and timed from there."""
        frames = min(max(math.ceil((seconds - self.start) / frame_seconds), 0), len(self.log_probs))
        start = self.start + frames * frame_seconds - seconds
        return Emissions(start, self.end - seconds, self.log_probs[frames:], self.runs_on)


@dataclass(frozen=True)
class _End:
    """Follows the segments of a recording."""

    error: UserError | None = None


_Pool = list[SpeechSegment | _End]
_Entry = tuple[SpeechSegment, Pending] | _End


def emissions_of(
    recordings: Iterable[Segments],
    runner: ClipRunner,
    model: EncoderConfig,
    pool_seconds: float = 0,
) -> Iterator[Iterator[Emissions]]:
    """For each recording, the emissions of its speech segments, valid until the next is taken.

    An error in reading a recording is raised by its own iterator, and harms no other. Fewer
    `pool_seconds` than the usual give the first results sooner, from batches with more padding.
    """
    pool_samples = (pool_seconds or _POOL_SECONDS) * model.audio_sample_rate
    entries = _one_pool_behind(_pools(recordings, pool_samples), runner)
    for first in entries:
        emissions = _spliced(itertools.chain([first], entries), model)
        yield emissions
        with contextlib.suppress(UserError):  # Skip what the caller left unread.
            collections.deque(emissions, maxlen=0)


def _pools(recordings: Iterable[Segments], pool_samples: float) -> Iterator[_Pool]:
    pool: _Pool = []
    samples = 0
    for recording in recordings:
        for entry in _then_end(recording):
            pool.append(entry)
            samples += len(entry.samples) if isinstance(entry, SpeechSegment) else 0
            if samples >= pool_samples or len(pool) >= _POOL_ENTRIES:
                yield pool
                pool, samples = [], 0
    yield pool


def _then_end(recording: Segments) -> Iterator[SpeechSegment | _End]:
    try:
        yield from recording
    except UserError as error:
        yield _End(error)
    else:
        yield _End()


def _one_pool_behind(pools: Iterable[_Pool], runner: ClipRunner) -> Iterator[_Entry]:
    """The model works on one pool while the caller decodes the last and reads the next."""
    behind: list[_Entry] = []
    for pool in pools:
        results = iter(runner.submit([p.samples for p in pool if isinstance(p, SpeechSegment)]))
        yield from behind
        behind = [(p, next(results)) if isinstance(p, SpeechSegment) else p for p in pool]
    yield from behind


def _spliced(entries: Iterator[_Entry], model: EncoderConfig) -> Iterator[Emissions]:
    """One recording's emissions, with the frames of overlapping segments given only once."""
    shared = np.zeros((0, 0))
    for entry in entries:
        if isinstance(entry, _End):
            if entry.error:
                raise entry.error
            return
        segment, log_probs = entry[0], entry[1].result()
        if len(shared):
            reach = max(1, round(_SEAM_REACH_SECONDS / model.frame_seconds))
            seam = best_seam(shared, log_probs[: len(shared)], reach)
            log_probs = np.concatenate([shared[:seam], log_probs[seam:]])
        # Counted from the start, as some encoders give a frame less than the audio spans.
        own = len(segment.samples) // model.frame_samples - segment.shared_frames
        log_probs, shared = np.split(log_probs, [own if segment.shared_frames else len(log_probs)])
        start = segment.start / model.audio_sample_rate
        end = (segment.start + len(segment.samples)) / model.audio_sample_rate
        yield Emissions(start, end, log_probs, runs_on=segment.shared_frames > 0)


def best_seam(earlier: np.ndarray, later: np.ndarray, reach: int) -> int:
    """The frame at which to change from one reading of the same audio to the other.

    Two readings may put a label a frame or two apart, and a seam between those frames would lose
    or double it. So it goes where they agree for `reach` frames on both sides, away from the
    ends, where one of them lacked context.
    """
    difference = np.abs(np.exp(earlier) - np.exp(later)).sum(axis=1)
    nearby = np.convolve(difference, np.ones(2 * reach + 1))[reach:-reach]
    margin = len(difference) // 4
    return margin + int(nearby[margin : len(difference) - margin].argmin())
